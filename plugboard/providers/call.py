"""The HTTP call to a provider, as batches of events."""

import asyncio
import email.utils
import time
from collections.abc import AsyncGenerator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version

import aiohttp

from plugboard.core import json
from plugboard.core.errors import ApiError, Fault
from plugboard.core.events import Event
from plugboard.core.exchange import Exchange, ProviderCall
from plugboard.core.json import Json
from plugboard.providers.provider import Provider
from plugboard.providers.watchdog import Watchdog
from plugboard.wires import wire_named
from plugboard.wires.assembler import Assembler
from plugboard.wires.errors import classify
from plugboard.wires.reader import AnswerReader
from plugboard.wires.wire import Job

USER_AGENT = f"plugboard/{version('plugboard-proxy')}"
_MAX_ERROR_BYTES = 256 * 1024
_CONNECT_SECONDS = 10
_TRAILER_SECONDS = 2


def open_session() -> aiohttp.ClientSession:
    """Without aiohttp's caps on connections and total time, or its cookie jar for all callers."""
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        timeout=aiohttp.ClientTimeout(total=None, connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"user-agent": USER_AGENT},
    )


@dataclass(slots=True)
class UpstreamRequest:
    url: str
    headers: dict[str, str]
    body: Json


def prepare(provider: Provider, job: Job, key: str | None) -> UpstreamRequest:
    """Headers are built from nothing, so none of the caller's can reach the provider."""
    wire, preset = wire_named(job.model.wire), provider.preset
    outbound = wire.build(job)
    headers = {"content-type": "application/json", **outbound.headers, **preset.headers}
    if preset.conversation_header:
        headers[preset.conversation_header] = job.exchange.conversation
    if key:
        name = preset.key_header or wire.key_header
        headers[name] = f"Bearer {key}" if name == "authorization" else key
    headers |= {name.lower(): value for name, value in provider.settings.headers.items()}
    base, mark, query = job.model.base_url.partition("?")
    joint = "&" if mark and "?" in outbound.path else mark
    return UpstreamRequest(base.rstrip("/") + outbound.path + joint + query, headers, outbound.body)


async def ask(
    http: aiohttp.ClientSession, provider: Provider, exchange: Exchange, request: Json
) -> AsyncGenerator[list[Event], None]:
    """Closing or cancelling the generator closes the connection, which stops the provider."""
    job, record = Job(exchange, request), ProviderCall(exchange.target, request)
    out = Assembler(record, job.tools, show_thinking=exchange.show_thinking)
    reader = AnswerReader(wire_named(job.model.wire).decoder(job, out))
    key = provider.keys[job.target.key] if provider.keys else None
    upstream = prepare(provider, job, key)
    exchange.calls.append(record)
    watchdog, response = Watchdog(exchange, record, provider.settings.timeout), None
    try:
        async with watchdog:
            response = await http.post(
                upstream.url,
                data=json.dumps(upstream.body),
                headers=upstream.headers,
                allow_redirects=False,
            )
        del upstream  # a long stream need not keep it
        content, headers = watchdog.watch(response.content), response.headers
        record.request_id = headers.get("x-request-id") or headers.get("request-id")
        if response.status != 200:
            raise classify(response.status, await _error_body(content), _retry_after(headers))
        record.accepted = True
        while not out.finished:
            if chunk := await content.readany():
                watchdog.reads += 1
                reader.feed(chunk)
            else:
                reader.close()
            if out.events:
                yield out.take()
    except (ApiError, aiohttp.ClientError, TimeoutError) as failure:
        record.error = _named(failure, provider, key)
        if out.events and record.output_chars:  # the same events, however the reads were cut
            yield out.take()
        raise record.error from None
    finally:
        watchdog.stop()
        if response is not None:
            _release(response, finished=out.finished)


def _release(response: aiohttp.ClientResponse, *, finished: bool) -> None:
    """The end of the body can trail the last event. Waiting for it keeps the connection."""
    if response.content.is_eof():
        response.release()
    elif finished:
        timer = asyncio.get_running_loop().call_later(_TRAILER_SECONDS, response.close)
        response.content.on_eof(timer.cancel)
    else:
        response.close()


async def _error_body(content: aiohttp.StreamReader) -> bytes:
    body = b""
    with suppress(aiohttp.ClientError):  # the status alone still says something
        while len(body) < _MAX_ERROR_BYTES and (chunk := await content.read(_MAX_ERROR_BYTES)):
            body += chunk
    return body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    said = headers.get("retry-after", "")
    readings = (
        lambda: float(said),
        lambda: email.utils.parsedate_to_datetime(said).timestamp() - time.time(),
        lambda: float(headers.get("retry-after-ms", "")) / 1000,
    )
    for read in readings:
        with suppress(ValueError):
            if (seconds := read()) < 10**7:  # type: ignore[no-untyped-call]
                return max(seconds, 0)
    return None


def _named(failure: Exception, provider: Provider, key: str | None) -> ApiError:
    if isinstance(failure, ApiError):
        for secret in filter(None, (key, *provider.keys, *provider.settings.headers.values())):
            if len(secret) >= 6:  # a shorter one is a placeholder, and would match plain words
                failure.message = failure.message.replace(secret, "[redacted]")
        return failure
    # aiohttp's own words hold the URL, which may hold a secret.
    cause = type(getattr(failure, "os_error", failure)).__name__
    if isinstance(failure, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError):
        problem = f'could not connect to the provider "{provider.id}" ({cause})'
    else:
        problem = f'the connection to the provider "{provider.id}" broke ({cause})'
    return ApiError(502, problem, fault=Fault.OUTAGE, reason=problem)
