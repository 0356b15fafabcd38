"""The protocols that providers speak. Each builds a body and decodes an answer, without I/O."""

from functools import cache
from importlib import import_module

from plugboard.core.profile import WireName
from plugboard.wires.wire import Wire

_PACKAGES = {
    "anthropic": "anthropic",
    "openai-chat": "chat",
    "openai-responses": "responses",
    "gemini": "gemini",
}


@cache
def wire_named(name: WireName) -> Wire:
    wire: Wire = import_module(f"{__name__}.{_PACKAGES[name]}").WIRE
    return wire
