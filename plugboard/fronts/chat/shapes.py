"""A Chat Completions body, as far as plugboard reads it."""

from typing import Annotated, Literal, Required

from pydantic import Field
from typing_extensions import TypedDict

from plugboard.core.request import MAX_MESSAGES, MAX_STOP_SEQUENCES, Count, Name
from plugboard.core.validation import ByType, FirstFit, Many, open_shape
from plugboard.fronts.openai.shapes import (
    AnyJsonObject,
    Body,
    Effort,
    File,
    Function,
    Grammar,
    NamedSchema,
    PlainText,
    Refusal,
    ToolMode,
)


class Text(PlainText):
    text: str


@open_shape
class ImageUrl(TypedDict, total=False):
    url: Required[str]
    detail: str | None


@open_shape
class Image(TypedDict):
    type: Literal["image_url"]
    image_url: ImageUrl


@open_shape
class FilePart(TypedDict):
    type: Literal["file"]
    file: File


Parts = Many[Annotated[Text | Image | FilePart, ByType]]


@open_shape
class FunctionInput(TypedDict, total=False):
    name: Required[Name]
    arguments: str | None


@open_shape
class FunctionCall(TypedDict):
    type: Literal["function"]
    id: Name
    function: FunctionInput


@open_shape
class CustomInput(TypedDict):
    name: Name
    input: str


@open_shape
class CustomCall(TypedDict):
    type: Literal["custom"]
    id: Name
    custom: CustomInput


@open_shape
class ReasoningDetail(TypedDict, total=False):
    data: str | None


@open_shape
class SystemMessage(TypedDict):
    role: Literal["system", "developer"]
    content: Annotated[str | Many[Annotated[Text, ByType]], FirstFit]


@open_shape
class UserMessage(TypedDict):
    role: Literal["user"]
    content: Annotated[str | Parts, FirstFit]


@open_shape
class AssistantMessage(TypedDict, total=False):
    role: Required[Literal["assistant"]]
    content: Annotated[str | Many[Annotated[Text | Refusal, ByType]] | None, FirstFit]
    refusal: str | None
    tool_calls: Many[Annotated[FunctionCall | CustomCall, ByType]] | None
    reasoning_details: Many[ReasoningDetail] | None


@open_shape
class ToolMessage(TypedDict, total=False):
    role: Required[Literal["tool"]]
    tool_call_id: Required[Name]
    content: Annotated[str | Parts | None, FirstFit]


@open_shape
class FunctionTool(TypedDict):
    type: Literal["function"]
    function: Function


@open_shape
class GrammarFormat(TypedDict):
    type: Literal["grammar"]
    grammar: Grammar


@open_shape
class Custom(TypedDict, total=False):
    name: Required[Name]
    description: str | None
    format: Annotated[PlainText | GrammarFormat, ByType] | None


@open_shape
class CustomTool(TypedDict):
    type: Literal["custom"]
    custom: Custom


@open_shape
class AllowedTools(TypedDict):
    mode: ToolMode
    tools: Many[Annotated[FunctionTool | CustomTool, ByType]]


@open_shape
class AllowedChoice(TypedDict):
    type: Literal["allowed_tools"]
    allowed_tools: AllowedTools


@open_shape
class SchemaFormat(TypedDict):
    type: Literal["json_schema"]
    json_schema: NamedSchema


@open_shape
class StreamOptions(TypedDict, total=False):
    include_usage: bool | None


Message = Annotated[
    SystemMessage | UserMessage | AssistantMessage | ToolMessage, Field(discriminator="role")
]
Stop = Annotated[str, Field(max_length=1024)]


class ChatBody(Body, total=False):
    messages: Required[Annotated[Many[Message], Field(min_length=1, max_length=MAX_MESSAGES)]]
    max_tokens: Count
    max_completion_tokens: Count
    stop: Annotated[Stop | Annotated[Many[Stop], Field(max_length=MAX_STOP_SEQUENCES)], FirstFit]
    tools: Many[Annotated[FunctionTool | CustomTool, ByType]]
    tool_choice: Annotated[
        ToolMode | Annotated[FunctionTool | CustomTool | AllowedChoice, ByType], FirstFit
    ]
    response_format: Annotated[PlainText | AnyJsonObject | SchemaFormat, ByType]
    reasoning_effort: Effort
    stream_options: StreamOptions
