"""The one key that a client gets, and those that it must not."""

import os
import re
from pathlib import Path

from plugboard.catalog.presets import key_variables, preset_ids
from plugboard.catalog.snapshot import Snapshot
from plugboard.core.errors import ConfigError
from plugboard.settings import Settings
from plugboard.settings.loader import UNSET, suggestion

KEY_VARIABLE = "PLUGBOARD_KEY"
NO_KEY = "keyless"  # clients insist on one


def client_key(settings: Settings, client: str, app: str | None) -> str:
    keys = {name: found.key for name, found in settings.apps.items() if found.key}
    if app is None and (given := os.environ.get(KEY_VARIABLE, "").strip()):
        if not re.fullmatch(r"[!-~]+", given):
            raise ConfigError(f"{KEY_VARIABLE} holds a character that no key has")
        return given
    if app is not None and app not in keys:
        raise ConfigError(f"--app: the config has no key for {app!r}.{suggestion(app, keys)}")
    by_rights = sorted(keys, key=lambda name: settings.apps[name].admin)
    name = next((name for name in (app, client, "default", *by_rights) if name in keys), None)
    if name is None:
        return NO_KEY
    if UNSET in keys[name]:
        raise ConfigError(f"apps.{name}.key: its variable is not set, nor is {KEY_VARIABLE}")
    return keys[name]


def environment_without_keys(settings: Settings, config: Path | None) -> dict[str, str]:
    """Ours, less the variables that hold a known provider's key or one of the config's secrets."""
    snapshot = Snapshot(settings.server.data_dir)
    known = {name for id in preset_ids(snapshot) for name in key_variables(id, snapshot)}
    secrets = [settings.store.url, settings.store.redis_url]
    secrets += [app.key for app in settings.apps.values()]
    for provider in settings.providers.values():
        secrets += [*provider.api_key, *provider.headers.values()]
    text = config.read_text("utf-8-sig") if config else ""

    def is_secret(name: str, value: str) -> bool:
        return f"${{{name}}}" in text and any(value.strip() in s for s in secrets if s)

    return {n: v for n, v in os.environ.items() if n not in known and not is_secret(n, v)}
