"""Listens until it is told to stop."""

import asyncio
import signal
from collections.abc import Callable

from aiohttp import web

from plugboard.core.errors import ConfigError
from plugboard.server.app import build_app
from plugboard.server.gateway import Gateway, open_gateway
from plugboard.server.logs import log_event
from plugboard.server.process import Process, open_process
from plugboard.server.routes import open_endpoints
from plugboard.settings import Settings

_IDLE_SECONDS = 75  # longer than nginx keeps an upstream connection; also the wait for headers
_LOG_SECONDS = 0.25


async def serve(settings: Settings, announce: Callable[[Gateway, str], None]) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with (
        open_process(settings) as process,
        open_endpoints(settings, process),
        open_gateway(settings, process) as gateway,
    ):
        runner = web.AppRunner(
            build_app(lambda: gateway),
            access_log=None,
            handler_cancellation=True,
            keepalive_timeout=_IDLE_SECONDS,
            shutdown_timeout=settings.server.drain_timeout,
        )
        await runner.setup()
        ticker = asyncio.create_task(_log_long_requests(process, gateway))
        try:
            url = await _listen(runner, settings.server.host, settings.server.port)
            log_event("info", "listening", url=url)
            announce(gateway, url)
            await stop.wait()
        finally:
            await runner.cleanup()
            ticker.cancel()


async def _listen(runner: web.AppRunner, host: str, port: int) -> str:
    try:
        await web.TCPSite(runner, host, port, backlog=2048).start()
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}") from None
    return f"http://{f'[{host}]' if ':' in host else host}:{runner.addresses[0][1]}"


async def _log_long_requests(process: Process, gateway: Gateway) -> None:
    while True:
        await asyncio.sleep(_LOG_SECONDS)
        for exchange in process.live.values():
            if exchange.logged_spans < len(exchange.spans) - 1:
                gateway.log.catch_up(exchange)
