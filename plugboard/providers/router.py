"""From the name that a caller sends to the models that may answer."""

from collections.abc import Iterator
from dataclasses import replace

from plugboard.catalog.presets import key_variables, preset_ids
from plugboard.catalog.snapshot import Snapshot
from plugboard.core.app import App, matches
from plugboard.core.errors import ApiError, ConfigError, quoted
from plugboard.core.model import Persona, Route, Target
from plugboard.providers.provider import Provider
from plugboard.settings import Settings
from plugboard.settings.loader import suggestion


class Router:
    def __init__(
        self, settings: Settings, providers: dict[str, Provider], snapshot: Snapshot
    ) -> None:
        self._providers, self._snapshot = providers, snapshot
        self._aliases = dict(settings.aliases)
        self._personas: dict[str, Persona] = {}
        agents = {f"agent/{name}": agent for name, agent in settings.agents.items()}
        for name, persona in (settings.skills | agents).items():
            if name in self._aliases:
                raise ConfigError(f'"{name}" is both an alias and a skill or an agent')
            self._aliases[name] = (str(persona.model),)
            self._personas[name] = Persona(str(persona.prompt), replaces_system=name in agents)
        # The most specific pattern is tried first.
        self._patterns = sorted((n for n in self._aliases if "*" in n), key=len, reverse=True)
        for name in self._aliases:
            self._check_alias(name, ())

    def resolve(self, name: str, app: App) -> Route:
        """Raises the same 404 for a model that does not exist and one that the app may not use."""
        targets = tuple(dict.fromkeys(self._ids(name, app, granted=False)))
        if not targets:
            raise self._not_found(name, app)
        return Route(tuple(map(self._target, targets)), self._persona(name))

    def served(self, app: App) -> Iterator[tuple[str, Route]]:
        """Every name that can be listed for the app: aliases first, then each provider's models."""
        names = [name for name in self._aliases if "*" not in name]
        names += [f"{id}/{m}" for id, p in self._providers.items() for m in p.model_names()]
        for name in dict.fromkeys(names):
            try:
                yield name, self.resolve(name, app)
            except ApiError:
                continue

    def _alias_of(self, name: str) -> str | None:
        if name in self._aliases:
            return name
        # A provider's own id is an exact name too, unless the pattern is about that provider.
        is_id = "/" in name and name.partition("/")[0] in self._providers
        patterns = (p for p in self._patterns if "/" in p or not is_id)
        return next((pattern for pattern in patterns if matches(name, pattern)), None)

    def _ids(self, name: str, app: App, *, granted: bool, via: str = "") -> Iterator[str]:
        """`provider/model[#variant]` for each target that is switched on and allowed."""
        base, mark, variant = (name, "", "") if name in self._aliases else name.partition("#")
        granted = granted or app.allows(name) or app.allows(base)
        # What an alias points to is an id or another exact alias: a pattern could catch itself.
        alias = (
            (base if base in self._aliases and base != via else None)
            if via
            else self._alias_of(base)
        )
        if alias is None:
            provider, _, model = base.partition("/")
            if granted and provider in self._providers and _is_model_name(model):
                yield name
            return
        for target in self._aliases[alias]:
            target = f"{target.partition('#')[0]}#{variant}" if mark else target
            yield from self._ids(target, app, granted=granted, via=alias)

    def _target(self, id: str) -> Target:
        base, _, variant = id.partition("#")
        provider, _, name = base.partition("/")
        target = Target(self._providers[provider].model(name))
        if not variant:
            return target
        if variant not in target.model.variants:
            has = ", ".join(target.model.variants) or "none at all"
            raise _missing(f"{quoted(base)} has no variant {quoted(variant)}; it has: {has}")
        return replace(target, variant=variant)

    def _persona(self, name: str) -> Persona | None:
        alias = self._alias_of(name.partition("#")[0]) if self._personas else None
        if alias is None or alias in self._personas:
            return self._personas.get(alias or "")
        return self._personas.get(self._aliases[alias][0].partition("#")[0])

    def _not_found(self, name: str, app: App) -> ApiError:
        alias = self._alias_of(name.partition("#")[0])
        provider = (self._aliases[alias][0] if alias else name).partition("/")[0]
        hint = "GET /v1/models lists what is served"
        is_off = provider not in self._providers and provider in preset_ids(self._snapshot)
        if is_off and app.allows(name):
            variables = "".join(f"set {v} or " for v in key_variables(provider, self._snapshot)[:1])
            hint = f'the provider "{provider}" is off: {variables}add [providers.{provider}]'
        return _missing(f"{quoted(name)} was not found; {hint}")

    def _check_alias(self, name: str, path: tuple[str, ...]) -> None:
        if name in path:
            raise ConfigError(f"aliases.{path[0]}: goes round in a circle: {' > '.join(path)}")
        for target in self._aliases[name]:
            base = target.partition("#")[0]
            provider, _, model = base.partition("/")
            if base in self._aliases and base != name:
                self._check_alias(base, (*path, name))
            elif model and provider in self._providers:
                try:
                    self._target(target)
                except ApiError as error:
                    raise ConfigError(f"aliases.{name}: {error.message}") from None
            elif not model or provider not in preset_ids(self._snapshot):
                hint = suggestion(provider, [*self._providers, *self._aliases])
                problem = f'"{target}" is neither an alias nor provider/model of a known provider'
                raise ConfigError(f"aliases.{name}: {problem}.{hint}")


def _is_model_name(name: str) -> bool:
    """Some wires put it in a URL's path, and it is echoed in a header."""
    return bool(name) and name.isprintable() and ".." not in name.split("/")


def _missing(problem: str) -> ApiError:
    return ApiError(404, f"model: {problem}", param="model", code="model_not_found")
