"""What lasts as long as the process, across reloads of the config."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import aiohttp

from plugboard.core.exchange import Exchange
from plugboard.providers.pool import Pool, open_session
from plugboard.server.body import BodyBudget
from plugboard.server.logs import log_event
from plugboard.server.reports import Reports
from plugboard.settings import Settings
from plugboard.store import Store
from plugboard.store.counters import Counters


@dataclass(slots=True)
class Process:
    http: aiohttp.ClientSession
    pool: Pool
    store: Store
    counters: Counters
    bodies: BodyBudget = field(default_factory=BodyBudget)
    live: dict[str, Exchange] = field(default_factory=dict)  # by request id
    reports: Reports = field(default_factory=Reports)
    # For a stage or an endpoint to keep something through a reload, under a key of its own.
    state: dict[str, Any] = field(default_factory=dict)
    draining: bool = False
    dry_run: bool = False  # the stages were started by a command that serves nothing
    run_dir: Path | None = None  # with several workers: a private folder that they all share


@asynccontextmanager
async def open_process(settings: Settings) -> AsyncIterator[Process]:
    async with AsyncExitStack() as stack:
        http = await stack.enter_async_context(open_session())
        store = await stack.enter_async_context(Store(settings))
        counters = Counters(settings, store.receipts.spend, log_event)
        stack.push_async_callback(counters.close)
        yield Process(http, Pool(http), store, counters)
