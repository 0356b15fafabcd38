"""What a running server does for its store: poll the keys, write receipts, remove old things."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from plugboard.store import Store
from plugboard.store.errors import StoreError

TICK_SECONDS = 0.25
_PRUNE_SECONDS = 60
_LAST_WRITE_SECONDS = 20

Log = Callable[..., None]


@asynccontextmanager
async def kept_up(store: Store, receipt_days: float, log: Log) -> AsyncIterator[None]:
    jobs = _poll_keys(store, log), _write_receipts(store, log), _prune(store, receipt_days)
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        yield
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
        with suppress(StoreError, TimeoutError):
            await asyncio.wait_for(store.receipts.flush(), _LAST_WRITE_SECONDS)
        if store.receipts.waiting:
            log("error", "receipts_lost", count=store.receipts.waiting)


async def _poll_keys(store: Store, log: Log) -> None:
    was_ready = True
    while True:
        await asyncio.sleep(TICK_SECONDS)
        await store.keys.refresh()
        if was_ready and not store.is_ready:
            log("error", "store_down", reason=store.database.outage)
        elif store.is_ready and not was_ready:
            log("info", "store_up")
        was_ready = store.is_ready


async def _write_receipts(store: Store, log: Log) -> None:
    is_failing, dropped = False, 0
    while True:
        await asyncio.sleep(TICK_SECONDS)
        try:
            await store.receipts.flush()
        except StoreError as error:
            if not is_failing:
                log("error", "receipts_waiting", reason=error.reason)
            is_failing = True
            continue
        if is_failing or store.receipts.dropped > dropped:
            log("warning", "receipts_written", only_in_totals=store.receipts.dropped - dropped)
        is_failing, dropped = False, store.receipts.dropped


async def _prune(store: Store, receipt_days: float) -> None:
    """In small steps, between which receipts and other nodes get their turn to write."""
    receipts = store.receipts
    while True:
        has_more = False
        with suppress(StoreError):  # the other two report it
            has_more = await store.files.prune(receipts.line)
            has_more |= await receipts.prune(time.time() - receipt_days * 86400)
        await asyncio.sleep(TICK_SECONDS if has_more else _PRUNE_SECONDS)
