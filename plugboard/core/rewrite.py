"""Replaces a pattern in all that a request or an answer says, wherever a stream is cut."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from plugboard.core import json
from plugboard.core.content import rewrite_blocks
from plugboard.core.events import BlockStart, BlockStop, Delta, Event, Filter
from plugboard.core.json import Json

_LOOK_BEHIND = 256  # characters of sent text that a pattern can still see
_FLAGS = {re.ASCII: "a", re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}
# Where a block keeps words, as opposed to ids, signatures and base64.
_WORDS = ("text", "content", "input", "title", "context")


class Rewriter:
    """Like `re.sub`, with a template or a function of the match. An empty match is ignored."""

    def __init__(
        self, pattern: str | re.Pattern[str], replacement: str | Callable[[Any], str]
    ) -> None:
        import regex  # unlike `re`, it can tell that a match ran into the end of the text

        parsed = re.compile(pattern)
        flags = "".join(letter for flag, letter in _FLAGS.items() if parsed.flags & flag)
        head, tail = f"(?{flags})" if flags else "", "\n" if "x" in flags else ""
        self._pattern = regex.compile(head + parsed.pattern)
        # Steps over each match that is settled, so all that it can find is one that is not.
        self._unsettled = regex.compile(
            rf"{head}(?>{parsed.pattern}{tail})(?=[\s\S]{{2}})(*SKIP)(*FAIL)"
        )
        self._replace = replacement if callable(replacement) else lambda m: m.expand(replacement)

    def text(self, text: str) -> str:
        return self._rewritten(text, 0, len(text))[0]

    def request(self, request: Json) -> Json:
        """A copy with its system prompt, text, text documents, tool input and results rewritten."""
        changed = {"messages": rewrite_blocks(request["messages"], self._block)}
        if "system" in request:
            changed["system"] = [self._block(block) for block in request["system"]]
        return request | changed

    def filter(self) -> Filter:
        """For one answer: its text, thinking and tool input."""
        return _AnswerFilter(self)

    def _rewritten(self, text: str, start: int, end: int) -> tuple[str, int]:
        """That part of the text, and where it really ends: a match may run past `end`."""
        parts, at = list[str](), start
        while at < end and (match := self._pattern.search(text, at)) and match.start() < end:
            at = match.end() + (not match[0])
            if match[0]:
                parts += text[start : match.start()], self._replace(match)
                start = at
        end = max(start, end)
        return "".join([*parts, text[start:end]]), end

    def _block(self, block: Json) -> Json:
        # The blocks in a list of content come by on their own.
        names = (name for name in _WORDS if type(block.get(name)) in (str, dict))
        block = block | {name: self._strings(block[name]) for name in names}
        source = block["source"] if block["type"] == "document" else {}
        name = "data" if source.get("type") == "text" else "content"
        if type(source.get(name)) is str:
            block["source"] = source | {name: self.text(source[name])}
        return block

    def _strings(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.text(key): self._strings(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return [self._strings(inner) for inner in value]
        return self.text(value) if isinstance(value, str) else value

    def _tool_input(self, text: str) -> str:
        """By its values: an escape cannot hide a match, nor a replacement break the JSON."""
        try:
            value = json.loads(text)
        except ValueError:  # cut short by max_tokens
            return self.text(text)
        changed = self._strings(value)
        return text if changed == value else json.dumps_text(changed)


class _AnswerFilter:
    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._begin("text")

    def __call__(self, event: Event) -> Iterator[Event]:
        if type(event) is Delta:
            self._held.append(event.text)
            self._size += len(event.text)
            if self._kind != "tool_use" and self._size >= self._next_look:
                yield Delta(self._kind, self._settled(last=False))
        elif type(event) is BlockStop:
            if self._kind == "tool_use":
                yield Delta(self._kind, self._rewriter._tool_input("".join(self._held)))
            else:
                yield Delta(self._kind, self._settled(last=True))
            # A provider refuses a signature over other words. Unsigned thinking is not sent back.
            yield BlockStop() if self._changed else event
        else:
            if type(event) is BlockStart:
                self._begin(event.kind)
            yield event

    def _begin(self, kind: str) -> None:
        self._kind, self._changed = kind, False
        self._sent, self._held = "", list[str]()
        self._size = self._next_look = 0

    def _settled(self, *, last: bool) -> str:
        """The held text that no later text can change, rewritten."""
        rewriter, at = self._rewriter, len(self._sent)
        text = "".join([self._sent, *self._held])
        end = len(text)
        if not last:
            # The last character is only looked at, which settles `\b` and `$` before it.
            end = max(end - 1, at)
            unsettled = rewriter._unsettled.search(text, at, partial=True)
            end = min(end, unsettled.start()) if unsettled else end
        rewritten, end = rewriter._rewritten(text, at, end)
        self._changed |= rewritten != text[at:end]
        self._sent, self._held = text[max(0, end - _LOOK_BEHIND) : end], [text[end:]]
        self._size = len(text) - end
        self._next_look = self._size + self._size // 8  # so a long match costs linear time
        return rewritten
