"""Which providers are on: those in the config, and those whose key is in the environment."""

import os

from plugboard.catalog.presets import Preset, find_preset, key_variables, preset_ids
from plugboard.catalog.snapshot import Snapshot
from plugboard.core.errors import ConfigError
from plugboard.providers.provider import Provider
from plugboard.settings import Settings
from plugboard.settings.loader import suggestion
from plugboard.settings.providers import ProviderSettings


def find_providers(settings: Settings, snapshot: Snapshot) -> dict[str, Provider]:
    # A shell set up for a client holds our own key in ANTHROPIC_API_KEY. It must not go upstream.
    our_keys = {app.key for app in settings.apps.values()}

    def environment_key(preset_id: str) -> tuple[str, ...]:
        values = (os.environ.get(name, "").strip() for name in key_variables(preset_id, snapshot))
        return tuple(value for value in values if value and value not in our_keys)[:1]

    providers = {}
    for id, own in settings.providers.items():
        preset = _preset_for(id, own, snapshot)
        keys = own.api_key or environment_key(own.preset or id)
        providers[id] = Provider(id, own, preset, keys, snapshot)
    for id in preset_ids(snapshot) if settings.server.discover_providers else ():
        if id not in providers and (keys := environment_key(id)):
            found = find_preset(id, snapshot)
            if found and found.wire and found.base_url:
                providers[id] = Provider(id, ProviderSettings(), found, keys, snapshot)
    return providers


def _preset_for(id: str, own: ProviderSettings, snapshot: Snapshot) -> Preset:
    preset = find_preset(own.preset or id, snapshot)
    if preset is None and (own.preset or not own.base_url):
        hint = suggestion(own.preset or id, preset_ids(snapshot))
        raise ConfigError(f"providers.{id}: not a known provider, so it needs a base_url.{hint}")
    if preset and not (own.base_url or (preset.wire and preset.base_url)):
        raise ConfigError(f"providers.{id}: plugboard has no wire or address for this provider")
    return preset or Preset(needs_key=False)
