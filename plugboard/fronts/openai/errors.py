"""OpenAI's error shape."""

import re

from plugboard.core.errors import ApiError, Fault
from plugboard.core.json import Json

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_CODES_BY_FAULT: dict[Fault | None, str] = {
    Fault.OVERLOADED: "provider_overloaded",
    Fault.QUOTA: "insufficient_quota",
    Fault.CREDENTIALS: "provider_credentials_rejected",
    Fault.OUTAGE: "provider_unavailable",
    Fault.BAD_ANSWER: "provider_bad_answer",
    Fault.OVERFLOW: "context_length_exceeded",
    Fault.CONTENT_FILTER: "content_filter",
}
_CODES_BY_STATUS = {
    401: "invalid_api_key",
    403: "permission_denied",
    404: "not_found",
    405: "method_not_allowed",
    408: "timeout",
    413: "request_too_large",
    415: "unsupported_media_type",
    429: "rate_limit_exceeded",
    504: "timeout",
    529: "provider_overloaded",
}
_INDEX = re.compile(r"\.(\d+)(?=\.|$)")


def envelope(error: ApiError) -> tuple[int, Json]:
    status = 503 if error.status == 529 else error.status
    kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
    code = error.code or _CODES_BY_FAULT.get(error.fault) or _CODES_BY_STATUS.get(error.status)
    if code == "insufficient_quota":
        kind = code
    elif code is None:
        code = "server_error" if status >= 500 else "invalid_value" if error.param else None
    param = error.param and _INDEX.sub(r"[\1]", error.param)
    message = message_at(error, param)
    return status, {"error": {"message": message, "type": kind, "param": param, "code": code}}


def message_at(error: ApiError, param: str | None) -> str:
    """The error's message, naming the field as `param` does."""
    if param and error.message.startswith(f"{error.param}: "):
        return param + error.message.removeprefix(str(error.param))
    return error.message


def unsupported(path: str, advice: str = "") -> ApiError:
    problem = f"{path}: is not supported" + (f"; {advice}" if advice else "")
    return ApiError(400, problem, param=path, code="unsupported_parameter")
