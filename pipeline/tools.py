"""Decides which of the caller's tools the model is offered, and how many calls come back."""

from collections.abc import Iterator

from aiohttp import web

from plugboard import BlockStart, Event, Finish, Handler, Json, exchange_of, json, walk


async def stage(request: web.Request, handler: Handler) -> web.StreamResponse:
    exchange = exchange_of(request)
    tools, choice = exchange.request.get("tools"), exchange.request.get("tool_choice")
    if tools is not None or choice:
        offered = _offered(exchange.request, defers=exchange.target.model.profile.claude)
        exchange.update(tools=offered or None, tool_choice=choice if offered else None)
        exchange.note(offered=len(offered))
    if choice and choice.get("disable_parallel_tool_use"):
        exchange.headers["x-plugboard-parallel-tools"] = "limited"
        exchange.add_filter(_FirstCallOnly())
        exchange.note(parallel="limited")
    return await handler(request)


def _offered(request: Json, *, defers: bool) -> list[Json]:
    """`defers` says that the model loads a deferred tool by itself once it is referenced."""
    tools: list[Json] = request.get("tools", [])
    choice = request.get("tool_choice", {})
    if choice.get("type") == "none":
        return []
    if choice.get("type") == "tool":
        return [json.without(t, "defer_loading") for t in tools if t["name"] == choice["name"]]
    if defers or not any(tool.get("defer_loading") for tool in tools):
        return tools
    fields = {"tool_reference": "tool_name", "tool_use": "name"}
    known = {b[fields[b["type"]]] for b in walk(request["messages"]) if b["type"] in fields}
    loaded = (tool for tool in tools if not tool.get("defer_loading") or tool["name"] in known)
    return [json.without(tool, "defer_loading") for tool in loaded]


class _FirstCallOnly:
    def __init__(self) -> None:
        self._called = self._skipping = False

    def __call__(self, event: Event) -> Iterator[Event]:
        if isinstance(event, BlockStart):
            self._skipping = self._called and event.kind == "tool_use"
            self._called |= event.kind == "tool_use"
        if not self._skipping or isinstance(event, Finish):
            yield event
