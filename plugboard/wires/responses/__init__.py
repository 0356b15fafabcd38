"""OpenAI Responses, used without any state on the provider's side."""

from plugboard.wires.responses.builder import build
from plugboard.wires.responses.decoder import ResponsesDecoder
from plugboard.wires.wire import Wire

WIRE = Wire(build, ResponsesDecoder, key_header="authorization")
