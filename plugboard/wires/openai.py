"""What Chat Completions and Responses spell alike."""

from collections.abc import Callable

from plugboard.core.json import Json
from plugboard.wires.wire import Job


def function(job: Job, tool: Json) -> Json:
    fields: Json = {"name": job.tools.name(tool["name"]), "parameters": job.tools.schema(tool)}
    if "description" in tool:
        fields["description"] = tool["description"]
    if tool.get("strict") and job.profile.strict_tools:
        fields["strict"] = True
    return fields


def tool_choice(job: Job, naming: Callable[[str], Json]) -> Json:
    """`naming` gives the wire's way to name a function."""
    choice, profile = job.request.get("tool_choice", {}), job.profile
    fields: Json = {}
    if choice.get("type") == "tool" and profile.named_tool_choice:
        fields["tool_choice"] = {"type": "function", **naming(job.tools.name(choice["name"]))}
    elif choice.get("type") in ("any", "tool"):
        fields["tool_choice"] = profile.any_tool_word
    if choice.get("disable_parallel_tool_use"):
        fields["parallel_tool_calls"] = False
    return fields


def json_schema(schema: Json) -> Json:
    return {"name": "response", "strict": True, "schema": schema}
