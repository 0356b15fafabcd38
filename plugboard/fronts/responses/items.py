"""Each kind of block as an output item, and the events that fill one in a stream."""

from plugboard.core.content import THINKING_KINDS
from plugboard.core.json import Json, dumps_text
from plugboard.fronts.openai import thoughts
from plugboard.fronts.openai.tools import Declared, Toolbox, call_input, free_text

Step = tuple[str, Json]  # an event's type after "response.", and its own fields


class Item:
    prefix = ""  # of its id
    delta: Step | None = None  # the event for a piece, if pieces are sent as they come

    def __init__(self, block: Json, suffix: str) -> None:
        self.block, self.id = block, f"{self.prefix}_{suffix}"
        self.pieces: list[str] = []

    def shape(self, status: str) -> Json:
        """The item with what it has so far."""
        raise NotImplementedError

    def first_steps(self) -> list[Step]:
        """Before its first piece."""
        return []

    def last_steps(self, item: Json) -> list[Step]:
        return []


class Message(Item):
    prefix = "msg"
    delta = "output_text.delta", {"content_index": 0, "logprobs": []}

    def shape(self, status: str) -> Json:
        content = [self._part("".join(self.pieces))] if self.pieces else []
        fields = {"type": "message", "role": "assistant", "content": content}
        return {"id": self.id, "status": status} | fields

    def first_steps(self) -> list[Step]:
        return [("content_part.added", {"content_index": 0, "part": self._part("")})]

    def last_steps(self, item: Json) -> list[Step]:
        return [
            step
            for part in item["content"]
            for step in (
                ("output_text.done", {"content_index": 0, "text": part["text"], "logprobs": []}),
                ("content_part.done", {"content_index": 0, "part": part}),
            )
        ]

    @staticmethod
    def _part(text: str) -> Json:
        return {"type": "output_text", "text": text, "annotations": [], "logprobs": []}


class Reasoning(Item):
    prefix = "rs"
    delta = "reasoning_summary_text.delta", {"summary_index": 0}

    def shape(self, status: str) -> Json:
        text = "".join(self.pieces)
        item = {"id": self.id, "type": "reasoning", "summary": [self._part(text)] if text else []}
        if packed := thoughts.pack(self.block | {"thinking": text}):
            item["encrypted_content"] = packed
        return item

    def first_steps(self) -> list[Step]:
        return [("reasoning_summary_part.added", {"summary_index": 0, "part": self._part("")})]

    def last_steps(self, item: Json) -> list[Step]:
        return [
            step
            for part in item["summary"]
            for step in (
                ("reasoning_summary_text.done", {"summary_index": 0, "text": part["text"]}),
                ("reasoning_summary_part.done", {"summary_index": 0, "part": part}),
            )
        ]

    @staticmethod
    def _part(text: str) -> Json:
        return {"type": "summary_text", "text": text}


class Call(Item):
    def __init__(self, block: Json, suffix: str, tool: Declared) -> None:
        super().__init__(block, suffix)
        self._name = {"name": tool.name} | ({"namespace": tool.namespace} if tool.namespace else {})

    def _fields(self, kind: str, status: str) -> Json:
        return {"id": self.id, "type": kind, "status": status, "call_id": self.block["id"]}

    def _arguments(self) -> str:
        return "".join(self.pieces) or dumps_text(self.block["input"])


class FunctionCall(Call):
    prefix = "fc"
    delta = "function_call_arguments.delta", {}

    def shape(self, status: str) -> Json:
        arguments = "".join(self.pieces) if status == "in_progress" else self._arguments()
        return self._fields("function_call", status) | self._name | {"arguments": arguments}

    def last_steps(self, item: Json) -> list[Step]:
        arguments = item["arguments"]
        done = "function_call_arguments.done", {"name": item["name"], "arguments": arguments}
        if self.pieces:
            return [done]
        return [("function_call_arguments.delta", {"delta": arguments}), done]


class CustomCall(Call):
    """Its text is known only once the JSON around it is whole."""

    prefix = "ctc"

    def shape(self, status: str) -> Json:
        text = "" if status == "in_progress" else free_text(self._arguments())
        return self._fields("custom_tool_call", status) | self._name | {"input": text}

    def last_steps(self, item: Json) -> list[Step]:
        return [
            ("custom_tool_call_input.delta", {"delta": item["input"]}),
            ("custom_tool_call_input.done", {"input": item["input"]}),
        ]


class SearchCall(Call):
    prefix = "tsc"

    def shape(self, status: str) -> Json:
        arguments = {} if status == "in_progress" else call_input(self._arguments())
        fields = {"execution": "client", "arguments": arguments}
        return self._fields("tool_search_call", status) | fields


_CALLS = {"function": FunctionCall, "custom": CustomCall, "tool_search": SearchCall}


def item_for(block: Json, suffix: str, tools: Toolbox) -> Item | None:
    """None for a kind of block that this API has no place for."""
    if block["type"] == "text":
        return Message(block, suffix)
    if block["type"] in THINKING_KINDS:
        return Reasoning(block, suffix)
    if block["type"] != "tool_use":
        return None
    tool = tools.find(block["name"])
    return _CALLS[tool.kind](block, suffix, tool)
