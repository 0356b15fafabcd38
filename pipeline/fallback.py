"""Runs the rest of the chain for the route's first target."""

from aiohttp import web

from plugboard import Handler, exchange_of


async def stage(request: web.Request, handler: Handler) -> web.StreamResponse:
    exchange = exchange_of(request)
    with exchange.trying(exchange.route.targets[0]):
        return await handler(request)
