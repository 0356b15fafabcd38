"""A scripted answer in Gemini's generateContent. It has no count of cache writes."""

import json

from tests.support.provider import Call, Thought, frame

_FINISH = {"end_turn": "STOP", "tool_use": "STOP", "max_tokens": "MAX_TOKENS", "refusal": "SAFETY"}


def chunk(*parts, finish=None, **more):
    return frame(_answer(parts, finish, **more))


def whole(say):
    parts = _parts(say, lambda part: [part.text])
    return _answer(parts, _FINISH[say.stop], usageMetadata=_usage(say.usage))


def stream(say):
    early = _usage(say.usage | {"output_tokens": 0})
    frames = [chunk(part, usageMetadata=early) for part in _parts(say, lambda part: part.pieces)]
    last = chunk({"text": ""}, finish=_FINISH[say.stop], usageMetadata=_usage(say.usage))
    return frames, [last]


def error(fields):
    return frame({"error": fields})


def _parts(say, pieces_of):
    """A thought's signature rides on the first call after it, as Gemini's does, else on text."""
    parts, signature = [], {}
    for index, part in enumerate(say.parts):
        if isinstance(part, Call):
            call = {"name": part.name, "args": _args(part)} | ({"id": part.id} if part.id else {})
            parts.append({"functionCall": call} | signature)
            signature = {}
        elif isinstance(part, Thought):
            parts += [{"text": piece, "thought": True} for piece in pieces_of(part)]
            signature = {"thoughtSignature": part.signature} if part.signature else {}
        else:
            texts = [{"text": piece} for piece in pieces_of(part)]
            if texts and not any(isinstance(later, Call) for later in say.parts[index:]):
                texts[0] |= signature
                signature = {}
            parts += texts
    return parts


def _args(call):
    try:
        return json.loads(call.arguments or "{}")
    except ValueError:
        return call.arguments


def _answer(parts, finish, **more):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "index": 0}
    return {"candidates": [candidate | ({"finishReason": finish} if finish else {})], **more}


def _usage(usage):
    read = usage["cache_read_input_tokens"]
    return {
        "promptTokenCount": usage["input_tokens"] + read + usage["cache_creation_input_tokens"],
        "cachedContentTokenCount": read,
        "candidatesTokenCount": usage["output_tokens"],
    }
