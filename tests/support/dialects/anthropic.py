"""A scripted answer in Anthropic Messages."""

import json
import uuid

from tests.support.provider import Call, Thought, frame, halves


def event(kind, **fields):
    return frame({"type": kind, **fields}, kind)


def block_events(index, start, *deltas):
    return [
        event("content_block_start", index=index, content_block=start),
        *(event("content_block_delta", index=index, delta=delta) for delta in deltas),
        event("content_block_stop", index=index),
    ]


def whole(say):
    content = []
    for part in say.parts:
        if isinstance(part, Call):
            content.append(_call(part) | {"input": json.loads(part.arguments or "{}")})
        elif isinstance(part, Thought):
            content.append({"type": "thinking", "thinking": part.text, "signature": part.signature})
        else:
            content.append({"type": "text", "text": part.text})
    return _message(content=content, stop_reason=say.stop, usage=say.usage)


def stream(say):
    opening = _message(content=[], stop_reason=None, usage=say.usage | {"output_tokens": 1})
    frames = [event("message_start", message=opening)]
    for index, part in enumerate(say.parts):
        if isinstance(part, Call):
            start = _call(part)
            deltas = [
                {"type": "input_json_delta", "partial_json": p} for p in halves(part.arguments)
            ]
        elif isinstance(part, Thought):
            start = {"type": "thinking", "thinking": "", "signature": ""}
            deltas = [{"type": "thinking_delta", "thinking": piece} for piece in part.pieces]
            deltas.append({"type": "signature_delta", "signature": part.signature})
        else:
            start = {"type": "text", "text": ""}
            deltas = [{"type": "text_delta", "text": piece} for piece in part.pieces]
        frames += block_events(index, start, *deltas)
    stop, usage = {"stop_reason": say.stop}, {"output_tokens": say.usage["output_tokens"]}
    return frames, [event("message_delta", delta=stop, usage=usage), event("message_stop")]


def error(fields):
    return event("error", error=fields)


def _call(call):
    call_id = call.id or f"toolu_{uuid.uuid4().hex}"
    return {"type": "tool_use", "id": call_id, "name": call.name, "input": {}}


def _message(**fields):
    return {"id": "msg_up", "type": "message", "role": "assistant", "model": "up", **fields}
