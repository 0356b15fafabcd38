"""Which of the served models a client gets."""

from collections.abc import Iterable
from contextlib import suppress

from plugboard.cli.clients.connection import Connection, NotServedError
from plugboard.core.errors import ConfigError
from plugboard.core.json import Json
from plugboard.settings import Settings


def first_served(gateway: Connection, *names: str | None) -> Json | None:
    for name in filter(None, names):
        with suppress(NotServedError):
            return gateway.model(name)
    return None


def main_model(gateway: Connection, settings: Settings, *preferred: str | None) -> Json:
    """What the config names comes before what the catalog adds."""
    aliases = [name for name in settings.aliases if "*" not in name]
    declared = [f"{id}/{name}" for id, own in settings.providers.items() for name in own.models]
    names = (*preferred, "main", "default", "claude-sonnet", *aliases, *declared)
    model = first_served(gateway, *names) or likely_main(gateway.models)
    if model is None:
        raise ConfigError(
            "no model is served. Set a provider's key, such as ANTHROPIC_API_KEY, or name a model "
            'in the config: main = "provider/model" under [aliases]'
        )
    return model


def likely_main(models: list[Json]) -> Json | None:
    """The first provider's newest Sonnet, or else its newest model."""
    own = [model for model in models if model["owned_by"] == models[0]["owned_by"]]
    return _newest(own, "claude-sonnet") or _newest(own, "")


def likely_small(models: list[Json], main: Json) -> Json:
    """Never another provider's: the conversation would go where nobody sent it."""
    own = [model for model in models if model["owned_by"] == main["owned_by"]]
    return _newest(own, "claude-haiku") or main


def _newest(models: Iterable[Json], family: str) -> Json | None:
    members = [model for model in models if family in model["id"]]
    return max(members, key=lambda model: model["created"], default=None)


def option_value(args: list[str], *flags: str) -> str | None:
    """What the last of these flags says among a client's own arguments."""
    args = args[: args.index("--")] if "--" in args else args
    value = None
    for arg, following in zip(args, [*args[1:], None], strict=False):
        flag, equals, attached = arg.partition("=")
        if flag in flags:
            value = attached if equals else following
    return value
