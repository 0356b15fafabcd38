"""Decides which of the caller's tools the model is offered, and how many calls come back."""

from collections.abc import Iterator

from aiohttp import web

from plugboard import (
    BlockStart,
    Event,
    Exchange,
    Finish,
    Handler,
    Json,
    Options,
    Stage,
    exchange_of,
    json,
)


class ToolsOptions(Options):
    eager_input: bool = False  # stream every call's input in pieces, as if its tool asked


def stage(options: ToolsOptions) -> Stage:
    async def tools(request: web.Request, handler: Handler) -> web.StreamResponse:
        _offer(exchange_of(request), options)
        return await handler(request)

    return tools


def _offer(exchange: Exchange, options: ToolsOptions) -> None:
    tools, choice = exchange.request.get("tools"), exchange.request.get("tool_choice")
    if tools is not None or choice:
        offered = _offered(exchange)
        if options.eager_input:
            offered = [{"eager_input_streaming": True} | tool for tool in offered]
        exchange.update(tools=offered or None, tool_choice=choice if offered else None)
        exchange.note(offered=len(offered))
    if choice and choice.get("disable_parallel_tool_use"):
        exchange.headers["x-plugboard-parallel-tools"] = "limited"
        exchange.add_filter(_FirstCallOnly())
        exchange.note(parallel="limited")


def _offered(exchange: Exchange) -> list[Json]:
    request = exchange.request
    tools: list[Json] = request.get("tools", [])
    choice = request.get("tool_choice", {})
    if choice.get("type") == "none":
        return []
    if choice.get("type") == "tool":
        names = {choice["name"], *exchange.app_tools}
        return [json.without(tool, "defer_loading") for tool in tools if tool["name"] in names]
    defers = exchange.target.model.profile.claude  # it loads a referenced tool by itself
    if defers or not any(tool.get("defer_loading") for tool in tools):
        return tools
    fields = {"tool_reference": "tool_name", "tool_use": "name"}
    known = {b[fields[b["type"]]] for b in exchange.blocks if b["type"] in fields}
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
