"""Every path that is served."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from plugboard.server.endpoints import (
    dashboard,
    files,
    health,
    inference,
    metrics,
    models,
    receipts,
    traces,
)
from plugboard.server.process import Process
from plugboard.settings import Settings

ENDPOINTS = [
    *inference.ENDPOINTS,
    *models.ENDPOINTS,
    *files.ENDPOINTS,
    *receipts.ENDPOINTS,
    *health.ENDPOINTS,
    *metrics.ENDPOINTS,
    *dashboard.ENDPOINTS,
]
_LIFESPANS = (dashboard.lifespan, metrics.lifespan, receipts.lifespan, traces.lifespan)


@asynccontextmanager
async def open_endpoints(settings: Settings, process: Process) -> AsyncIterator[None]:
    """Starts what the endpoints need for as long as the process serves."""
    async with AsyncExitStack() as stack:
        for lifespan in _LIFESPANS:
            await stack.enter_async_context(lifespan(settings, process))
        stack.callback(process.reports.flush)
        yield
