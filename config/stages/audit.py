"""Posts a record of each request to a webhook. It holds no content, and no request waits for it.

[[stages]]
use = "./stages/audit.py"
before = "auth"  # so that refusals are recorded too
options = { url = "${AUDIT_URL}" }
"""

import asyncio
from collections.abc import AsyncIterator

from aiohttp import ClientError, ClientSession, ClientTimeout, web

from plugboard import Exchange, Handler, Json, Options, Stage, exchange_of, log_event

MOST_PENDING = 1000


class AuditOptions(Options):
    url: str
    timeout: float = 5


async def stage(options: AuditOptions) -> AsyncIterator[Stage]:
    pending: set[asyncio.Task[None]] = set()

    async def post(record: Json) -> None:
        try:
            async with http.post(options.url, json=record, raise_for_status=True):
                pass
        except (ClientError, TimeoutError) as error:
            log_event("error", "audit record lost", cause=type(error).__name__, **record)

    def report(exchange: Exchange) -> None:
        record = {
            "request_id": exchange.id,
            "app": exchange.app.name if hasattr(exchange, "app") else None,
            "path": exchange.path,
            "model": exchange.asked_model,
            "status": exchange.status,
            "error": exchange.error and exchange.error.type,
            "usage": exchange.usage and exchange.usage.counts(),
        }
        if len(pending) >= MOST_PENDING:
            log_event("error", "audit record lost", cause="backlog", **record)
        else:
            pending.add(task := asyncio.create_task(post(record)))
            task.add_done_callback(pending.discard)

    async def audit(request: web.Request, handler: Handler) -> web.StreamResponse:
        exchange_of(request).on_end(report)
        return await handler(request)

    async with ClientSession(timeout=ClientTimeout(options.timeout)) as http:
        yield audit
        await asyncio.gather(*pending)
