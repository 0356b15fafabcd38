"""Claude Code takes all that it needs from its environment."""

import re

from plugboard.cli.clients.choice import first_served, likely_small, main_model, option_value
from plugboard.cli.clients.connection import Connection
from plugboard.cli.clients.launch import Launch
from plugboard.settings import Settings

PACKAGE = "@anthropic-ai/claude-code"

_TIERS = ("sonnet", "opus", "fable", "haiku")
_OWN_NAMES = (*_TIERS, "default", "best", "opusplan")  # it turns these into a tier's model itself
_ASSUMED_OUTPUT_TOKENS = 32_000
# Each would take it to another service, sign it in as someone else, or describe another model.
_RIVALS = re.compile(
    r"ANTHROPIC_(?!LOG$|BETAS$).*|CLAUDE_CODE_(USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_.*)"
    r"|OAUTH_.*|API_KEY_.*)"
)


def prepare(
    gateway: Connection, settings: Settings, args: list[str], inherited: dict[str, str]
) -> Launch:
    asked = (option_value(args, "--model") or "").removesuffix("[1m]")
    if asked and asked not in _OWN_NAMES:
        main = gateway.model(asked)
    else:
        main = main_model(gateway, settings, inherited.get("ANTHROPIC_MODEL"), "claude")

    tiers = {}
    for tier in _TIERS:
        variable = f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL"
        is_small = tier == "haiku"
        names = (inherited.get(variable), "small" if is_small else None, f"claude-{tier}")
        fallback = likely_small(gateway.models, main) if is_small else main
        tiers[variable] = first_served(gateway, *names) or fallback
    running = tiers.get(f"ANTHROPIC_DEFAULT_{asked.upper()}_MODEL", main)

    ours = {variable: model["id"] for variable, model in tiers.items()} | {
        "ANTHROPIC_BASE_URL": gateway.url,
        "ANTHROPIC_AUTH_TOKEN": gateway.key,
        "ANTHROPIC_MODEL": main["id"],
        # Or an address or a key in its settings files would win over these.
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    }
    is_claude = running.get("safeguards")
    if not is_claude:  # only Claude's own API gives auto mode its verdicts
        ours["CLAUDE_CODE_AUTO_MODE_SERVER"] = "0"

    classifier = first_served(gateway, "classifier") or running
    defaults = {"CLAUDE_CODE_AUTO_MODE_MODEL": classifier["id"]}
    if context := running["max_input_tokens"]:
        defaults["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = str(context)
        if "claude" in running["id"] and not is_claude:  # it trusts the name over that size
            defaults["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(context)
    if 0 < (running["max_tokens"] or 0) < _ASSUMED_OUTPUT_TOKENS:
        defaults["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(running["max_tokens"])
    kept = {name: value for name, value in inherited.items() if not _RIVALS.fullmatch(name)}
    return Launch(running["id"], args, defaults | kept | ours)
