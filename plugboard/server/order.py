"""Where each stage stands: the built-in order, with the config's changes and additions."""

from importlib import import_module

from plugboard.core.errors import ConfigError
from plugboard.settings import Settings
from plugboard.settings.loader import suggestion
from plugboard.settings.stages import StageSettings

BUILT_INS = "pipeline"  # loaded by name, as a user's stages are
_GUARDS = ("auth", "origin", "validate")
_ESSENTIAL = (*_GUARDS, "route", "stream")
_DEFAULT_ANCHOR = "files"


def arrange_stages(settings: Settings) -> list[StageSettings]:
    """The stages that are on, in order, each with its `name` and `use` filled in."""
    built_ins = import_module(BUILT_INS)
    order: list[str] = list(built_ins.ORDER)
    optional: dict[str, str] = built_ins.OPTIONAL  # off until named; each with what it follows
    stages = {name: StageSettings(name=name, use=f"{BUILT_INS}.{name}:stage") for name in order}
    followers: dict[str, str] = {}  # the last stage placed after each anchor
    seen = set()
    for number, entry in enumerate(settings.stages):
        name = entry.name or _name_from(entry.use, number)
        if name in seen:
            raise ConfigError(
                f'stages.{number}: the name "{name}" is taken; give it another `name`'
            )
        seen.add(name)
        is_built_in = name in stages or name in optional
        if not is_built_in and entry.use is None:
            hint = suggestion(name, [*stages, *optional])
            raise ConfigError(f'stage "{name}": not a built-in stage, so it needs `use`.{hint}')
        _check_change(name, entry, is_in_order=name in stages)
        use = (
            f"{BUILT_INS}.{name}:stage" if is_built_in and entry.use in (None, name) else entry.use
        )
        if name not in stages:
            after = None if entry.before else entry.after or optional.get(name, _DEFAULT_ANCHOR)
            order.insert(_position(name, order, entry.before, after, followers), name)
        stages[name] = entry.model_copy(update={"name": name, "use": use})
    for name in settings.log.stages.keys() - stages.keys():
        raise ConfigError(f"log.stages.{name}: no such stage.{suggestion(name, stages)}")
    return [stages[name] for name in order if stages[name].enabled]


def _name_from(use: str | None, number: int) -> str:
    if use is None:
        raise ConfigError(f"stages.{number}: needs `use`, or the `name` of a built-in stage")
    source, _, attribute = use.rpartition(":")
    if source and attribute == "stage":
        return source.replace("\\", "/").removesuffix(".py").rpartition("/")[2].rpartition(".")[2]
    return attribute


def _check_change(name: str, entry: StageSettings, *, is_in_order: bool) -> None:
    if entry.before and entry.after:
        raise ConfigError(f'stage "{name}": give `before` or `after`, not both')
    if is_in_order and (entry.before or entry.after):
        raise ConfigError(f'stage "{name}": a built-in has that name and stays where it is')
    is_narrowed = not entry.enabled or entry.apps is not None or entry.models is not None
    if name in _ESSENTIAL and is_narrowed:
        raise ConfigError(f'stage "{name}": can be replaced, but not limited or switched off')


def _position(
    name: str, order: list[str], before: str | None, after: str | None, followers: dict[str, str]
) -> int:
    anchor = before or after or ""
    if anchor not in order:
        hint = suggestion(anchor, order) or f" The stages so far: {', '.join(order)}"
        raise ConfigError(f'stage "{name}": there is no stage "{anchor}" to place it by.{hint}')
    if before:
        return order.index(before)
    # Stages with one anchor keep the config's order. The last stage answers, so none can follow it.
    last, followers[anchor] = followers.get(anchor, anchor), name
    return min(order.index(last) + 1, len(order) - 1)
