"""Turns `use = "..."` into a running middleware."""

import importlib
import inspect
import sys
import types
import typing
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from plugboard.core.errors import ConfigError
from plugboard.server.chain import Link
from plugboard.server.context import Stage
from plugboard.server.order import arrange_stages
from plugboard.settings.loader import checked, suggestion
from plugboard.settings.stages import StageSettings

if TYPE_CHECKING:
    from plugboard.server.gateway import Gateway

ENTRY_POINTS = "plugboard.stages"
_FACTORY_PARAMETERS = {"options", "gateway"}
_SHAPES = "`async def stage(request, handler)`, or a factory that takes `options` and gives one"


async def load_stages(gateway: "Gateway", resources: AsyncExitStack) -> list[Link]:
    links, files = [], dict[Path, types.ModuleType]()
    for entry in arrange_stages(gateway.settings):
        try:
            found = _find(str(entry.use), gateway.settings.base_dir, files)
            links.append(Link(entry, await _start(found, entry, gateway, resources)))
        except ConfigError as error:
            raise ConfigError(f'stage "{entry.name}": {error}') from None
        except Exception as error:
            problem = f"{entry.use} failed to load: {type(error).__name__}: {error}"
            raise ConfigError(f'stage "{entry.name}": {problem}') from error
    return links


def _find(use: str, base_dir: Path, files: dict[Path, types.ModuleType]) -> Any:
    source, _, attribute = use.rpartition(":")
    if not source:
        offered = entry_points(group=ENTRY_POINTS)
        if use not in offered.names:
            forms = '"./file.py:name", "package.module:name" or an installed stage\'s name'
            raise ConfigError(f'use = "{use}" must be {forms}.{suggestion(use, offered.names)}')
        return offered[use].load()
    if source.endswith(".py"):
        path = (base_dir / Path(source).expanduser()).resolve()
        module = files[path] = files.get(path) or _run_file(path)
    else:
        module = importlib.import_module(source)
    if not hasattr(module, attribute):
        raise ConfigError(f'{source} has no "{attribute}".{suggestion(attribute, vars(module))}')
    return getattr(module, attribute)


def _run_file(path: Path) -> types.ModuleType:
    """Compiled afresh each time: cached bytecode could hide an edit from a reload."""
    if not path.is_file():
        raise ConfigError(f"there is no file {path}")
    module = types.ModuleType(f"plugboard_stage_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # pydantic and dataclasses look a module up by name
    exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


async def _start(
    found: Any, entry: StageSettings, gateway: "Gateway", resources: AsyncExitStack
) -> Stage:
    if not callable(found):
        raise ConfigError(f"{entry.use} must be {_SHAPES}")
    parameters = inspect.signature(found).parameters
    is_factory = parameters.keys() <= _FACTORY_PARAMETERS
    if entry.options and not (is_factory and "options" in parameters):
        raise ConfigError(f"takes no options, but was given: {', '.join(entry.options)}")
    if not is_factory:
        return _as_middleware(found, f"{entry.use} has the wrong signature")
    arguments: dict[str, Any] = {"gateway": gateway} if "gateway" in parameters else {}
    if "options" in parameters:
        arguments["options"] = _options(found, entry, gateway.settings.base_dir)
    if inspect.isasyncgenfunction(found):  # starts up, yields the middleware, cleans up
        made = await resources.enter_async_context(asynccontextmanager(found)(**arguments))
    else:
        made = found(**arguments)
        made = await made if inspect.isawaitable(made) else made
    return _as_middleware(made, f"{entry.use} did not give a middleware")


def _options(factory: Any, entry: StageSettings, base_dir: Path) -> Any:
    """Checked against the parameter's annotation if that is a pydantic model, else a dict."""
    model = inspect.signature(factory).parameters["options"].annotation
    if isinstance(model, str):
        holder = types.SimpleNamespace(__annotations__={"options": model})
        model = typing.get_type_hints(holder, vars(sys.modules[factory.__module__]))["options"]
    if not (inspect.isclass(model) and issubclass(model, BaseModel)):
        return dict(entry.options)
    # pydantic's default would ignore a mistyped option.
    extra = model.model_config.get("extra") or "forbid"
    return checked(model, entry.options, base_dir=base_dir, where="options", extra=extra)


def _as_middleware(candidate: Any, problem: str) -> Stage:
    calls = (candidate, type(candidate).__call__)
    try:
        inspect.signature(candidate).bind("request", "handler")
    except TypeError:
        calls = ()  # type: ignore[assignment]
    if not any(map(inspect.iscoroutinefunction, calls)):
        raise ConfigError(f"{problem}: a stage is {_SHAPES}")
    stage: Stage = candidate
    return stage
