"""Finds fixed strings in text that arrives in pieces."""

import re
from bisect import bisect_right
from collections.abc import Iterable


class Scanner:
    """Gives the same matches however the text is cut, and holds back only a possible start."""

    def __init__(self, needles: Iterable[str]) -> None:
        self._needles = sorted(set(needles))  # so the shorter of two that start together wins
        self._any = re.compile("|".join(map(re.escape, self._needles)))
        self._initial = re.compile("|".join({re.escape(needle[0]) for needle in self._needles}))
        self._longest = max(map(len, self._needles))
        self._held = ""

    def scan(self, text: str, *, last: bool = False) -> tuple[str, str | None]:
        """The text that is now safe to send, and the needle that follows it, if one does.

        What follows a needle stays for the next call. `last` says that no more text will come.
        """
        text = self._held + text
        match = self._any.search(text)
        safe = len(text) if last else self._first_open_start(text)
        if match and match.start() <= safe:
            self._held = text[match.end() :]
            return text[: match.start()], match[0]
        self._held = text[safe:]
        return text[:safe], None

    def _first_open_start(self, text: str) -> int:
        for initial in self._initial.finditer(text, max(0, len(text) - self._longest + 1)):
            tail = text[initial.start() :]
            after = bisect_right(self._needles, tail)
            if after < len(self._needles) and self._needles[after].startswith(tail):
                return initial.start()
        return len(text)
