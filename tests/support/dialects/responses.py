"""A scripted answer in OpenAI Responses."""

from tests.support.provider import Call, Thought, frame, halves

_INCOMPLETE = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}


def event(kind, **fields):
    return frame({"type": f"response.{kind}", **fields}, f"response.{kind}")


def whole(say):
    output = [item(part, index) for index, part in enumerate(say.parts)]
    response = _response("completed", output=output, usage=_usage(say.usage))
    if say.stop in _INCOMPLETE:
        response |= {
            "status": "incomplete",
            "incomplete_details": {"reason": _INCOMPLETE[say.stop]},
        }
    return response


def stream(say):
    frames = [event("created", response=_response("in_progress", output=[]))]
    for index, part in enumerate(say.parts):
        done = item(part, index)
        if isinstance(part, Call):
            kind, pieces = "function_call_arguments", halves(part.arguments)
            empty, told = {"arguments": ""}, {"arguments": part.arguments}
        elif isinstance(part, Thought):
            kind, pieces = "reasoning_summary_text", part.pieces
            empty, told = {"summary": [], "encrypted_content": None}, {"text": part.text}
        else:
            kind, pieces = "output_text", part.pieces
            empty, told = {"content": []}, {"text": part.text}
        where = {"output_index": index, "item_id": done["id"]}
        frames += [
            event("output_item.added", output_index=index, item=done | empty),
            *(event(f"{kind}.delta", **where, delta=piece) for piece in pieces),
            event(f"{kind}.done", **where, **told),
            event("output_item.done", output_index=index, item=done),
        ]
    response = whole(say)
    return frames, [event(response["status"], response=response)]


def error(fields):
    return frame({"type": "error", "error": fields}, "error")


def item(part, index):
    if isinstance(part, Call):
        call = {"call_id": part.id or f"call_{index}", "name": part.name}
        return {"id": f"fc_{index}", "type": "function_call", **call, "arguments": part.arguments}
    if isinstance(part, Thought):
        summary = [{"type": "summary_text", "text": part.text}] if part.text else []
        state = {"summary": summary, "encrypted_content": part.signature}
        return {"id": f"rs_{index}", "type": "reasoning", **state}
    content = [{"type": "output_text", "text": part.text, "annotations": []}]
    return {"id": f"msg_{index}", "type": "message", "role": "assistant", "content": content}


def _response(status, **fields):
    return {"id": "resp_up", "object": "response", "status": status, "error": None, **fields}


def _usage(usage):
    read, written = usage["cache_read_input_tokens"], usage["cache_creation_input_tokens"]
    return {
        "input_tokens": usage["input_tokens"] + read + written,
        "output_tokens": usage["output_tokens"],
        "input_tokens_details": {"cached_tokens": read, "cache_write_tokens": written},
    }
