"""What OpenAI's two APIs share."""

from plugboard.core.errors import ApiError, Fault
from plugboard.core.exchange import Exchange
from plugboard.core.front import Encoder, Front
from plugboard.core.json import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def envelope(error: ApiError) -> tuple[int, Json]:
    status, code = error.status, error.code
    if error.fault is Fault.OVERLOADED:
        status, code = 503, "provider_overloaded"
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    fields = {"message": error.message, "type": kind, "param": error.param, "code": code}
    return status, {"error": fields}


def _no_body(body: Json, exchange: Exchange) -> tuple[Json, Encoder]:
    raise TypeError("this front is for the errors of routes that call no model")


OPENAI = Front("openai", _no_body, envelope)
