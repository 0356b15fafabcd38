"""What each request used. Written in batches; every query also sees what is still waiting."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from plugboard.core.json import Json
from plugboard.store.batch import HOUR, Batch
from plugboard.store.database import Database, Line
from plugboard.store.errors import Duplicate, StoreError
from plugboard.store.receipt import MEASURES, Receipt

if TYPE_CHECKING:
    from sqlalchemy import Connection

_PRUNED_AT_ONCE = 2000


class Receipts:
    def __init__(self, database: Database) -> None:
        self._database, self.line = database, Line(database)
        # The second is being written, or failed to be. It is then tried again exactly as it was.
        self._open, self._closed = Batch(), Batch()
        self._writing = asyncio.Lock()
        self.dropped = 0  # in the totals, but without a receipt of their own

    @property
    def waiting(self) -> int:
        return sum(len(batch.receipts) + batch.dropped for batch in (self._open, self._closed))

    def add(self, receipt: Receipt) -> None:
        self._open.add(receipt)

    async def flush(self) -> None:
        async with self._writing:
            await self._write_closed()
            self._open, self._closed = Batch(), self._open
            await self._write_closed()

    async def prune(self, before: float) -> bool:
        """Removes some of the old receipts, and says whether more may be left. Totals stay."""
        old = f"SELECT id FROM receipts WHERE started_at < ? LIMIT {_PRUNED_AT_ONCE}"
        gone = await self.line.run(
            (f"DELETE FROM receipts WHERE id IN ({old}) RETURNING 1", [before])
        )
        return len(gone) == _PRUNED_AT_ONCE

    async def spend(self, app: str, since: float) -> float:
        """US dollars, from the start of the hour that `since` lies in."""
        self._database.check()
        since, cost = since // HOUR * HOUR, MEASURES.index("cost_usd")
        sql = "SELECT sum(cost_usd) FROM hourly_totals WHERE app = ? AND started_at >= ?"
        async with self._writing:  # so that no receipt moves from memory to the table meanwhile
            written = [total or 0.0 for (total,) in await self.line.run((sql, [app, since]))]
            waiting = [
                sums[cost]
                for batch in (self._open, self._closed)
                for (hour, owner, _), sums in batch.totals.items()
                if owner == app and hour >= since
            ]
        return float(sum(written + waiting))

    async def get(self, id: str, app: str | None = None) -> Json | None:
        def select(connection: "Connection") -> Receipt | None:
            from plugboard.store.tables import RECEIPTS

            row = connection.execute(RECEIPTS.select().where(RECEIPTS.c.id == id)).first()
            return Receipt(*row) if row else None

        found = self._open.receipts.get(id) or self._closed.receipts.get(id)
        if found is None and id.isprintable():
            found = await self._database.run(select)
        return found.as_json() if found and app in (None, found.app) else None

    async def recent(
        self, limit: int = 50, *, app: str | None = None, errors_only: bool = False
    ) -> list[Json]:
        """Newest first."""

        def select(connection: "Connection") -> list[Json]:
            from plugboard.store.tables import RECEIPTS, matching

            errors = 1 if errors_only else None
            wanted = matching(RECEIPTS, app=app, errors=errors)
            query = RECEIPTS.select().where(*wanted).order_by(RECEIPTS.c.started_at.desc())
            return [Receipt(*row).as_json() for row in connection.execute(query.limit(limit))]

        await self._catch_up()
        return await self._database.run(select)

    async def totals(
        self,
        by: Sequence[str] = (),
        *,
        since: float | None = None,
        until: float | None = None,
        bucket: int | None = None,
        app: str | None = None,
    ) -> list[Json]:
        """The sums for each `app` or `model` in `by`, and for each `time` of `bucket` seconds."""

        def select(connection: "Connection") -> list[Json]:
            from plugboard.store.totals import totals_query

            rows = connection.execute(totals_query(by, since, until, bucket, app))
            return [row._asdict() for row in rows if row.requests]

        await self._catch_up()
        return await self._database.run(select)

    async def _catch_up(self) -> None:
        self._database.check()
        with suppress(StoreError):  # a full disk can still be read
            await self.flush()

    async def _write_closed(self) -> None:
        if self._closed.receipts:
            with suppress(Duplicate):  # the last try was committed, and only its answer was lost
                await self.line.run(*self._closed.statements(), creates=True)
            self.dropped += self._closed.dropped
            self._closed = Batch()
