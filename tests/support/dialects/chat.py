"""A scripted answer in Chat Completions."""

from tests.support.provider import Call, Text, Thought, frame, halves

_FINISH = {
    "end_turn": "stop",
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "refusal": "content_filter",
}


def chunk(delta, finish=None, **more):
    return frame({"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more})


def whole(say):
    def joined(kind):
        return "".join(part.text for part in say.parts if type(part) is kind) or None

    calls = [_call(c, n, c.arguments) for n, c in enumerate(say.parts) if isinstance(c, Call)]
    message = {"role": "assistant", "content": joined(Text), "reasoning_content": joined(Thought)}
    choice = {
        "message": message | {"tool_calls": calls or None},
        "finish_reason": _FINISH[say.stop],
    }
    return {"choices": [choice], "usage": _usage(say.usage)}


def stream(say):
    frames, index = [chunk({"role": "assistant", "content": ""})], 0
    for part in say.parts:
        if isinstance(part, Call):
            pieces = [{"function": {"arguments": piece}} for piece in halves(part.arguments)]
            deltas = [_call(part, index, ""), *pieces]
            frames += [chunk({"tool_calls": [delta | {"index": index}]}) for delta in deltas]
            index += 1
        else:
            name = "reasoning_content" if isinstance(part, Thought) else "content"
            frames += [chunk({name: piece}) for piece in part.pieces]
    usage = frame({"choices": [], "usage": _usage(say.usage)})
    return frames, [chunk({}, _FINISH[say.stop]), usage, "data: [DONE]\n\n"]


def error(fields):
    return frame({"error": fields})


def _call(call, index, arguments):
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id or f"call_{index}", "type": "function", "function": function}


def _usage(usage):
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    return {
        "prompt_tokens": usage["input_tokens"] + read + written,
        "completion_tokens": usage["output_tokens"],
        "prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
