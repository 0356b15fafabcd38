"""Frames server-sent events from raw reads, which may end anywhere."""

import re

from plugboard.core.errors import bad_answer

MAX_EVENT_BYTES = 64 * 2**20
ERROR_MARK = b"\0"  # leads the data of an `event: error`, which need not say so itself
_OTHER_FIELDS = (b":", b"id:", b"retry:")
_MAX_STRAY_BYTES = 2**16
_FEW_BYTES, _LF = 2048, ord("\n")
_OPENING = rb"(?:event: (?!error)[\w.]+\n)?data:"  # of the usual event
_BETWEEN = re.compile(rb"\n\n" + _OPENING)
_ONE_EVENT = re.compile(_OPENING + rb"([^\r\n]*)\n\n")


class SseFramer:
    def __init__(self) -> None:
        self.stray = b""  # lines that are not SSE: Gemini and llama.cpp can end on a bare error
        self._partial = bytearray()  # a line without its end
        self._data: list[bytes] = []
        self._size = 0  # of what has been read since the last event
        self._is_error = False
        self._after_cr = False

    def feed(self, chunk: bytes) -> list[bytes]:
        """The data of each event that this read completes."""
        if len(chunk) <= _FEW_BYTES:
            is_between = not (self._partial or self._data or self._is_error or self._after_cr)
            one = _ONE_EVENT.fullmatch(chunk) if is_between else None
            return [one[1]] if one else self._by_lines(chunk)
        if b"\r" in chunk or not (found := _BETWEEN.search(chunk, len(chunk) // 2)):
            return self._by_lines(chunk)
        # What stands between two such borders, and has no line break, is one whole event.
        first, *middle, last = chunk.split(between := found[0])
        events = self._by_lines(first + b"\n\n")
        for part in middle:
            if _LF in part:
                events += self._by_lines(between + part + b"\n\n")
            else:
                events.append(part)
        return events + self._by_lines(between + last)

    def close(self) -> list[bytes]:
        """Some servers leave out the blank line after their last event."""
        return self.feed(b"\n\n\n")

    def _by_lines(self, chunk: bytes) -> list[bytes]:
        if self._after_cr and chunk.startswith(b"\n"):
            chunk = chunk[1:]
        lines = chunk.splitlines()
        last = chunk[-1:]
        self._after_cr = last == b"\r"
        unfinished = b"" if last in b"\r\n" else lines.pop()
        if self._partial and lines:
            lines[0], self._partial = bytes(self._partial) + lines[0], bytearray()
        if unfinished:
            self._partial += unfinished
        events, data = [], self._data
        for line in lines:
            if not line:
                if data:
                    event = data[0] if len(data) == 1 else b"\n".join(data)
                    events.append(ERROR_MARK + event if self._is_error else event)
                    data.clear()
                self._is_error = False
            elif line[:5] == b"data:":
                data.append(line[5:])
            elif line[:6] == b"event:":
                self._is_error = line in (b"event: error", b"event:error")
            elif not line.startswith(_OTHER_FIELDS) and len(self.stray) < _MAX_STRAY_BYTES:
                self.stray += line.removeprefix(b"error:")[:_MAX_STRAY_BYTES]
        self._size = self._size + len(chunk) if not events and (data or self._partial) else 0
        if self._size > MAX_EVENT_BYTES:
            raise bad_answer(f"the provider sent an event of more than {MAX_EVENT_BYTES >> 20} MiB")
        return events
