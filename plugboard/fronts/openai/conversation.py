"""Builds the system prompt and the turns from OpenAI's flat list of messages or items."""

import re
from collections import deque

import pybase64

from plugboard.core.checks import inline_source
from plugboard.core.content import as_blocks, text_block
from plugboard.core.errors import ApiError, invalid, quoted
from plugboard.core.json import MAX_VALUES, Json
from plugboard.fronts.openai.tools import call_input

_DATA_URL = re.compile(r"data:([^;,]{0,200})(?:;[^;,]{0,200}){0,4};base64,", re.IGNORECASE)


class Conversation:
    def __init__(self) -> None:
        self.system: list[Json] = []
        self.turns: list[Json] = []
        self.origins: dict[int, str] = {}  # the caller's field for each image and file, by `id`
        self._replying = False
        self._argument_values = 0
        self._results: dict[str, list[Json] | None] = {}  # where each call's goes; None once it has
        self._twins: dict[str, deque[str]] = {}  # new ids, for calls of one turn that shared one

    def say(self, role: str, blocks: list[Json]) -> None:
        if role == "assistant":
            self._reply().extend(blocks)
        elif role == "user" or self.turns:
            self.turns.append({"role": "user" if role == "user" else "system", "content": blocks})
            self._replying = False
        else:
            self.system += blocks

    def call(self, call_id: str, name: str, arguments: str | Json) -> Json:
        """The block of a call in the assistant's present turn, for `say`."""
        if isinstance(arguments, str):
            # JSON inside a string is hidden from the limit on the body's values.
            self._argument_values += sum(map(arguments.count, ",[{"))
            if self._argument_values > MAX_VALUES:
                raise ApiError(413, f"the tool calls hold more than {MAX_VALUES:,} JSON values")
            arguments = call_input(arguments)
        self._reply()
        results = self.turns[-1]["content"]
        if self._results.get(call_id) is results:  # some providers give parallel calls one id
            twins = self._twins.setdefault(call_id, deque())
            twins.append(call_id := f"{call_id}_{len(self._results)}")
        elif self._twins:
            self._twins.pop(call_id, None)
        self._results[call_id] = results
        return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}

    def result(self, call_id: str, content: str | list[Json], path: str) -> None:
        """It goes directly after its call, whatever the caller put between them."""
        if call_id not in self._results:
            raise invalid(path, f"no earlier tool call has the id {quoted(call_id)}")
        if self._results[call_id] is None and (twins := self._twins.get(call_id)):
            call_id = twins.popleft()
        results, self._results[call_id] = self._results[call_id], None
        self._replying = False
        if results is None:  # providers take one result for a call
            lead = text_block(f"More output from the tool call {call_id}:")
            self.say("user", [lead, *as_blocks(content)])
        else:
            results.append({"type": "tool_result", "tool_use_id": call_id, "content": content})

    def finish(self) -> None:
        if not self.turns:  # OpenAI answers a system prompt alone; others need a user to speak
            self.say("user", self.system)
            self.system = []
        self.turns = [turn for turn in self.turns if turn["content"]]

    def image(self, url: str, path: str) -> Json:
        if head := _DATA_URL.match(url):
            # Whatever the label, the validate stage reads the true type from the bytes.
            source = {"type": "base64", "media_type": "image/png", "data": url[head.end() :]}
        elif url[:5].lower() == "data:":
            raise invalid(path, "must have the form data:image/png;base64,...")
        else:
            source = {"type": "url", "url": url}
        return self.media("image", source, path)

    def file(self, fields: Json, path: str) -> Json:
        if data := fields.get("file_data"):
            path = f"{path}.file_data"
            source = _file_source(data, path)
        elif file_id := fields.get("file_id"):
            source, path = {"type": "file", "file_id": file_id}, f"{path}.file_id"
        elif url := fields.get("file_url"):
            source, path = {"type": "url", "url": url}, f"{path}.file_url"
        else:
            raise invalid(path, "needs file_data, file_id or file_url")
        block = self.media("document", source, path)
        if name := fields.get("filename"):
            block["title"] = name
        return block

    def media(self, kind: str, source: Json, path: str) -> Json:
        block = {"type": kind, "source": source}
        self.origins[id(block)] = path
        return block

    def _reply(self) -> list[Json]:
        """The blocks of the assistant's turn. A turn for its results stands ready after it."""
        if not self._replying:
            self._replying = True
            self.turns += {"role": "assistant", "content": []}, {"role": "user", "content": []}
        blocks: list[Json] = self.turns[-2]["content"]
        return blocks


def _file_source(data: str, path: str) -> Json:
    if head := _DATA_URL.match(data):
        data = data[head.end() :]
    if head and head[1] == "application/pdf":  # the validate stage checks it
        return {"type": "base64", "media_type": head[1], "data": data}
    try:
        raw = pybase64.b64decode(data.replace("\n", "").replace("\r", ""), validate=True)
    except ValueError:
        raise invalid(path, "is not valid base64") from None
    try:
        return inline_source("document", raw, "")
    except ValueError as error:
        raise invalid(path, str(error)) from None
