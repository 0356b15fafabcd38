"""Probes. They need no key."""

from aiohttp import web

from plugboard.server.context import json_response
from plugboard.server.endpoint import Endpoint


async def health(request: web.Request) -> web.Response:
    return json_response({"status": "ok"})


ENDPOINTS = [Endpoint("GET", "/healthz", health, scope=None)]
