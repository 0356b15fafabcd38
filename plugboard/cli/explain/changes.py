"""What differs between two JSON values, a line for each place."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import zip_longest
from typing import Any

from plugboard.core import json

_ABSENT: Any = object()
_MAX_ALIGNED = 2000  # items; aligning takes quadratic time at worst


def changes(old: Any, new: Any, path: str = "") -> Iterator[str]:
    """Old text is never shown: a stage may have removed it because it is secret."""
    if old is _ABSENT:
        yield f"+ {path}: {json.dumps_text(new)}"
    elif new is _ABSENT:
        yield f"- {path}"
    elif old == new:
        return
    elif isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            below = f"{path}.{key}" if path else key
            yield from changes(old.get(key, _ABSENT), new.get(key, _ABSENT), below)
    elif isinstance(old, list) and isinstance(new, list):
        for before, after in _aligned(old, new):
            yield from changes(
                _ABSENT if before is None else old[before],
                _ABSENT if after is None else new[after],
                f"{path}.{before if after is None else after}",
            )
    else:
        was = f" (was {old})" if type(old) in (int, float) else ""
        yield f"~ {path}: {json.dumps_text(new)}{was}"


def _aligned(old: list[Any], new: list[Any]) -> Iterator[tuple[int | None, int | None]]:
    """Pairs of indexes, so that one added item does not make all that follow it look changed."""
    if len(old) == len(new) or len(old) > _MAX_ALIGNED:
        yield from zip_longest(range(len(old)), range(len(new)))
        return
    matcher = SequenceMatcher(None, [*map(json.dumps, old)], [*map(json.dumps, new)])
    for _, old_start, old_end, new_start, new_end in matcher.get_opcodes():
        yield from zip_longest(range(old_start, old_end), range(new_start, new_end))
