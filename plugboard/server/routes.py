"""Every path that is served."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib import import_module
from pkgutil import iter_modules

from plugboard.server import endpoints
from plugboard.server.endpoint import Endpoint
from plugboard.server.process import Process
from plugboard.settings import Settings

_MODULES = [
    import_module(f"{endpoints.__name__}.{m.name}") for m in iter_modules(endpoints.__path__)
]

ENDPOINTS: list[Endpoint] = [e for module in _MODULES for e in getattr(module, "ENDPOINTS", ())]


@asynccontextmanager
async def open_endpoints(settings: Settings, process: Process) -> AsyncIterator[None]:
    """Runs the `lifespan` of each module that has one, for as long as the process serves."""
    async with AsyncExitStack() as stack:
        for module in _MODULES:
            if hasattr(module, "lifespan"):
                await stack.enter_async_context(module.lifespan(settings, process))
        yield
