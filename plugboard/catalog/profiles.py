"""Builds a model's profile from the rules in `data/profiles.toml`."""

import re
import tomllib
from functools import cache
from pathlib import Path

from plugboard.core.json import Json, without
from plugboard.core.profile import Profile

_ADDED_UP = ("rejects", "rejects_while_thinking", "schema_fixes")


@cache
def _rules() -> list[Json]:
    text = (Path(__file__).parent / "data" / "profiles.toml").read_text("utf-8")
    rules: list[Json] = tomllib.loads(text)["rule"]
    return rules


def build_profile(subject: dict[str, str], facts: Json, overrides: list[Json]) -> Profile:
    """`subject` has what a rule's `when` can ask about: provider, model and wire."""
    fields = _from_catalog(facts)
    for rule in _rules():
        if all(re.search(pattern, subject[key], re.I) for key, pattern in rule["when"].items()):
            for name, value in without(rule, "when").items():
                if name in _ADDED_UP:
                    value = [*fields.get(name, ()), *value]
                elif name == "thinking":
                    value = fields.get(name, {}) | value
                fields[name] = value
    for override in overrides:
        fields |= override
    return Profile.model_validate(fields)


def _from_catalog(facts: Json) -> Json:
    fields: Json = {}
    if facts.get("temperature") is False:
        fields["rejects"] = ["temperature", "top_p"]
    if facts.get("interleaved") == {"field": "reasoning_content"}:
        fields["reasoning_field"] = "reasoning_content"
    return fields
