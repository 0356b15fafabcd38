"""For each OpenAI front, one valid body with every field that it reads."""

from tests.fronts.callers import PDF_URL, PICTURE_URL

_SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}
_FUNCTION = {"name": "f", "description": "d", "parameters": _SCHEMA, "strict": True}
_NAMED_SCHEMA = {"name": "n", "description": "d", "schema": _SCHEMA}
_GRAMMAR = {"syntax": "regex", "definition": ".*"}
_THOUGHT = "pbr1.t.0.SG0u.sig"
_COMMON = {
    "model": "chat/m",
    "stream": False,
    "temperature": 0.5,
    "top_p": 0.5,
    "top_k": 5,
    "seed": 1,
    "presence_penalty": 0.5,
    "frequency_penalty": 0.5,
    "parallel_tool_calls": False,
    "prompt_cache_key": "k",
    "service_tier": "auto",
    "n": 1,
}

CHAT = _COMMON | {
    "messages": [
        {"role": "developer", "content": [{"type": "text", "text": "s"}]},
        {
            "role": "user",
            "name": "ann",
            "content": [
                {"type": "image_url", "image_url": {"url": PICTURE_URL, "detail": "low"}},
                {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}},
            ],
        },
        {
            "role": "assistant",
            "content": [{"type": "refusal", "refusal": "no"}],
            "refusal": "no",
            "reasoning_details": [{"data": _THOUGHT}],
            "tool_calls": [
                {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}},
                {"id": "b", "type": "custom", "custom": {"name": "c", "input": "i"}},
            ],
        },
        {"role": "tool", "tool_call_id": "a", "content": "r"},
        {"role": "tool", "tool_call_id": "b", "content": [{"type": "text", "text": "r"}]},
    ],
    "tools": [
        {"type": "function", "function": _FUNCTION},
        {
            "type": "custom",
            "custom": {"name": "c", "format": {"type": "grammar", "grammar": _GRAMMAR}},
        },
    ],
    "tool_choice": {
        "type": "allowed_tools",
        "allowed_tools": {
            "mode": "auto",
            "tools": [{"type": "function", "function": {"name": "f"}}],
        },
    },
    "response_format": {"type": "json_schema", "json_schema": _NAMED_SCHEMA},
    "max_tokens": 50,
    "max_completion_tokens": 50,
    "stop": ["END"],
    "reasoning_effort": "low",
    "stream_options": {"include_usage": True},
}

_CUSTOM = {"type": "custom", "name": "c", "format": {"type": "grammar"} | _GRAMMAR}
RESPONSES = _COMMON | {
    "instructions": "s",
    "input": [
        {"type": "additional_tools", "tools": [_CUSTOM]},
        {"type": "message", "role": "developer", "content": [{"type": "input_text", "text": "s"}]},
        {
            "role": "user",
            "content": [
                {"type": "input_image", "image_url": PICTURE_URL, "detail": "low"},
                {"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL},
            ],
        },
        {"type": "reasoning", "encrypted_content": _THOUGHT},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "no"}]},
        {"type": "function_call", "call_id": "a", "name": "f", "namespace": "n", "arguments": "{}"},
        {"type": "custom_tool_call", "call_id": "b", "name": "c", "input": "i"},
        {"type": "tool_search_call", "call_id": "c", "arguments": {}},
        {"type": "function_call_output", "call_id": "a", "output": "r"},
        {
            "type": "custom_tool_call_output",
            "call_id": "b",
            "output": [{"type": "input_text", "text": "r"}],
        },
        {"type": "tool_search_output", "call_id": "c", "tools": [_CUSTOM]},
        {"type": "configuration_update", "reasoning": {"effort": "high"}},
        {
            "type": "agent_message",
            "content": [{"type": "encrypted_content", "encrypted_content": "m"}],
        },
    ],
    "tools": [
        {
            "type": "namespace",
            "name": "n",
            "description": "d",
            "tools": [{"type": "function"} | _FUNCTION],
        },
        {"type": "tool_search", "execution": "client", "description": "d", "parameters": _SCHEMA},
        {"type": "web_search"},
    ],
    "tool_choice": {
        "type": "allowed_tools",
        "mode": "auto",
        "tools": [{"type": "function", "name": "f", "namespace": "n"}],
    },
    "text": {"format": {"type": "json_schema"} | _NAMED_SCHEMA, "verbosity": "low"},
    "reasoning": {"effort": "low", "summary": "auto"},
    "max_output_tokens": 50,
    "include": ["reasoning.encrypted_content"],
    "metadata": {"a": "b"},
}
