"""Ends a provider call that has gone silent, with one timer for the call and none for a chunk."""

import asyncio
import time

from plugboard.core.errors import ApiError, Fault
from plugboard.core.exchange import Exchange, ProviderCall
from plugboard.providers.reply import Reply

_LOOKS = 8  # in each period of allowed silence, so a stall is ended at most an eighth late


class Watchdog:
    """Guards the wait for headers as a context manager, and then the body that it `watch`es."""

    def __init__(self, exchange: Exchange, record: ProviderCall, silence: float) -> None:
        self._exchange, self._record, self._silence = exchange, record, silence
        self.reads = self._reads_seen = 0
        self.held = False  # we are not reading, so the silence is not the provider's
        self._started = self._heard = time.monotonic()
        self._first_output = exchange.first_output_timeout
        self._reply: Reply | None = None
        self._waiting: asyncio.Task[object] | None = None  # for the headers
        self._error: ApiError | None = None
        self._wind(self._first_output or silence)

    def __enter__(self) -> None:
        if self._error:
            raise self._error
        self._waiting, self._reply = asyncio.current_task(), None

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        task, self._waiting = self._waiting, None
        if task and self._error and not task.uncancel():  # else the caller has hung up too
            raise self._error from None

    def watch(self, reply: Reply) -> None:
        self._reply = reply
        self.reads += 1

    def stop(self) -> None:
        self._timer.cancel()

    def _wind(self, at_most: float) -> None:
        delay = min(at_most, self._silence / _LOOKS)
        self._timer = asyncio.get_running_loop().call_later(max(delay, 0.001), self._look)

    def _look(self) -> None:
        now = time.monotonic()
        if self.held or self.reads != self._reads_seen:
            self._reads_seen, self._heard = self.reads, now
        left, problem = self._heard + self._silence - now, f"was silent for {self._silence:g} s"
        first = self._first_output
        waits = first and not (self._record.output_chars or self._exchange.committed)
        if first and waits and self._started + first - now < left:
            left, problem = self._started + first - now, f"gave no output within {first:g} s"
        if left > 0:
            self._wind(left)
            return
        problem = f"the provider {problem}"
        self._error = ApiError(504, problem, fault=Fault.TIMEOUT, reason=problem)
        if self._waiting:
            self._waiting.cancel()
        elif self._reply:
            self._reply.fail(self._error)
