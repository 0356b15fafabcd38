"""The models.dev catalog, cut down to what plugboard reads.

It is a zip with an index and one entry for each provider, so a start reads only what it serves.
"""

import io
import zipfile
import zlib
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import NonNegativeInt, TypeAdapter
from typing_extensions import TypedDict

from plugboard.core import json
from plugboard.core.errors import ConfigError
from plugboard.core.json import Json
from plugboard.core.model import Price

SOURCE_URL = "https://models.dev/api.json"
FILE_NAME = "models-dev.zip"
SHIPPED = Path(__file__).parent / "data" / FILE_NAME

_PRICES = ("input", "output", "cache_read", "cache_write")


class _Limit(TypedDict, total=False):
    context: NonNegativeInt | None
    input: NonNegativeInt | None
    output: NonNegativeInt | None


class _Option(TypedDict, total=False):
    type: str
    values: list[str | None]
    min: int | None
    max: int | None


class _Reach(TypedDict, total=False):
    npm: str
    api: str
    shape: str


_FIELDS: dict[str, Any] = {
    **dict.fromkeys(("name", "npm", "api", "release_date", "status"), str),
    **dict.fromkeys(("env", "inputs"), list[str]),
    **dict.fromkeys(("temperature", "structured_output"), bool),
    "interleaved": bool | dict[Literal["field"], str],
    "reasoning_options": list[_Option],
    "limit": _Limit,
    "provider": _Reach,
}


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
        except (OSError, KeyError, ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise ConfigError(
                f"{self._path} is damaged ({error}). Delete it, or run: plugboard models refresh"
            ) from None
        return entries


def compact(catalog: Json) -> bytes:
    """A snapshot of models.dev's `api.json`. The same catalog gives the same bytes."""
    entries = {"index.json": {name: sound_facts(entry) for name, entry in catalog.items()}}
    for name, entry in catalog.items():
        models = entries[f"providers/{name}.json"] = {}
        for id, model in (entry.get("models") or {}).items():
            with suppress(AttributeError, TypeError):  # one odd entry must not cost the rest
                if _is_chat(model):
                    models[id] = _facts(model)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, value in sorted(entries.items()):
            archive.writestr(zipfile.ZipInfo(name), json.dumps(value), zipfile.ZIP_DEFLATED, 9)
    return buffer.getvalue()


def sound_facts(entry: Json) -> Json:
    """The fields that plugboard reads, less any that is not of the type it expects."""
    facts = {}
    for name, value in _picked(entry, *_FIELDS).items():
        with suppress(ValueError):
            facts[name] = _checker(name).validate_python(value)
    return facts


@cache
def _checker(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_FIELDS[name])


def _is_chat(model: Json) -> bool:
    outputs = (model.get("modalities") or {}).get("output", ["text"])
    return model.get("type") in (None, "chat") and "text" in outputs


def _facts(model: Json) -> Json:
    facts = sound_facts(model | {"inputs": (model.get("modalities") or {}).get("input")})
    with suppress(ValueError, KeyError, AttributeError, TypeError):
        facts["price"] = _price(model["cost"])
    return facts


def _price(cost: Json) -> Json:
    base = _picked(cost, *_PRICES)
    tiers = [t for t in cost.get("tiers", ()) if t.get("tier", {}).get("type") == "context"]
    above = {str(tier["tier"]["size"]): base | _picked(tier, *_PRICES) for tier in tiers}
    price = base | {"above": above} if above else base
    Price.model_validate(price)
    return price


def _picked(source: Json, *names: str) -> Json:
    return {name: source[name] for name in names if source.get(name) is not None}
