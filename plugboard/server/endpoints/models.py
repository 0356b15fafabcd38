"""The model list, in Anthropic's shape or OpenAI's."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from aiohttp import web

from plugboard.core.errors import invalid, quoted
from plugboard.core.json import Json
from plugboard.core.model import Model, Route
from plugboard.server.context import exchange_of, json_response
from plugboard.server.endpoint import Endpoint, gateway_of, speaks_anthropic

_SUPPORTED = ("/v1/messages", "/v1/chat/completions", "/v1/responses")
_DEFAULT_LIMIT, _MAX_LIMIT = 20, 1000


async def list_models(request: web.Request) -> web.Response:
    routes: dict[str, Route] = {}
    for name, route in gateway_of(request).router.served(exchange_of(request).app):
        routes[name] = route
        if len(routes) % 200 == 0:  # a first listing builds every model's profile
            await asyncio.sleep(0)
    if not speaks_anthropic(request):
        return json_response({"object": "list", "data": [_openai(*e) for e in routes.items()]})
    page, has_more = _page(list(routes), request)
    ends = {"first_id": page[0] if page else None, "last_id": page[-1] if page else None}
    data = [_anthropic(name, routes[name]) for name in page]
    return json_response({"data": data, "has_more": has_more} | ends)


async def get_model(request: web.Request) -> web.Response:
    name = request.match_info["id"]
    route = gateway_of(request).router.resolve(name, exchange_of(request).app)
    return json_response((_anthropic if speaks_anthropic(request) else _openai)(name, route))


def _page(names: list[str], request: web.Request) -> tuple[list[str], bool]:
    query = request.query
    text = query.get("limit", str(_DEFAULT_LIMIT))
    limit = int(text) if text.isascii() and text.isdigit() and len(text) < 9 else 0
    if not 1 <= limit <= _MAX_LIMIT:
        raise invalid("limit", f"must be a whole number from 1 to {_MAX_LIMIT}")
    cursors = [name for name in ("after_id", "before_id") if name in query]
    if len(cursors) == 2:
        raise invalid("before_id", "cannot be given together with after_id")
    if cursors and query[cursors[0]] not in names:
        raise invalid(cursors[0], f"{quoted(query[cursors[0]])} is not in the list")
    if "before_id" in query:
        end = names.index(query["before_id"])
        return names[max(end - limit, 0) : end], end > limit
    start = names.index(query["after_id"]) + 1 if cursors else 0
    return names[start : start + limit], start + limit < len(names)


def _anthropic(name: str, route: Route) -> Json:
    model = route.targets[0].model
    return {
        "type": "model",
        "id": name,
        "display_name": model.display_name if name == model.id else name,
        "created_at": _released(model).isoformat().replace("+00:00", "Z"),
        "lifecycle": "deprecated" if model.deprecated else "active",
        "capabilities": None,
        **_common(model),
    }


def _openai(name: str, route: Route) -> Json:
    model = route.targets[0].model
    created = int(_released(model).timestamp())
    fields = {"id": name, "object": "model", "created": created, "owned_by": model.provider}
    return fields | _common(model)


def _common(model: Model) -> Json:
    return {
        "max_input_tokens": model.context_tokens,
        "max_tokens": model.max_output_tokens,
        "variants": list(model.variants),
        "supported_endpoints": _SUPPORTED,
    }


def _released(model: Model) -> datetime:
    with suppress(ValueError):  # the catalog may give a month without a day
        return datetime.fromisoformat(f"{model.released}-01"[:10]).replace(tzinfo=UTC)
    return datetime.fromtimestamp(0, UTC)


ENDPOINTS = [
    Endpoint("GET", "/v1/models", list_models, front=None),
    Endpoint("GET", "/v1/models/{id:.+}", get_model, front=None),
]
