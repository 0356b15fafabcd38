"""Claude Code takes all that it needs from its environment."""

import re

from plugboard.cli.clients.choice import Menu, option_value
from plugboard.cli.clients.connection import Connection
from plugboard.cli.clients.launch import Launch
from plugboard.core.json import Json
from plugboard.settings import Settings

PACKAGE = "@anthropic-ai/claude-code"

_TIERS = ("sonnet", "opus", "fable", "haiku")
_OWN_NAMES = (*_TIERS, "default", "best", "opusplan")  # it turns these into a tier's model itself
_ASSUMED_OUTPUT_TOKENS = 32_000
_OWN_PROMPT_TOKENS = 16_000
# Each would take it to another service, sign it in as someone else, or describe another model.
_RIVALS = re.compile(
    r"ANTHROPIC_(?!LOG$|BETAS$).*|CLAUDE_CODE_(OAUTH|API_KEY)_.*"
    r"|CLAUDE_CODE_USE_(BEDROCK|VERTEX|FOUNDRY|MANTLE|GATEWAY|ANTHROPIC_.*)"
)


def prepare(
    gateway: Connection, settings: Settings, args: list[str], inherited: dict[str, str]
) -> Launch:
    menu = Menu(gateway, settings)
    asked = (option_value(args, "--model") or "").removesuffix("[1m]")
    if asked and asked not in _OWN_NAMES:
        main = gateway.model(asked)
    else:
        main = menu.main(inherited.get("ANTHROPIC_MODEL"), "claude")

    tiers = {}
    for tier in _TIERS:
        variable = f"ANTHROPIC_DEFAULT_{tier.upper()}_MODEL"
        names = (inherited.get(variable), "small" if tier == "haiku" else None, f"claude-{tier}")
        # Whoever chose another model than Claude does not expect to pay for one.
        has_sibling = main.get("safeguards") and tier not in main["id"]
        sibling = menu.newest(f"claude-{tier}", beside=main) if has_sibling else None
        tiers[variable] = menu.first_served(*names) or sibling or main
    running = tiers.get(f"ANTHROPIC_DEFAULT_{asked.upper()}_MODEL", main)

    ours = {variable: model["id"] for variable, model in tiers.items()} | {
        "ANTHROPIC_BASE_URL": gateway.url,
        "ANTHROPIC_AUTH_TOKEN": gateway.key,
        "ANTHROPIC_MODEL": main["id"],
        # Or an address or a key in its settings files would win over these.
        "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST": "1",
    }
    if not running.get("safeguards"):  # only Claude's own API gives auto mode its verdicts
        ours["CLAUDE_CODE_AUTO_MODE_SERVER"] = "0"

    classifier = menu.first_served("classifier") or running
    defaults = {"CLAUDE_CODE_AUTO_MODE_MODEL": classifier["id"]} | _limits(running)
    kept = {name: value for name, value in inherited.items() if not _RIVALS.fullmatch(name)}
    return Launch(running["id"], args, defaults | kept | ours)


def _limits(model: Json) -> dict[str, str]:
    limits, output = {}, model["max_tokens"] or _ASSUMED_OUTPUT_TOKENS
    if context := model["max_input_tokens"]:
        limits["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = context
        if "claude" in model["id"] and not model.get("safeguards"):  # it trusts such a name more
            limits["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = context
        # It keeps room for a whole answer, and would compact a small context at every turn.
        output = min(output, max((context - _OWN_PROMPT_TOKENS) // 4, 1024))
    if output < _ASSUMED_OUTPUT_TOKENS:
        limits["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = output
    return {name: str(tokens) for name, tokens in limits.items()}
