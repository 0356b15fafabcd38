"""The whole config file."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, StringConstraints, model_validator

from plugboard.core.app import App
from plugboard.core.json import Json, without
from plugboard.core.section import Section
from plugboard.settings.personas import PersonaSettings
from plugboard.settings.providers import OneOrMore, ProviderSettings
from plugboard.settings.server import LogSettings, ServerSettings
from plugboard.settings.stages import StageSettings
from plugboard.settings.store import StoreSettings
from plugboard.settings.telemetry import TelemetrySettings

# Server settings that may also stand at the top of the file.
_TOP_LEVEL = ("max_tools", "maxTools", "drop_unsupported_params", "dropUnsupportedParams")

ProviderId = Annotated[str, StringConstraints(pattern=r"^[^/#\s]+$")]
Targets = Annotated[tuple[str, ...], OneOrMore, Field(min_length=1)]


class Settings(Section):
    server: ServerSettings = Field(default_factory=ServerSettings)
    log: LogSettings = Field(default_factory=LogSettings)
    store: StoreSettings = Field(default_factory=StoreSettings)
    telemetry: TelemetrySettings = Field(default_factory=TelemetrySettings)
    providers: dict[ProviderId, ProviderSettings] = Field(default_factory=dict)
    aliases: dict[str, Targets] = Field(default_factory=dict)
    skills: dict[str, PersonaSettings] = Field(default_factory=dict)
    agents: dict[str, PersonaSettings] = Field(default_factory=dict)
    apps: dict[str, App] = Field(default_factory=dict)
    stages: tuple[StageSettings, ...] = ()

    _base_dir: Path = PrivateAttr(default_factory=Path.cwd)

    def model_post_init(self, context: Any) -> None:
        self._base_dir = (context or {}).get("base_dir", self._base_dir)

    @property
    def base_dir(self) -> Path:
        """What relative paths start from: the config file's folder."""
        return self._base_dir

    @property
    def may_be_keyless(self) -> bool:
        """Whether a caller may be the one local user. A stored key rules that out too."""
        replaces_auth = any(s.name == "auth" and s.use not in (None, "auth") for s in self.stages)
        return not replaces_auth and not any(app.key for app in self.apps.values())

    def app(self, name: str) -> App:
        """An app needs no table of its own."""
        return self.apps.get(name) or App(name=name)

    @model_validator(mode="before")
    @classmethod
    def _arrange(cls, raw: Json) -> Json:
        moved = {name: raw[name] for name in _TOP_LEVEL if name in raw}
        if moved and isinstance(server := raw.get("server", {}), dict):
            raw = without(raw, *moved) | {"server": moved | server}
        if isinstance(apps := raw.get("apps"), dict):
            named = {
                n: app | {"name": n} if isinstance(app, dict) else app for n, app in apps.items()
            }
            raw = raw | {"apps": named}
        return raw

    @model_validator(mode="after")
    def _keys_are_distinct(self) -> Self:
        owners: dict[str, str] = {}
        for app in self.apps.values():
            if app.key and owners.setdefault(app.key, app.name) != app.name:
                raise ValueError(f"apps.{owners[app.key]} and apps.{app.name} have the same key")
        return self
