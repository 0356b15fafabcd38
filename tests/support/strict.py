"""A model that answers 400 to whatever its vendor is known to refuse.

It asks for a tool twice, with thinking, and then answers. The vendor is the last segment of the
base URL, and every signature names the model that issued it.
"""

import base64
import re
from itertools import pairwise

from tests.support.provider import Call, Raw, Say, Thought, dialect_for

STAND_IN = "skip_thought_signature_validator"
THOUGHT = "I should look it up."


class RefusedError(Exception):
    pass


def need(condition, problem):
    if not condition:
        raise RefusedError(problem)


def signature(model):
    return base64.b64encode(f"signed by {model}".encode()).decode()


def strict_model(received):
    """A reply for `Provider.default`."""
    if not received.raw:
        return Raw({"error": "there is no list of models"}, 404)
    wire = dialect_for(received.path).__name__.rpartition(".")[2]
    vendor, body = received.path.split("/")[2], received.body
    model = body.get("model") or re.search(r"/models/([^:]+)", received.path)[1]
    try:
        names, results, thinks = _CHECKS[wire](vendor, model, body, received.headers)
    except RefusedError as refusal:
        return Raw({"error": {"type": "invalid_request_error", "message": str(refusal)}}, 400)
    thought = [Thought(THOUGHT, signature(model))] if thinks else []
    if results >= 3:
        return Say(*thought, "Done.")
    cities = ["Oslo", "Rome"] if results == 0 else ["Lima"]
    return Say(*thought, "Looking.", *(Call(names[0], {"city": city}) for city in cities))


def _keywords(schema):
    """Every subschema."""
    if isinstance(schema, dict):
        yield schema
        for holder in ("properties", "$defs"):
            for inner in schema.get(holder, {}).values():
                yield from _keywords(inner)
        for inner in (schema.get("items"), *schema.get("anyOf", ())):
            yield from _keywords(inner)


def _check_tool(name, schema):
    need(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), "bad tool name")
    need(schema.get("type") == "object", "a tool's schema must be an object")


def _anthropic(vendor, model, body, headers):
    turns, mode = body["messages"], body.get("thinking", {}).get("type")
    blocks = [block for turn in turns for block in turn["content"]]
    need(all(turn["content"] for turn in turns), "empty turn")
    need(all(block.get("text", "x").strip() for block in blocks), "empty text")
    need("tool_choice" not in body or body.get("tools"), "tool_choice without tools")
    need(str(body).count("cache_control") <= 4, "too many breakpoints")
    for tool in body.get("tools", ()):
        _check_tool(tool["name"][:64], tool["input_schema"])
    for turn, after in pairwise(turns):
        calls = [block["id"] for block in turn["content"] if block["type"] == "tool_use"]
        answers = [block.get("tool_use_id") for block in after["content"][: len(calls)]]
        need(sorted(calls) == sorted(map(str, answers)), "results must follow their calls")
        need(all(re.fullmatch(r"[A-Za-z0-9_-]+", id) for id in calls), "bad tool id")
    for block in blocks:
        if block["type"] == "thinking":
            issued = (THOUGHT, signature(model))
            need((block["thinking"], block["signature"]) == issued, "invalid signature")
    if vendor == "boardwalk":
        _boardwalk(body, headers)
    else:
        _claude(model, body, mode)
    results = sum(block["type"] == "tool_result" for block in blocks)
    thinks = mode in ("enabled", "adaptive") or vendor == "boardwalk" or "opus-5" in model
    return [tool["name"] for tool in body["tools"]], results, thinks


