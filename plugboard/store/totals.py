"""The query that sums usage up."""

import math
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Select, Subquery, TableClause, cast, func, literal_column, select, union_all
from sqlalchemy.types import BigInteger, Double

from plugboard.store.batch import HOUR, TOTALS_FIELDS
from plugboard.store.receipt import MEASURES, Receipt
from plugboard.store.tables import HOURLY_TOTALS, RECEIPTS, matching


def totals_query(
    by: Sequence[str], since: float | None, until: float | None, bucket: int | None, app: str | None
) -> Select[*tuple[Any, ...]]:
    rows = _rows(since, until, bucket, app)
    groups = [rows.c[name].label(name) for name in by]
    if bucket:
        width = literal_column(str(int(bucket)), BigInteger)
        start = cast(func.floor(rows.c.started_at / width), BigInteger) * width
        groups.insert(0, start.label("time"))
    sums = [
        cast(func.sum(rows.c[name]), Double if kind is float else BigInteger).label(name)
        for name, kind in Receipt.__annotations__.items()
        if name in MEASURES
    ]
    return select(*groups, *sums).group_by(*groups).order_by(*groups)


def _rows(
    since: float | None, until: float | None, bucket: int | None, app: str | None
) -> Subquery:
    """Whole hours come from the hourly totals, and only the ragged ends from the receipts."""
    first = since and math.ceil(since / HOUR) * HOUR
    last = until and math.floor(until / HOUR) * HOUR
    spans: list[tuple[TableClause, float | None, float | None]]
    if (bucket and bucket % HOUR) or (first is not None and last is not None and first > last):
        spans = [(RECEIPTS, since, until)]
    else:
        spans = [(RECEIPTS, a, b) for a, b in ((since, first), (last, until)) if a != b]
        spans.append((HOURLY_TOTALS, first, last))
    parts = [
        select(*table.c[TOTALS_FIELDS]).where(*matching(table, start, end, app=app))
        for table, start, end in spans
    ]
    return union_all(*parts).subquery()
