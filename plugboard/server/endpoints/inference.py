"""The paths that the whole chain answers."""

from plugboard.fronts.chat import CHAT
from plugboard.fronts.responses import RESPONSES
from plugboard.server.endpoint import Endpoint

ENDPOINTS = [
    Endpoint("POST", "/v1/messages"),
    Endpoint("POST", "/v1/messages/count_tokens", counting=True),
    Endpoint("POST", "/v1/chat/completions", front=CHAT),
    Endpoint("POST", "/v1/responses", front=RESPONSES),
]
