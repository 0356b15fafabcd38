"""Codex takes a provider as `-c` overrides, and the key from a variable that they name."""

from plugboard.cli.clients.choice import Menu, option_value
from plugboard.cli.clients.connection import Connection
from plugboard.cli.clients.keys import KEY_VARIABLE
from plugboard.cli.clients.launch import Launch
from plugboard.core.json import dumps_text
from plugboard.settings import Settings

PACKAGE = "@openai/codex"

_RIVALS = ("OPENAI_BASE_URL", "CODEX_API_KEY", "CODEX_ACCESS_TOKEN")


def prepare(
    gateway: Connection, settings: Settings, args: list[str], inherited: dict[str, str]
) -> Launch:
    asked = option_value(args, "--model", "-m")
    model = gateway.model(asked) if asked else Menu(gateway, settings).main("codex")
    overrides = {
        "model": model["id"],
        "model_context_window": model["max_input_tokens"],
        "model_provider": "plugboard",
        "model_providers.plugboard.name": "plugboard",
        "model_providers.plugboard.base_url": f"{gateway.url}/v1",
        "model_providers.plugboard.env_key": KEY_VARIABLE,
        "model_providers.plugboard.wire_api": "responses",
    }
    # A JSON string or number is a TOML one too.
    ours = [f"--config={name}={dumps_text(value)}" for name, value in overrides.items() if value]
    kept = {name: value for name, value in inherited.items() if name not in _RIVALS}
    return Launch(model["id"], [*ours, *args], kept | {KEY_VARIABLE: gateway.key})
