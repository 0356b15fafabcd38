"""Reading and rewriting the content blocks of a request, without changing it in place."""

from collections.abc import Callable, Iterator

from plugboard.core.json import Json

BILLING_PREFIX = "x-anthropic-billing-header:"
THINKING_KINDS = ("thinking", "redacted_thinking")


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_source(text: str) -> Json:
    return {"type": "text", "media_type": "text/plain", "data": text}


def as_blocks(content: str | list[Json]) -> list[Json]:
    if isinstance(content, str):
        return [text_block(content)] if content else []
    return content


def split_billing_line(system: list[Json]) -> tuple[list[Json], list[Json]]:
    """Claude Code's billing block, if the system prompt opens with one, and the rest."""
    opens = int(bool(system) and system[0]["text"].startswith(BILLING_PREFIX))
    return system[:opens], system[opens:]


def inner_blocks(block: Json) -> list[Json]:
    """The blocks inside a tool result, or inside a document that is made of blocks."""
    holder = block["source"] if block["type"] == "document" else block
    inner = holder.get("content")
    return inner if type(inner) is list else []


def walk(messages: list[Json]) -> Iterator[Json]:
    """Every block of every turn, each followed by those inside it."""
    for message in messages:
        for block in message["content"]:
            yield block
            if block["type"] in ("tool_result", "document") and (inner := inner_blocks(block)):
                yield from walk([{"content": inner}])


def rewrite_blocks(messages: list[Json], change: Callable[[Json], Json | None]) -> list[Json]:
    """New turns in which each block, inner ones too, is what `change` gives; None drops it."""

    def rewritten(blocks: list[Json]) -> list[Json]:
        result = []
        for block in blocks:
            if block["type"] in ("tool_result", "document") and (inner := inner_blocks(block)):
                content = {"content": rewritten(inner)}
                is_result = block["type"] == "tool_result"
                block = block | (content if is_result else {"source": block["source"] | content})
            if (changed := change(block)) is not None:
                result.append(changed)
        return result

    return [message | {"content": rewritten(message["content"])} for message in messages]


def path_of(messages: list[Json], wanted: Json) -> str:
    """Where a block is, for an error message: `messages.2.content.0`."""

    def search(blocks: list[Json], path: str) -> str | None:
        for index, block in enumerate(blocks):
            here = f"{path}.content.{index}"
            below = f"{here}.source" if block["type"] == "document" else here
            if found := here if block is wanted else search(inner_blocks(block), below):
                return found
        return None

    paths = (search(turn["content"], f"messages.{n}") for n, turn in enumerate(messages))
    return next(filter(None, paths), "messages")
