"""Uploaded files. The bytes are rows too, so a file is whole on every node, or not there."""

import os
import re
import time
from collections.abc import AsyncIterator, Collection
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from plugboard.core.errors import ApiError, quoted
from plugboard.settings.store import StoreSettings
from plugboard.store.database import Database, Line

if TYPE_CHECKING:
    from sqlalchemy import ColumnElement, Connection

FILE_ID = re.compile(r"file_[0-9a-f]{32}")
_PIECE_BYTES = 2**20


class File(NamedTuple):
    id: str  # starts with the time, so a page's cursor still has its place once it is deleted
    app: str
    filename: str
    media_type: str
    purpose: str
    size: int
    created_at: float
    expires_at: float | None


class Upload(NamedTuple):
    filename: str
    media_type: str
    purpose: str
    data: bytes
    lifetime: float | None  # seconds


class Files:
    def __init__(self, database: Database) -> None:
        self._database = database

    @staticmethod
    def not_found(id: str, path: str | None = None) -> ApiError:
        where = f"{path}: " if path else ""
        return ApiError(404, f"{where}there is no file {quoted(id)}", param=path)

    async def add(self, app: str, upload: Upload, limits: StoreSettings) -> File:
        """On disk by the time it returns."""
        now, size = time.time(), len(upload.data)
        lifetimes = upload.lifetime, limits.file_days and limits.file_days * 86400
        expires_at = min((now + seconds for seconds in lifetimes if seconds), default=None)
        id = f"file_{time.time_ns():016x}{os.urandom(8).hex()}"
        file = File(
            id, app, upload.filename, upload.media_type, upload.purpose, size, now, expires_at
        )

        def insert(connection: "Connection") -> None:
            from sqlalchemy import func, select

            from plugboard.store.tables import FILE_PIECES, FILES

            held = select(func.count(), func.coalesce(func.sum(FILES.c.size), 0))
            count, used = connection.execute(held.where(_held_by(app))).one()
            if count >= limits.max_files:
                raise _over_quota(f"{limits.max_files:,} files (store.max_files)")
            if used + size > limits.file_quota_bytes:
                quota = f"{limits.file_quota_bytes:,} bytes (store.file_quota_bytes)"
                raise _over_quota(f"{quota}, of which {used:,} are used")
            connection.execute(FILES.insert(), file._asdict())
            for start in range(0, size, _PIECE_BYTES):
                piece = {"position": start, "data": upload.data[start : start + _PIECE_BYTES]}
                connection.execute(FILE_PIECES.insert(), piece | {"file_id": id})

        await self._database.run(insert, lock=f"files {app}")
        return file

    async def find(
        self,
        app: str,
        *,
        ids: Collection[str] | None = None,
        purpose: str | None = None,
        after: str | None = None,
        oldest_first: bool = False,
        limit: int | None = None,
    ) -> list[File]:
        """Newest first, unless told otherwise. `after` is an id, in that order."""

        def select(connection: "Connection") -> list[File]:
            from plugboard.store.tables import FILES, matching

            query = FILES.select().where(_held_by(app), *matching(FILES, purpose=purpose))
            id = FILES.c.id
            if ids is not None:
                query = query.where(id.in_(list(filter(FILE_ID.fullmatch, ids))))
            if after is not None:
                query = query.where(id > after if oldest_first else id < after)
            query = query.order_by(id if oldest_first else id.desc()).limit(limit)
            return [File(*row) for row in connection.execute(query)]

        return await self._database.run(select)

    async def get(self, app: str, id: str) -> File:
        for file in await self.find(app, ids=[id]):
            return file
        raise self.not_found(id)

    async def read(self, file: File) -> AsyncIterator[bytes]:
        def select(connection: "Connection", position: int) -> bytes:
            from plugboard.store.tables import FILE_PIECES, matching

            wanted = matching(FILE_PIECES, file_id=file.id, position=position)
            piece = connection.execute(FILE_PIECES.select().where(*wanted)).first()
            if piece is None:  # deleted meanwhile
                raise self.not_found(file.id)
            return bytes(piece.data)

        for start in range(0, file.size, _PIECE_BYTES):
            yield await self._database.run(partial(select, position=start))

    async def delete(self, file: File) -> None:
        def delete(connection: "Connection") -> None:
            from plugboard.store.tables import FILES

            connection.execute(FILES.delete().where(FILES.c.id == file.id))

        await self._database.run(delete)

    async def prune(self, line: Line) -> bool:
        """Removes some of the expired files, and says whether there were any."""
        expired = "SELECT id FROM files WHERE expires_at <= ? LIMIT 4"
        sql = f"DELETE FROM files WHERE id IN ({expired}) RETURNING 1"
        return bool(await line.run((sql, [time.time()])))


def _held_by(app: str) -> "ColumnElement[bool]":
    """An expired file is gone at once, whenever its bytes are removed."""
    from plugboard.store.tables import FILES

    expires_at = FILES.c.expires_at
    return (FILES.c.app == app) & (expires_at.is_(None) | (expires_at > time.time()))


def _over_quota(quota: str) -> ApiError:
    problem = f"file: it does not fit in this app's quota of {quota}; delete some files first"
    return ApiError(400, problem, param="file", code="storage_quota_exceeded", retry=False)
