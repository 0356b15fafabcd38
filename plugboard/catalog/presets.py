"""How to reach each known provider: our own presets, laid over the catalog's entries."""

import re
import tomllib
from functools import cache
from pathlib import Path

from pydantic import Field

from plugboard.catalog.snapshot import Snapshot
from plugboard.core.json import Json
from plugboard.core.profile import WireName
from plugboard.core.section import Section


class Endpoint(Section):
    """Where the models that match go."""

    model: re.Pattern[str]
    wire: WireName
    base_url: str | None = None


class Preset(Section):
    wire: WireName | None = None
    base_url: str | None = None
    env: tuple[str, ...] = ()  # variables that hold the key, and so switch the provider on
    needs_key: bool = True
    key_header: str | None = None  # where the wire's own is not the one
    headers: dict[str, str] = Field(default_factory=dict)
    conversation_header: str | None = None
    endpoints: tuple[Endpoint, ...] = ()


@cache
def _data() -> Json:
    return tomllib.loads((Path(__file__).parent / "data" / "presets.toml").read_text("utf-8"))


def wire_of_package(npm: str | None) -> WireName | None:
    """The catalog names an SDK package where we need a protocol."""
    wire: WireName | None = _data()["packages"].get(npm)
    return wire


def preset_ids(snapshot: Snapshot) -> list[str]:
    return sorted({*_data()["providers"], *snapshot.providers})


def key_variables(id: str, snapshot: Snapshot) -> list[str]:
    if "env" in (ours := _data()["providers"].get(id, {})):
        return list(ours["env"])
    listed = snapshot.providers.get(id, {}).get("env", ())
    return [name for name in listed if name.endswith("_API_KEY")]


def find_preset(id: str, snapshot: Snapshot) -> Preset | None:
    ours, listed = _data()["providers"].get(id), snapshot.providers.get(id)
    if ours is None and listed is None:
        return None
    listed = listed or {}
    fields = {"wire": wire_of_package(listed.get("npm")), "base_url": listed.get("api")}
    return Preset.model_validate(fields | (ours or {}) | {"env": key_variables(id, snapshot)})
