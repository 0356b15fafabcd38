"""Receipts that wait to be written, in one transaction with what they add to the totals."""

from collections.abc import Iterator, Sequence
from itertools import chain
from operator import add
from typing import Any

from plugboard.store.database import Statement
from plugboard.store.receipt import FIRST_MEASURE, MEASURES, Receipt

HOUR = 3600
MAX_WAITING = 20_000  # about 1 KB each
_ROWS_PER_STATEMENT = 50  # few enough that a busy batch prepares one statement for many runs

TOTALS_FIELDS = ("started_at", "app", "model", *MEASURES)
_ADD_UP = "ON CONFLICT (started_at, app, model) DO UPDATE SET " + ", ".join(
    f"{name} = hourly_totals.{name} + excluded.{name}" for name in MEASURES
)


class Batch:
    def __init__(self) -> None:
        self.receipts: dict[str, Receipt] = {}
        self.totals: dict[tuple[float, str, str], Sequence[Any]] = {}
        self.dropped = 0

    def add(self, receipt: Receipt) -> None:
        """Past the limit the receipt is dropped, and what it used is still counted."""
        if len(self.receipts) < MAX_WAITING:
            self.receipts[receipt.id] = receipt
        else:
            self.dropped += 1
        group = receipt.started_at // HOUR * HOUR, receipt.app, receipt.model
        if len(self.totals) >= MAX_WAITING and group not in self.totals:  # callers name the models
            group = group[0], receipt.app, ""
        before, measures = self.totals.get(group), receipt[FIRST_MEASURE:]
        self.totals[group] = list(map(add, before, measures)) if before else measures

    def statements(self) -> Iterator[Statement]:
        yield from _inserts("receipts", Receipt._fields, list(self.receipts.values()))
        # In order, so that two nodes that add to the same rows cannot deadlock.
        totals = [(*group, *sums) for group, sums in sorted(self.totals.items())]
        yield from _inserts("hourly_totals", TOTALS_FIELDS, totals, _ADD_UP)


def _inserts(
    table: str, fields: Sequence[str], rows: Sequence[Sequence[object]], ending: str = ""
) -> Iterator[Statement]:
    """Many rows to a statement: `executemany` would take the GIL from the event loop for each."""
    marks = f"({','.join('?' * len(fields))})"
    for start in range(0, len(rows), _ROWS_PER_STATEMENT):
        some = rows[start : start + _ROWS_PER_STATEMENT]
        sql = f"INSERT INTO {table} ({','.join(fields)}) VALUES {','.join([marks] * len(some))}"
        yield f"{sql} {ending}", list(chain.from_iterable(some))
