"""All that differs between SQLite and PostgreSQL."""

import errno
import fcntl
import os
import socket
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from plugboard.core.errors import ConfigError
from plugboard.store.migrations import first_schema

WAIT_SECONDS = 15  # for a lock
_PRAGMAS = ("foreign_keys=ON", "synchronous=FULL", "cache_size=-256", "journal_size_limit=8000000")


class Sqlite:
    dialect, placeholder = "sqlite", "?"
    error: type[Exception] = sqlite3.Error
    duplicate: type[Exception] = sqlite3.IntegrityError
    find_table = "SELECT name FROM sqlite_master WHERE name = ?"

    def __init__(self, data_dir: Path) -> None:
        self._path = data_dir / "plugboard.db"
        self.name = str(self._path)

    def exists(self) -> bool:
        """The file is made by the first write. A folder that we may not enter is an error."""
        return self._path.exists()

    def connect(self) -> Any:
        if not self.exists():
            self._create()
        # Few statements are kept: each size of batch is another, and keeps its values.
        connection = sqlite3.connect(
            self._path, WAIT_SECONDS, check_same_thread=False, cached_statements=4
        )
        for pragma in _PRAGMAS:
            connection.execute(f"PRAGMA {pragma}")
        return connection

    def lock(self, name: str) -> str:
        """The statement that keeps others who name this lock out until the transaction ends."""
        return "BEGIN IMMEDIATE"

    def is_full(self, error: BaseException) -> bool:
        is_sqlites = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
        return is_sqlites or getattr(error, "errno", None) == errno.ENOSPC

    def cut_connections(self) -> None:
        """Nothing to do: a local call ends by itself."""

    def _create(self) -> None:
        """Built aside and then renamed, so that nobody ever opens half of it."""
        self._path.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder = os.open(self._path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            if self.exists():
                return
            draft = self._path.with_suffix(".draft")
            # The log of a database that someone deleted would be played into the new one.
            for ending in (".draft", ".db-wal", ".db-shm"):
                self._path.with_suffix(ending).unlink(missing_ok=True)
            draft.touch(0o600)  # SQLite gives the files beside it the same mode
            with closing(sqlite3.connect(draft)) as connection:
                connection.executescript(
                    "PRAGMA auto_vacuum = FULL; PRAGMA journal_mode = MEMORY;"
                    f"BEGIN; {first_schema()} COMMIT; PRAGMA journal_mode = WAL;"
                )
            draft.rename(self._path)
            os.fsync(folder)
        finally:
            os.close(folder)


class Postgres:
    name, dialect, placeholder = "store.url", "postgresql+psycopg", "%s"
    find_table = "SELECT 1 WHERE to_regclass(?) IS NOT NULL"

    def __init__(self, url: str) -> None:
        try:
            import psycopg
        except ImportError:
            raise ConfigError("store.url needs plugboard's `postgres` extra") from None
        try:
            given = psycopg.conninfo.conninfo_to_dict(url)
        except psycopg.Error:  # its message quotes the URL, password and all
            raise ConfigError("store.url: is not a valid PostgreSQL URL") from None
        self.error, self.duplicate = psycopg.Error, psycopg.IntegrityError
        self._connect = psycopg.connect
        defaults = {"connect_timeout": 3, "application_name": "plugboard"}
        self._options: dict[str, Any] = defaults | {"client_encoding": "utf8"} | given
        self._connections: WeakSet[psycopg.Connection] = WeakSet()

    def exists(self) -> bool:
        return True

    def connect(self) -> Any:
        connection = self._connect(**self._options, prepare_threshold=None)
        self._connections.add(connection)
        if connection.info.parameter_status("server_encoding") not in ("UTF8", "SQL_ASCII"):
            connection.close()
            raise self.error("its encoding must be UTF8")
        # A node that vanishes in mid-transaction must not hold its locks against the others.
        for limit in ("lock_timeout", "idle_in_transaction_session_timeout"):
            connection.execute(f"SET {limit} = '{WAIT_SECONDS}s'")
        connection.commit()
        return connection

    def lock(self, name: str) -> str:
        return f"SELECT pg_advisory_xact_lock({zlib.crc32(f'plugboard {name}'.encode())})"

    def is_full(self, error: BaseException) -> bool:
        return getattr(error, "sqlstate", None) == "53100"

    def cut_connections(self) -> None:
        """Frees the threads that wait for a server that has stopped answering."""
        for connection in list(self._connections):
            with (
                suppress(self.error, OSError),
                socket.socket(fileno=os.dup(connection.fileno())) as same,
            ):
                same.shutdown(socket.SHUT_RDWR)
