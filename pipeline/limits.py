"""Holds the limits stage's place in the chain."""

from aiohttp import web

from plugboard import Handler


async def stage(request: web.Request, handler: Handler) -> web.StreamResponse:
    return await handler(request)
