"""Anthropic Messages, as Claude and its look-alikes speak it."""

from plugboard.wires.anthropic.builder import build
from plugboard.wires.anthropic.decoder import AnthropicDecoder
from plugboard.wires.wire import Wire

WIRE = Wire(build, AnthropicDecoder, key_header="x-api-key")
