"""The answer's events as the stages want them: through their sources, then their filters."""

from collections.abc import AsyncIterator, Callable
from functools import partial

from plugboard.core.blocks import Blocks
from plugboard.core.events import Ask, Event, Source
from plugboard.core.exchange import Exchange
from plugboard.core.json import Json


class AnswerSource:
    """An async context manager, since closing a generator does not close those inside it."""

    def __init__(
        self, exchange: Exchange, ask: Callable[[Exchange, Json], AsyncIterator[list[Event]]]
    ) -> None:
        self.exchange = exchange
        self._ask = ask
        self._opened: list[AsyncIterator[list[Event]]] = []
        self._filters = exchange.filters[::-1]
        self._blocks = Blocks() if exchange.filters or exchange.sources else None

    async def __aenter__(self) -> "AnswerSource":
        ask: Ask = self._ask_provider
        for source in reversed(self.exchange.sources):
            ask = partial(self._ask_source, source, ask)
        self.batches = ask(self.exchange.request)
        return self

    async def __aexit__(self, *error: object) -> None:
        for batches in self._opened:
            if close := getattr(batches, "aclose", None):
                await close()
        if error[0] is None and self._blocks and not self._blocks.finished:
            raise RuntimeError("a stage's filter or source ended the answer without a Finish")

    def filtered(self, events: list[Event]) -> list[Event]:
        if self._blocks is None:
            return events
        for event_filter in self._filters:
            events = [made for event in events for made in event_filter(event)]
        return self._blocks.mend(events)

    def _ask_provider(self, request: Json) -> AsyncIterator[list[Event]]:
        self._opened.append(self._ask(self.exchange, request))
        return self._opened[-1]

    def _ask_source(self, source: Source, ask: Ask, request: Json) -> AsyncIterator[list[Event]]:
        self._opened.append(batches := source(request, ask))
        return batches
