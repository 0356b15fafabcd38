"""The model list, in Anthropic's shape or OpenAI's."""

import asyncio
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar

from aiohttp import web

from plugboard.core.errors import invalid, quoted
from plugboard.core.json import Json
from plugboard.core.model import Model, Route
from plugboard.core.numbers import whole_number
from plugboard.server.context import exchange_of, json_response
from plugboard.server.endpoint import Endpoint, gateway_of, speaks_anthropic

_SUPPORTED = ("/v1/messages", "/v1/chat/completions", "/v1/responses")
_DEFAULT_LIMIT, _MAX_LIMIT = 20, 1000
_SLICE_SECONDS = 0.002

T = TypeVar("T")


async def list_models(request: web.Request) -> web.Response:
    router, app = gateway_of(request).router, exchange_of(request).app
    await router.update_lists()
    if not speaks_anthropic(request):
        data = await _in_slices(_openai(*entry) for entry in router.served(app))
        return json_response({"object": "list", "data": data})
    page, has_more = _page(await _in_slices(router.names(app)), request)
    data = await _in_slices(_anthropic(*entry) for entry in router.served(app, page))
    ends = {"first_id": page[0] if page else None, "last_id": page[-1] if page else None}
    return json_response({"data": data, "has_more": has_more} | ends)


async def get_model(request: web.Request) -> web.Response:
    router, name = gateway_of(request).router, request.match_info["id"]
    await router.update_lists()
    route = router.resolve(name, exchange_of(request).app)
    return json_response((_anthropic if speaks_anthropic(request) else _openai)(name, route))


async def _in_slices(items: Iterable[T]) -> list[T]:
    """A first listing builds every model's profile, so other requests get turns meanwhile."""
    done, since = [], time.perf_counter()
    for item in items:
        done.append(item)
        if time.perf_counter() - since > _SLICE_SECONDS:
            await asyncio.sleep(0)
            since = time.perf_counter()
    return done


def _page(names: list[str], request: web.Request) -> tuple[list[str], bool]:
    query = request.query
    limit = whole_number("limit", query.get("limit", str(_DEFAULT_LIMIT)), _MAX_LIMIT)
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
        **_common(route),
    }


def _openai(name: str, route: Route) -> Json:
    model = route.targets[0].model
    created = int(_released(model).timestamp())
    fields = {"id": name, "object": "model", "created": created, "owned_by": model.provider}
    return fields | _common(route)


def _common(route: Route) -> Json:
    model = route.targets[0].model
    return {
        "max_input_tokens": model.context_tokens,
        "max_tokens": model.max_output_tokens,
        "variants": list(model.variants),
        "supported_endpoints": _SUPPORTED,
        # Whether Claude Code's field of that name reaches every target.
        "safeguards": all(target.model.profile.claude for target in route.targets),
    }


def _released(model: Model) -> datetime:
    with suppress(ValueError):  # the catalog may give a month without a day
        return datetime.fromisoformat(f"{model.released}-01"[:10]).replace(tzinfo=UTC)
    return datetime.fromtimestamp(0, UTC)


ENDPOINTS = [
    Endpoint("GET", "/v1/models", list_models, front=None),
    Endpoint("GET", "/v1/models/{id:.+}", get_model, front=None),
]
