"""The tables, for queries. Imported only when one runs, since it loads SQLAlchemy."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, TableClause, column, table

from plugboard.store.batch import TOTALS_FIELDS
from plugboard.store.files import File
from plugboard.store.keys import Key
from plugboard.store.receipt import Receipt


def _table(name: str, fields: Sequence[str]) -> TableClause:
    return table(name, *map(column, fields))


KEYS = _table("keys", Key._fields)
RECEIPTS = _table("receipts", Receipt._fields)
HOURLY_TOTALS = _table("hourly_totals", TOTALS_FIELDS)
FILES = _table("files", File._fields)
FILE_PIECES = _table("file_pieces", ("file_id", "position", "data"))


def matching(
    source: TableClause, since: float | None = None, until: float | None = None, **equal: object
) -> list[ColumnElement[bool]]:
    """A condition for each argument that is not None."""
    conditions = [source.c[name] == value for name, value in equal.items() if value is not None]
    if since is not None:
        conditions.append(source.c.started_at >= since)
    if until is not None:
        conditions.append(source.c.started_at < until)
    return conditions
