"""JSON for everyone: digits are kept, nesting is bounded, and a lone surrogate becomes U+FFFD."""

import re
from typing import Any

import jiter
import orjson
import pydantic_core

Json = dict[str, Any]

MAX_DEPTH = 200  # jiter's own limit, which is below what orjson can write
MAX_VALUES = 500_000  # in a request; parsing more would hold up every other one

_SLICE = 2**18
_NOT_MARKS = bytes(range(256)).translate(None, b",[{")
_HIGH, _LOW = rb"[dD][89abAB][0-9a-fA-F]{2}", rb"[dD][c-fC-F][0-9a-fA-F]{2}"
_LONE_SURROGATE = re.compile(rb"\\u(?:%b(?!\\u%b)|(?<!\\u%b\\u)%b)" % (_HIGH, _LOW, _HIGH, _LOW))


def loads(data: bytes | str) -> Any:
    """Parse exactly. Raises ValueError with the place of the fault."""
    data = data.encode() if isinstance(data, str) else data
    try:
        return jiter.from_json(data, allow_inf_nan=False, cache_mode="keys")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise ValueError(f"nested more than {MAX_DEPTH} levels deep") from None
        # Escaped backslashes are respelled first, so that what follows them is left alone.
        raw = data.replace(b"\\\\", b"\\u005c")
        mended, lone = _LONE_SURROGATE.subn(rb"\\ufffd", raw)
        if not lone:
            raise
        return loads(mended)


def has_too_many_values(data: bytes) -> bool:
    """Counts, without parsing, the commas and opening brackets that are not inside a string."""
    if _marks(data) <= MAX_VALUES:  # even with those inside strings
        return False
    values, in_string, start = 0, False, 0
    while start < len(data) and values <= MAX_VALUES:
        piece = data[start : start + _SLICE]
        start += _SLICE + (len(piece) - len(piece.rstrip(b"\\"))) % 2  # past a cut escape
        parts = piece.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')
        values += _marks(b"".join(parts[in_string::2]))
        in_string ^= len(parts) % 2 == 0
    return values > MAX_VALUES


def _marks(data: bytes) -> int:
    return len(data.translate(None, _NOT_MARKS))


def dumps(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # an integer past 64 bits
        return pydantic_core.to_json(value)


dumps_string = orjson.dumps  # a string cannot hold such an integer


def dumps_text(value: Any) -> str:
    return dumps(value).decode()


def merged(base: Json, overlay: Json) -> Json:
    """`overlay` laid over `base`, object by object. Neither is changed."""
    result = dict(base)
    for key, value in overlay.items():
        below = result.get(key)
        both = isinstance(below, dict) and isinstance(value, dict)
        result[key] = merged(result[key], value) if both else value
    return result


def without(source: Json, *keys: str) -> Json:
    result = dict(source)
    for key in keys:
        result.pop(key, None)
    return result
