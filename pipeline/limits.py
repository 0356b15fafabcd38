"""Admits a request within its app's limits, holds what it may use, and charges what it did."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Literal

from aiohttp import web
from pydantic import PositiveInt

from plugboard import (
    ApiError,
    App,
    Estimate,
    Exchange,
    Gateway,
    Handler,
    Options,
    Route,
    Stage,
    Usage,
    estimate_tokens,
    exchange_of,
    quoted,
    settle,
)

_NOTHING = Estimate()
_CHARGED = web.RequestKey("plugboard.charged", int)
_MOST_OUTPUT = 10**7  # whatever `max_tokens` says


class LimitsOptions(Options):
    assumed_output_tokens: PositiveInt = 4096  # of a request without `max_tokens`
    when_redis_is_down: Literal["refuse", "allow"] = "refuse"


async def stage(options: LimitsOptions, gateway: Gateway) -> Stage:
    counters, or_unchecked = gateway.process.counters, options.when_redis_is_down == "allow"
    for app in gateway.settings.apps.values():
        if app.limits.model_fields_set:
            await counters.open(app)

    async def limits(request: web.Request, handler: Handler) -> web.StreamResponse:
        exchange = exchange_of(request)
        app = exchange.app
        if not app.limits.model_fields_set or exchange.counting:
            return await handler(request)
        has_budget, estimate = app.limits.has_budget, _NOTHING
        if has_budget:
            _keep_to_priced_models(exchange)
        if has_budget or app.limits.tokens_per_minute:
            estimate = _estimate(exchange, options.assumed_output_tokens, is_priced=has_budget)
        claim = await counters.admit(app, estimate, or_unchecked=or_unchecked)
        tokens, usd, refund = 0, 0.0, False
        # An earlier stage may run the chain twice, and each call is charged once.
        charged = request.get(_CHARGED, 0) if exchange.calls else 0
        try:
            return await handler(request)
        except Exception:
            refund = not exchange.calls[charged:]  # a later stage refused it
            raise
        finally:
            try:
                if estimate is not _NOTHING:
                    used, request[_CHARGED] = settle(exchange.calls[charged:]), len(exchange.calls)
                    tokens = used.usage.prompt_tokens + used.usage.output_tokens
                    usd = estimate.most_usd if used.cost is None else used.cost
            finally:
                await counters.settle(app, claim, tokens, usd, refund=refund)

    return limits


def _estimate(exchange: Exchange, assumed: int, *, is_priced: bool) -> Estimate:
    """For the dearest target, since any of them may be the one that answers."""
    prompt, asked = estimate_tokens(exchange.request), exchange.request.get("max_tokens")
    estimate = Estimate(prompt, prompt)
    for target in exchange.route.targets:
        model = target.model
        output = min(asked or assumed, model.max_output_tokens or _MOST_OUTPUT)
        estimate.most_tokens = max(estimate.most_tokens, prompt + output)
        if is_priced and model.price:
            usd = model.price.cost(Usage(prompt, output))
            estimate.least_usd = max(estimate.least_usd, usd)
            if not asked and model.max_output_tokens:
                usd = model.price.cost(Usage(prompt, model.max_output_tokens))
            estimate.most_usd = max(estimate.most_usd, usd)
    return estimate


def _keep_to_priced_models(exchange: Exchange) -> None:
    """Also when a later stage picks another model."""
    assert exchange.router
    route, exchange.router = exchange.route, partial(_resolve_priced, exchange.router)
    exchange.route = _priced(route)
    if exchange.route is not route:
        exchange.target = exchange.route.targets[0]
        exchange.note(unpriced=[target.id for target in route.targets if not target.model.price])


def _resolve_priced(resolve: Callable[[str, App], Route], name: str, app: App) -> Route:
    return _priced(resolve(name, app))


def _priced(route: Route) -> Route:
    priced = [target for target in route.targets if target.model.price]
    if len(priced) == len(route.targets):
        return route
    if priced:
        return replace(route, targets=tuple(priced))
    problem = (
        f"model: {quoted(route.targets[0].model.id)} has no price, and this app has a budget; "
        "the operator can set `price` in the model's table"
    )
    raise ApiError(403, problem, param="model", retry=False, reason="the model has no price")
