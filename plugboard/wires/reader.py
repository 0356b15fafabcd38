"""Reads a provider's 200 answer, whether it is a stream or one JSON value."""

from collections.abc import Iterable
from typing import Any

from plugboard.core import json
from plugboard.core.errors import ApiError, Fault, bad_answer
from plugboard.core.json import Json
from plugboard.wires.errors import classify, states_error
from plugboard.wires.repeats import Repeat, repeat_of
from plugboard.wires.sse import ERROR_MARK, MAX_EVENT_BYTES, SseFramer
from plugboard.wires.wire import Decoder

_LEAD = b"\xef\xbb\xbf \t\r\n"  # a byte-order mark, or padding sent to keep the line open
_MISSHAPEN = (AttributeError, LookupError, TypeError, ValueError)
_ANSWERS = ("content", "choices", "output", "candidates")  # where each wire has its answer
_TRIES = 16  # events in a row that are no repeats: OpenAI and Anthropic pad each one
_NOT_ITS_API = "the provider's answer is not the JSON that its API defines"


class AnswerReader:
    """Goes by the first byte, since some providers send a wrong content type or none."""

    def __init__(self, decoder: Decoder) -> None:
        self._decoder, self._out = decoder, decoder.out
        self.resume: Json | None = None  # after `close`: ask again with these fields, and feed on
        self._begin()

    def _begin(self) -> None:
        self._framer: SseFramer | None = None
        self._whole = bytearray()
        self._saw_event = False
        self._repeat: Repeat | None = None  # of the last event
        self._tries = _TRIES if self._decoder.repeats else 0

    def feed(self, chunk: bytes) -> None:
        if self._framer is None and not self._whole:
            chunk = chunk.lstrip(_LEAD)
            if chunk[:1] not in b"{[":
                self._framer = SseFramer()
        if self._framer:
            try:
                self._read(self._framer.feed(chunk))
            except _MISSHAPEN as error:
                raise bad_answer(_NOT_ITS_API) from error
            return
        self._whole += chunk
        if len(self._whole) > MAX_EVENT_BYTES:
            raise bad_answer(f"the provider's answer is more than {MAX_EVENT_BYTES >> 20} MiB")

    def close(self) -> None:
        """The body has ended. Raises unless the answer is complete."""
        try:
            if self._whole:
                self._decode_whole()
            elif self._framer:
                self._decode_last(self._framer)
            if self._saw_event and not (self._out.finished or self._decoder.resume):
                self._decoder.end(marked=False)
        except _MISSHAPEN as error:
            raise bad_answer(_NOT_ITS_API) from error
        if not self._saw_event:
            raise bad_answer("the provider answered 200 with neither an event stream nor JSON")
        self.resume, self._decoder.resume = self._decoder.resume, None
        if self.resume:
            self._begin()
        elif not self._out.finished:
            problem = "the provider's stream ended before the answer was complete"
            raise ApiError(502, problem, fault=Fault.OUTAGE, reason=problem)

    def _read(self, events: list[bytes]) -> None:
        at, count = 0, len(events)
        while at < count and not self._out.finished:
            if self._repeat and (followed := self._repeat.follow(events, at)):
                at, self._tries = at + followed, _TRIES
            elif self._tries:
                self._decode([payload := self._parse(events[at])])
                piece = self._decoder.piece(payload) if type(payload) is dict else None
                self._repeat = repeat_of(events[at], *piece) if piece else None
                at, self._tries = at + 1, self._tries - 1
            else:
                rest, self._repeat = events[at:], None
                self._decode(self._parsed_together(rest) if rest[2:] else map(self._parse, rest))
                return

    def _decode(self, payloads: Iterable[Any]) -> None:
        out, decode = self._out, self._decoder.event
        try:
            for payload in payloads:
                self._saw_event = True
                if type(payload) is bytes:
                    self._not_json(payload.strip())
                elif payload.get("error"):
                    raise classify(None, payload)
                else:
                    decode(payload)
                if out.finished:
                    return
        finally:
            self._decoder.caught_up()

    def _parsed_together(self, events: list[bytes]) -> Iterable[Any]:
        """One parse is cheaper than many. The last is left out of it, since it may be `[DONE]`."""
        together = self._parse(b"[%b]" % b",".join(events[:-1]))
        if type(together) is list and len(together) == len(events) - 1:
            return [*together, self._parse(events[-1])]
        return map(self._parse, events)

    def _parse(self, data: bytes) -> Any:
        """An event's JSON, or its bytes where it has none."""
        if data.endswith(b"[DONE]"):  # a failed parse is slow
            return data
        try:
            return json.loads(data)
        except ValueError:
            return data

    def _not_json(self, data: bytes) -> None:
        if data == b"[DONE]":
            self._decoder.end(marked=True)
        elif data.startswith(ERROR_MARK):
            raise classify(None, data[1:])
        elif data:
            raise bad_answer("the provider sent an event that is not valid JSON")

    def _decode_last(self, framer: SseFramer) -> None:
        self._decode(map(self._parse, framer.close()))
        if not self._out.finished and framer.stray.lstrip().startswith(b"{"):
            raise classify(None, framer.stray)

    def _decode_whole(self) -> None:
        self._saw_event = True
        answer = json.loads(bytes(self._whole))
        if isinstance(answer, list):  # a stream without SSE framing, as Gemini's can be
            self._decode(answer)
        elif answer.get("error") or (answer.keys().isdisjoint(_ANSWERS) and states_error(answer)):
            raise classify(None, answer)
        else:
            self._decoder.whole(answer)
