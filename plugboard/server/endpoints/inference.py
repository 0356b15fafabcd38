"""The paths that the whole chain answers."""

from plugboard.server.endpoint import Endpoint

ENDPOINTS = [
    Endpoint("POST", "/v1/messages"),
    Endpoint("POST", "/v1/messages/count_tokens", counting=True),
]