def _claude(model, body, mode):
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    sampling = body.keys() & {"temperature", "top_p", "top_k"}
    need(not {"temperature", "top_p"} <= sampling, "temperature or top_p, not both")
    if "haiku-4" in model:
        need(mode != "adaptive" and "effort" not in body.get("output_config", {}), "not adaptive")
    if "opus-5" in model:
        need(not (sampling or forced or mode in ("enabled", "disabled")), "not on this model")
    if mode in ("enabled", "adaptive"):
        need(sampling <= {"top_p"} and body.get("top_p", 1) >= 0.95, "sampling while thinking")
    if mode == "enabled":
        need(1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"], "bad budget")
        need(not forced, "forced tool while thinking")
        first = next((turn for turn in body["messages"] if turn["role"] == "assistant"), None)
        need(not first or first["content"][0]["type"] == "thinking", "expected thinking first")


def _boardwalk(body, headers):
    fields = "model messages max_tokens system stream temperature top_p top_k tools tool_choice"
    need(body.keys() <= {*fields.split(), "thinking"}, "unsupported field")
    need("anthropic-beta" not in headers, "beta headers are rejected")
    need(body.get("thinking", {"type": "disabled"}) == {"type": "disabled"}, "thinking control")
    need(body.get("tool_choice", {}).keys() <= {"type", "name"}, "unsupported tool control")
    need(all(t.keys() <= {"name", "description", "input_schema"} for t in body["tools"]), "strict")
    need("cache_control" not in str(body) and body.get("top_p", 1) > 0, "invalid parameter")


_CHAT_FIELDS = {"model", "messages", "stream", "tools", "tool_choice", "parallel_tool_calls"}
_CHAT_FIELDS |= {"temperature", "top_p", "reasoning_effort"}
_VENDOR_FIELDS = {
    "openai": "stream_options max_completion_tokens prompt_cache_key",
    "deepseek": "stream_options max_tokens thinking",
    "moonshotai": "stream_options max_tokens thinking",
    "zai": "stream_options max_tokens thinking tool_stream",
    "alibaba": "stream_options max_completion_tokens enable_thinking thinking_budget top_k",
    "groq": "stream_options max_completion_tokens reasoning_format",
    "mistral": "max_tokens",
}


def _chat(vendor, model, body, headers):
    own = _VENDOR_FIELDS.get(vendor, "stream_options max_tokens").split()
    need(not (unknown := body.keys() - _CHAT_FIELDS - {*own}), f"unknown fields {unknown}")
    need("cache_control" not in str(body), "unknown field cache_control")
    turns, tools = body["messages"], [tool["function"] for tool in body["tools"]]
    for tool in tools:
        _check_tool(tool["name"], tool["parameters"])
    wants_reasoning = re.match("deepseek|kimi|glm|qwen", model) and vendor != "groq"
    waiting = []
    for before, turn in pairwise([{}, *turns]):
        if turn["role"] == "tool":
            need(turn["tool_call_id"] in waiting and type(turn["content"]) is str, "stray result")
            waiting.remove(turn["tool_call_id"])
            continue
        need(not waiting, "a call has no result")
        waiting = [call["id"] for call in turn.get("tool_calls", ())]
        id_shape = r"[A-Za-z0-9]{9}" if vendor == "mistral" else r".{1,40}"
        need(all(re.fullmatch(id_shape, id) for id in waiting), "bad call id")
        if turn["role"] == "assistant":
            need(("reasoning_content" in turn) == bool(wants_reasoning), "reasoning_content")
        elif vendor == "mistral":
            need(before.get("role") != "tool", "a user turn cannot follow a tool turn")
    forced = body.get("tool_choice", "auto") != "auto"
    if vendor == "deepseek":
        need(not forced or body.get("thinking") == {"type": "disabled"}, "forced while thinking")
    if vendor == "mistral":
        need(body.get("tool_choice") != "required", "the word is any")
    if vendor == "moonshotai":
        _moonshot(tools)
    return [tool["name"] for tool in tools], sum(turn["role"] == "tool" for turn in turns), True


def _moonshot(tools):
    for tool in tools:
        need("strict" not in tool, "no strict")
        for part in _keywords(tool["parameters"]):
            need("$ref" not in part or len(part) == 1, "$ref with siblings")
            need("enum" not in part or "type" in part, "enum without a type")
            need("prefixItems" not in part and type(part.get("items")) is not list, "tuple")


def _responses(vendor, model, body, headers):
    items, tools = body["input"], body["tools"]
    need(body["store"] is False and not body.keys() & {"top_k", "stop", "seed"}, "unknown field")
    need(body.get("max_output_tokens", 16) >= 16, "max_output_tokens is below the minimum")
    if model.startswith("gpt-4"):
        need(not body.keys() & {"include", "reasoning"}, "this model does not reason")
    elif model.startswith("gpt-") and body.get("reasoning", {}).get("effort") != "none":
        need(not body.keys() & {"temperature", "top_p"}, "sampling while reasoning")
    namespace = None
    if vendor == "chatgpt":
        refused = {"max_output_tokens", "temperature", "top_p", "metadata", "user", "truncation"}
        need(body.get("stream") and not body.keys() & refused, "unsupported parameter")
        need(all(item.get("role") != "system" for item in items), "no system items")
        need(tools[0]["type"] == "namespace", "tools need a namespace")
        namespace, tools = tools[0]["name"], tools[0]["tools"]
    for tool in tools:
        _check_tool(tool["name"], tool["parameters"])
        need("strict" in tool, "strict would default to true")
    for item, after in pairwise([*items, {}]):
        need("id" not in item, "item not found: nothing is stored")
        if item["type"] == "reasoning":
            need(item["encrypted_content"] == signature(model), "invalid_encrypted_content")
            led_to = after.get("type") == "function_call" or after.get("role") == "assistant"
            need(led_to, "reasoning was provided without its required following item")
        if item["type"] == "function_call":
            need(item.get("namespace") == namespace, "missing namespace")
    calls, results = (
        [item["call_id"] for item in items if item["type"] == kind]
        for kind in ("function_call", "function_call_output")
    )
    need(sorted(set(calls)) == sorted(results), "calls and outputs do not pair up")
    return [tool["name"] for tool in tools], len(results), "include" in body


def _gemini(vendor, model, body, headers):
    turns, tools = body["contents"], body["tools"][0]["functionDeclarations"]
    thinking = body["generationConfig"].get("thinkingConfig", {})
    is_old = model.startswith("gemini-2")
    need(("thinkingLevel" if is_old else "thinkingBudget") not in thinking, "wrong control")
    for tool in tools:
        need(re.fullmatch(r"[A-Za-z_][\w.:-]{0,63}", tool["name"]), "bad tool name")
        for part in _keywords(tool["parametersJsonSchema"]):
            need({*part.get("required", ())} <= part.get("properties", {}).keys(), "undeclared")
            need(type(part.get("exclusiveMinimum")) is not bool, "boolean bound")
            need(type(part.get("items")) is not list, "list-valued items")
            need(not part.keys() & {"$id", "patternProperties"}, "unknown keyword")
    results = 0
    for turn, after in pairwise([*turns, {"parts": []}]):
        need(turn["parts"] and turn["role"] in ("user", "model"), "bad turn")
        for part in turn["parts"]:
            need(part.get("thoughtSignature") in (None, STAND_IN, signature(model)), "corrupted")
        if calls := [part for part in turn["parts"] if "functionCall" in part]:
            need(is_old or "thoughtSignature" in calls[0], "missing thought_signature")
            answered = [part.get("functionResponse", {}).get("name") for part in after["parts"]]
            need(answered == [call["functionCall"]["name"] for call in calls], "results must match")
            results += len(calls)
    return [tool["name"] for tool in tools], results, True


_CHECKS = {"anthropic": _anthropic, "chat": _chat, "responses": _responses, "gemini": _gemini}
