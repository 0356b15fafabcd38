"""The models.dev catalog, cut down to what plugboard reads.

It is a zip with an index and one entry for each provider, so a start reads only what it serves.
"""

import io
import zipfile
from functools import cached_property
from pathlib import Path
from typing import Any

from plugboard.core import json
from plugboard.core.errors import ConfigError
from plugboard.core.json import Json

SOURCE_URL = "https://models.dev/api.json"
FILE_NAME = "models-dev.zip"
SHIPPED = Path(__file__).parent / "data" / FILE_NAME

_PRICES = ("input", "output", "cache_read", "cache_write")


class Snapshot:
    """The refreshed copy in the data directory if there is one, else the one that ships."""

    def __init__(self, data_dir: Path) -> None:
        refreshed = data_dir / FILE_NAME
        self._path = refreshed if refreshed.is_file() else SHIPPED
        self._models: dict[str, dict[str, Json]] = {}

    @cached_property
    def providers(self) -> dict[str, Json]:
        """By id: `name`, `env`, `npm` and perhaps `api`."""
        return self._read("index.json")

    def models(self, provider: str) -> dict[str, Json]:
        if provider not in self._models:
            known = provider in self.providers
            self._models[provider] = self._read(f"providers/{provider}.json") if known else {}
        return self._models[provider]

    @cached_property
    def _archive(self) -> zipfile.ZipFile:
        return zipfile.ZipFile(io.BytesIO(self._path.read_bytes()))

    def _read(self, name: str) -> dict[str, Json]:
        try:
            entries: dict[str, Json] = json.loads(self._archive.read(name))
        except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
            raise ConfigError(
                f"{self._path} is damaged ({error}). Delete it, or run: plugboard models refresh"
            ) from None
        return entries


def compact(catalog: Json) -> bytes:
    """A snapshot of models.dev's `api.json`. The same catalog gives the same bytes."""
    index = {name: _picked(entry, "name", "env", "npm", "api") for name, entry in catalog.items()}
    entries = {"index.json": index}
    for name, entry in catalog.items():
        models = entry.get("models", {}).items()
        entries[f"providers/{name}.json"] = {id: _facts(m) for id, m in models if _is_chat(m)}
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in sorted(entries.items()):
            archive.writestr(zipfile.ZipInfo(name), json.dumps(value), zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()


def _is_chat(model: Json) -> bool:
    outputs = model.get("modalities", {}).get("output", ["text"])
    return model.get("type", "chat") == "chat" and "text" in outputs


def _facts(model: Json) -> Json:
    facts = _picked(model, "name", "release_date", "status", "reasoning_options", "limit")
    facts |= _picked(model, "temperature", "structured_output", "interleaved", "provider")
    if inputs := model.get("modalities", {}).get("input"):
        facts["inputs"] = inputs
    cost = model.get("cost") or {}
    if "input" in cost and "output" in cost:
        facts["price"] = _picked(cost, *_PRICES)
        tiers = [t for t in cost.get("tiers", ()) if t.get("tier", {}).get("type") == "context"]
        if tiers:
            base = _picked(cost, *_PRICES)
            facts["price"]["above"] = {
                str(tier["tier"]["size"]): base | _picked(tier, *_PRICES) for tier in tiers
            }
    return facts


def _picked(source: Json, *names: str) -> dict[str, Any]:
    return {name: source[name] for name in names if source.get(name) is not None}
