"""One classifier for what any provider says when it fails, before or after a 200."""

import re
from typing import Any

from plugboard.core import json
from plugboard.core.errors import ApiError, Fault

_MAX_MESSAGE = 2000


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(phrases), re.IGNORECASE)


_OVERLOADED = re.compile(rb"overloaded_error|server_is_overloaded")
_RETRY_DELAY = re.compile(rb'"retryDelay": ?"(\d{1,6}(\.\d+)?)s"')  # Google's `retry-after`
# These are searched in the message and in the codes, each of which is written after a #.
_OVERFLOW = _any_of(
    r"(prompt|input) (is )?too long",
    r"context_length_exceeded|exceed_context_size_error|prompt exceeds max length|#1261\b",
    r"exceeds? the (available )?context (window|size)|context window exceeds limit",
    r"maximum (context|prompt) length|reduce the length of the messages",
    r"input token count.{0,40} exceeds the maximum|exceeded model token limit",
    r"(?<!size )exceeds the limit of \d|configured input limit|range of input length should be",
)
_CREDENTIALS = _any_of(
    r"API_KEY_INVALID|invalid_api_key|authentication_error|UNAUTHENTICATED",
    r"(invalid|incorrect) (x-)?api[ -]key|api key (is )?(not valid|invalid|expired)",
)
_QUOTA = _any_of(
    r"insufficient[_ ](quota|balance|credits?|funds)|usage[_ ]?limit|credit balance is too low",
    r"BudgetLimitError|CreditLimitExceeded|billing_(error|hard_limit|not_active)",
    r"exceeded_current_quota|(out of|used all available) credits|#1113\b",
)
_CONTENT_FILTER = _any_of(
    r"content_filter|content_policy_violation|cyber_policy",
    r"ResponsibleAIPolicyViolation|data_?inspection_?failed|requires moderation|#1301\b",
)
# What an error after a 200 stands for, when it names no status of its own.
_STATUS_BY_WORD = (
    (_any_of(r"rate[_ ]?limit|RESOURCE_EXHAUSTED|too[_ ]many[_ ]requests|throttl"), 429),
    (_any_of(r"invalid_request|INVALID_ARGUMENT|invalid_prompt"), 400),
    (_any_of(r"not_found"), 404),
    (_any_of(r"timeout_error|DEADLINE_EXCEEDED"), 504),
)
_CODE_FIELDS = ("type", "status", "reason", "code", "error")
_MESSAGE_FIELDS = (
    *("error", "response", "errors", "detail", "message", "Message", "msg"),
    *("details", "innererror"),
)
_BRACKETED_CODE = re.compile(r"\[([a-zA-Z_]+)\]")  # all that some gateways keep of the real error


def states_error(body: Any) -> bool:
    """Whether JSON that is not an answer says what went wrong."""
    return isinstance(body, dict) and bool(_read(body)[0])


def classify(status: int | None, body: Any, retry_after: float | None = None) -> ApiError:
    """`status` is None after a 200. `body` is the parsed error, or its bytes."""
    raw = body if isinstance(body, bytes) else json.dumps(body)
    message, codes, own_status = _read(_parsed(body) if isinstance(body, bytes) else body)
    known = status or own_status or _status_by_word(codes or message)
    if known in (None, 500, 502):
        known = _status_by_word(" ".join(_BRACKETED_CODE.findall(message))) or known
    overloaded = known == 529 or _OVERLOADED.search(raw)
    fault = Fault.OVERLOADED if overloaded else _fault(known, f"{message} {codes}")
    if retry_after is None and (delay := _RETRY_DELAY.search(raw)):
        retry_after = float(delay[1])
    reason = f"provider answered {status}" if status else "provider failed after a 200"
    message = message or f"the {reason}"

    def error(status: int, message: str, *, retry: bool | None = None) -> ApiError:
        return ApiError(
            status, message, fault=fault, retry=retry, retry_after=retry_after, reason=reason
        )

    match fault:
        case Fault.OVERFLOW:  # Claude Code compacts only on these opening words
            lead = "" if message.startswith("prompt is too long") else "prompt is too long: "
            return error(400, lead + message)
        case Fault.CREDENTIALS:  # a 401's own words can echo part of the key
            detail = f": {message}" if known == 403 and "key" not in message.lower() else ""
            refused = f"the provider rejected plugboard's credentials ({reason}){detail}"
            return error(502, refused, retry=False)
        case Fault.QUOTA:
            return error(429, f"the provider's quota is spent: {message}", retry=False)
        case Fault.CONTENT_FILTER:
            return error(400, message)
        case Fault.REQUEST:
            return error(known if known in (404, 413) else 400, message)
    statuses = {Fault.OVERLOADED: 529, Fault.RATE_LIMIT: 429, Fault.TIMEOUT: 504}
    return error(statuses.get(fault) or (known if known in (500, 503) else 502), message)


def _status_by_word(words: str) -> int | None:
    return next((status for pattern, status in _STATUS_BY_WORD if pattern.search(words)), None)


def _fault(status: int | None, words: str) -> Fault:
    is_4xx = status is not None and 400 <= status < 500
    if status != 429 and (is_4xx or status in (None, 500)) and _OVERFLOW.search(words):
        return Fault.OVERFLOW
    if status == 402 or _QUOTA.search(words):
        return Fault.QUOTA
    if status == 429:
        return Fault.RATE_LIMIT
    if _CONTENT_FILTER.search(words):
        return Fault.CONTENT_FILTER
    if status in (401, 403, 407) or _CREDENTIALS.search(words):
        return Fault.CREDENTIALS
    if status in (408, 504):
        return Fault.TIMEOUT
    return Fault.REQUEST if is_4xx else Fault.OUTAGE


def _parsed(body: bytes) -> Any:
    try:
        return json.loads(body)
    except ValueError:
        text = body.decode(errors="replace").strip()
        return "" if text.startswith("<") else text  # a proxy's HTML page says nothing of use


def _read(body: Any, depth: int = 0) -> tuple[str, str, int | None]:
    """An error body's message, code words and status, wherever it puts them."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict) or depth > 4:
        return body[:_MAX_MESSAGE] if isinstance(body, str) else "", "", None
    metadata = body.get("metadata")
    raw = metadata.get("raw") if isinstance(metadata, dict) else None  # OpenRouter's real error
    parts = [_parsed(raw.encode()) if isinstance(raw, str) else raw]
    if isinstance(body.get("error"), str):  # a code or a title, if a message is beside it
        parts.append(body.get("message"))
    parts += map(body.get, _MESSAGE_FIELDS)
    found = [_read(part, depth + 1) for part in parts if part]
    codes = [f"#{code}"[:80] for code in map(body.get, _CODE_FIELDS) if isinstance(code, str | int)]
    numbers = [body.get(name) for name in ("status_code", "code", "status")]
    statuses = [int(str(n)) for n in numbers if re.fullmatch(r"[45][0-9][0-9]", str(n))]
    return (
        next((message for message, _, _ in found if message), ""),
        " ".join(filter(None, [*codes, *(words for _, words, _ in found)])),
        next(filter(None, [*statuses, *(status for _, _, status in found)]), None),
    )
