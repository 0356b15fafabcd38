"""Finds the app that a key belongs to. Without any keys, the one local user is `default`."""

import hashlib
import hmac

from aiohttp import web

from plugboard import ApiError, App, ConfigError, Gateway, Handler, Stage, exchange_of

_APP_SCOPES = frozenset({"inference", "files"})
_ALL_SCOPES = _APP_SCOPES | {"admin"}


def stage(gateway: Gateway) -> Stage:
    settings = gateway.settings
    keys = {_digest(app.key): app for app in settings.apps.values() if app.key}
    default = settings.app("default")
    if not keys and not settings.server.is_loopback:
        raise ConfigError(
            f"listening on {settings.server.host} needs keys: set `key` under [apps.NAME]"
        )

    async def auth(request: web.Request, handler: Handler) -> web.StreamResponse:
        exchange = exchange_of(request)
        exchange.keyless = not keys
        if request.method == "OPTIONS":  # a browser's preflight carries no key
            exchange.app = default
            return await handler(request)
        exchange.app = app = _find_app(request, keys) if keys else default
        exchange.scopes = _ALL_SCOPES if app.admin or not keys else _APP_SCOPES
        exchange.note(app=app.name, keyless=not keys)
        if exchange.scope not in exchange.scopes:
            raise ApiError(403, f"this key lacks the {exchange.scope} scope")
        return await handler(request)

    return auth


def _find_app(request: web.Request, keys: dict[bytes, App]) -> App:
    scheme, _, token = request.headers.get("authorization", "").partition(" ")
    given = [token.strip() if scheme.lower() == "bearer" else "", request.headers.get("x-api-key")]
    digests = [_digest(key) for key in given if key]
    if not digests:
        raise ApiError(401, "no key was sent; use x-api-key or Authorization: Bearer", retry=False)
    apps = [app for d in digests for known, app in keys.items() if hmac.compare_digest(d, known)]
    if not apps:
        raise ApiError(401, "the key is not valid", code="invalid_api_key", retry=False)
    if apps[0] is not apps[-1]:
        conflict = "conflicting keys: Authorization and x-api-key belong to different apps"
        raise ApiError(401, conflict, retry=False)
    return apps[0]


def _digest(key: str) -> bytes:
    return hashlib.sha256(key.encode(errors="replace")).digest()
