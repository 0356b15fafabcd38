"""Events that differ from the one before only in their piece of text. They need no parse."""

from collections.abc import Callable

from plugboard.core import json

Tell = Callable[[str], None]


class Repeat:
    """The bytes of one event, before and after its piece."""

    def __init__(self, head: bytes, tail: bytes, tell: Tell) -> None:
        self._head, self._tail, self._size, self._tell = head, tail, len(head) + len(tail), tell

    def follow(self, events: list[bytes], start: int) -> int:
        """Tells the pieces of the events that repeat this one, and says how many those are."""
        head, tail, size, quoted = self._head, self._tail, self._size, []
        for at in range(start, len(events)):
            event = events[at]
            inner = event.removeprefix(head).removesuffix(tail)
            if len(inner) + size != len(event):
                break
            quoted.append(inner)
        try:  # no string can hold the line break, so none runs on into the next
            pieces = json.loads(b'["%b"]' % b'",\n"'.join(quoted))
        except ValueError:
            return 0
        if len(pieces) != len(quoted):
            return 0
        tell = self._tell
        for piece in pieces:
            if piece:
                tell(piece)
        return len(pieces)


def repeat_of(event: bytes, piece: str, tell: Tell) -> Repeat | None:
    """None unless it is plain where in the event its piece stands."""
    around = event.split(json.dumps_string(piece))
    return Repeat(around[0] + b'"', b'"' + around[1], tell) if len(around) == 2 else None
