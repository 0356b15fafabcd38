"""Runs database work in threads, and sees that the schema is the one this release knows.

Queries are SQLAlchemy Core, through `Database.run`. Loading SQLAlchemy adds a third to the
server's start and a fifth to its memory, so the few statements that every gateway runs by itself
(poll the keys, write receipts, remove what has expired) are plain SQL on a `Line`.
"""

import asyncio
import re
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING, Any, TypeVar

from plugboard.core.errors import ConfigError
from plugboard.settings import Settings
from plugboard.settings.variables import UNSET
from plugboard.store.drivers import Postgres, Sqlite
from plugboard.store.errors import Duplicate, StoreError
from plugboard.store.migrations import LATEST, VERSION_TABLE

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine

Result = TypeVar("Result")
Statement = tuple[str, Sequence[object]]  # with `?` for each value

_THREADS = 4


class Database:
    def __init__(self, settings: Settings) -> None:
        url = settings.store.url
        if unset := re.search(rf"{UNSET}(\w+)", url or str(settings.server.data_dir)):
            raise ConfigError(f"the store's place needs the variable {unset[1]}, which is not set")
        self.driver = Postgres(url) if url else Sqlite(settings.server.data_dir)
        self.outage: str | None = None  # why the last poll of the keys failed
        self._threads = ThreadPoolExecutor(_THREADS, "store")
        self._engine: Engine | None = None
        self._is_current = False
        self._setting_up = threading.RLock()

    def check(self) -> None:
        """During an outage, fail at once rather than after a wait for each connection."""
        if self.outage:
            raise StoreError(self.outage)

    async def run(self, work: Callable[["Connection"], Result], lock: str | None = None) -> Result:
        """One transaction. Those that name the same `lock` take turns, across all nodes."""

        def checked() -> Result:
            self.check()
            self.migrate()
            return self._transact(work, lock)

        return await self.in_thread(self._threads, checked)

    async def in_thread(self, threads: ThreadPoolExecutor, work: Callable[[], Result]) -> Result:
        try:
            return await asyncio.get_running_loop().run_in_executor(threads, work)
        except Exception as error:
            cause = getattr(error, "orig", error)  # SQLAlchemy's own message quotes the values
            if not isinstance(cause, self.driver.error | OSError):
                raise
            kind = Duplicate if isinstance(cause, self.driver.duplicate) else StoreError
            reason = str(cause).partition("\n")[0]
            raise kind(reason, is_full=self.driver.is_full(cause)) from None

    def execute(self, connection: Any, sql: str, values: Sequence[object] = ()) -> list[Any]:
        cursor = connection.execute(sql.replace("?", self.driver.placeholder), values)
        return cursor.fetchall() if cursor.description else []

    def migrate(self) -> None:
        with self._setting_up:
            if self._is_current:
                return
            with closing(self.driver.connect()) as connection:
                is_ours = self.execute(connection, self.driver.find_table, [VERSION_TABLE])
                found = is_ours and self.execute(connection, f"SELECT * FROM {VERSION_TABLE}")
            version = found[0][0] if found else ""
            if version > LATEST:
                raise StoreError(
                    f"a newer release of plugboard has moved it to schema {version}, and this one "
                    f"knows only up to {LATEST}; upgrade plugboard"
                )
            if version < LATEST:
                from plugboard.store.migrations.runner import upgrade

                self._transact(upgrade, lock="schema")
            self._is_current = True

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)
        if self._engine:
            self._engine.dispose()

    def _transact(self, work: Callable[["Connection"], Result], lock: str | None) -> Result:
        with self._setting_up:
            if self._engine is None:
                from sqlalchemy import QueuePool, create_engine

                self._engine = create_engine(
                    f"{self.driver.dialect}://",
                    creator=self.driver.connect,
                    poolclass=QueuePool,
                    pool_pre_ping=True,
                )
        with self._engine.begin() as connection:
            if lock:
                connection.exec_driver_sql(self.driver.lock(lock))
            return work(connection)


class Line:
    """A thread with a connection of its own, so that no slow query holds it up."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._thread = ThreadPoolExecutor(1, "store-line")
        self._connection: Any = None

    async def run(self, *statements: Statement, creates: bool = False) -> list[Any]:
        """One transaction; gives the last statement's rows, or none if there is no database yet."""
        return await self._database.in_thread(self._thread, lambda: self._run(statements, creates))

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._disconnect()

    def _run(self, statements: Sequence[Statement], creates: bool) -> list[Any]:
        database, is_new = self._database, self._connection is None
        if is_new:
            if not (creates or database.driver.exists()):
                return []
            database.migrate()
            self._connection = database.driver.connect()
        try:
            results = [database.execute(self._connection, *statement) for statement in statements]
            self._connection.commit()
        except Exception:
            went_stale = not is_new and getattr(self._connection, "broken", False)
            self._disconnect()
            if went_stale:  # as after a restart of PostgreSQL
                return self._run(statements, creates)
            raise
        return results[-1]

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None
