"""Builds a model's profile from the rules in `data/profiles.toml`."""

import re
import tomllib
from functools import cache, reduce
from pathlib import Path
from typing import Any

from plugboard.core.json import Json, without
from plugboard.core.profile import Profile

_ADDED_UP = ("rejects", "rejects_while_thinking", "schema_fixes", "schema_drops", "omits")
_MERGED = ("thinking", "body")
# 4.6 in "opus-4-6" and in "4.6-opus", but 4 in "sonnet-4-20250514" and in "gemma-4-9b".
_VERSION = re.compile(r"(?<!\d)(\d)(?!\d)(?:[.p-](\d)(?![\da-z]))?")


@cache
def _data() -> Json:
    return tomllib.loads((Path(__file__).parent / "data" / "profiles.toml").read_text("utf-8"))


def build_profile(subject: dict[str, str], facts: Json, overrides: list[Json]) -> Profile:
    """`subject` has the provider's preset id, the model's id and the wire."""
    fields, known = _from_catalog(facts), subject | _lineage(subject["model"])
    for rule in _data()["rule"]:
        cases = rule["when"] if isinstance(rule["when"], list) else [rule["when"]]
        if any(all(_holds(key, case[key], known) for key in case) for case in cases):
            sums = {
                name: [*fields.get(name, ()), *rule[name]] for name in _ADDED_UP if name in rule
            }
            fields = _overlaid(fields, without(rule, "when", "final") | sums)
            if rule.get("final"):
                break
    return Profile.model_validate(reduce(_overlaid, overrides, fields))


def _overlaid(fields: Json, over: Json) -> Json:
    return fields | over | {key: fields.get(key, {}) | over[key] for key in _MERGED if key in over}


def _holds(key: str, wanted: Any, known: Json) -> bool:
    if key == "since":
        return bool(known["version"] >= wanted)
    return bool((re.search if key == "model" else re.fullmatch)(wanted, known[key], re.I))


def _lineage(model: str) -> Json:
    """The first family counts: "Qwen3-Claude-4.6-Distilled" is no Claude."""
    name = model.lower().rpartition("/")[2]
    family = re.search("|".join(_data()["families"]), name)
    number = family and _VERSION.search(name, family.end())
    version = float(f"{number[1]}.{number[2] or 0}") if number else 0
    return {"family": family[0] if family else "", "version": version}


def _from_catalog(facts: Json) -> Json:
    fields: Json = {}
    if facts.get("temperature") is False:
        fields["rejects"] = ["temperature", "top_p"]
    if facts.get("interleaved") == {"field": "reasoning_content"}:
        fields["reasoning_field"] = "reasoning_content"
    return fields
