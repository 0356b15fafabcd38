"""Where log lines go: rendered by structlog, then written by a thread, so a stalled reader
never stalls a request."""

import logging
import os
import select
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import orjson
import structlog
from structlog.typing import EventDict

LEVELS = {"debug": 10, "info": 20, "warning": 30, "error": 40, "off": 100}

_MAX_WAITING_LINES = 50_000  # about 10 MB; past that the oldest are dropped
_FLUSH_SECONDS = 0.1
_LAST_FLUSH_SECONDS = 2


class _Sink:
    def __init__(self) -> None:
        self.lines: deque[bytes] = deque(maxlen=_MAX_WAITING_LINES)
        self.msg = self.lines.append

    def write_until(self, stop: threading.Event, shared: bool) -> None:
        while not stop.wait(_FLUSH_SECONDS):
            self._flush(shared)
        self._flush(shared)

    def _flush(self, shared: bool) -> None:
        waiting = len(self.lines)
        data = b"".join([self.lines.popleft() for _ in range(waiting)])
        if waiting == _MAX_WAITING_LINES:
            logger.msg("log lines were dropped: the reader is too slow", level="warning")
        start = 0
        try:
            while start < len(data):
                # Only a short write to a pipe is safe from being mixed with another worker's.
                end = data.rfind(b"\n", start, start + select.PIPE_BUF) + 1 if shared else len(data)
                end = end or data.index(b"\n", start) + 1
                select.select([], [1], [])
                start += os.write(1, memoryview(data)[start:end])
        except OSError:  # the reader has gone, or the disk is full; serving matters more
            return


def _as_json(_logger: object, _method: str, line: EventDict) -> bytes:
    try:
        return orjson.dumps(line, default=str, option=orjson.OPT_APPEND_NEWLINE)
    except TypeError:  # a lone surrogate from a request line, or a stage's odd note
        plain = {name: _writable(value) for name, value in line.items()}
        return orjson.dumps(plain, default=str, option=orjson.OPT_APPEND_NEWLINE)


def _writable(value: object) -> object:
    try:
        orjson.dumps(value, default=str)
    except TypeError:
        return ascii(value).strip("'")
    return value


class _ForTerminal:
    def __init__(self) -> None:
        colors = "NO_COLOR" not in os.environ
        self._render = structlog.dev.ConsoleRenderer(
            colors=colors, timestamp_key="time", pad_event_to=10, sort_keys=False
        )

    def __call__(self, _logger: Any, method: str, line: EventDict) -> bytes:
        line["event"], line["time"] = line.pop("stage", line["event"]), line.get("time", "")[11:23]
        safe = {k: ascii(v) if not str(v).isprintable() else v for k, v in line.items()}
        return self._render(_logger, method, safe).encode() + b"\n"


class _Logger(structlog.BoundLoggerBase):
    def msg(self, event: str, /, **fields: Any) -> None:
        line: Any = {"event": event, **fields}
        line["event"] = event  # a stage may have a note of that name
        for processor in self._processors:
            line = processor(self._logger, "msg", line)
        self._logger.msg(line)


class _LibraryHandler(logging.Handler):
    """aiohttp and asyncio quote raw requests in their exceptions, so only the type is kept."""

    def emit(self, record: logging.LogRecord) -> None:
        fields = {"level": record.levelname.lower(), "logger": record.name}
        if record.exc_info and record.exc_info[0]:
            fields["exception"] = record.exc_info[0].__name__
        logger.msg(record.getMessage().partition("\n")[0], **fields)


_sink = _Sink()
_processors: list[Any] = [_as_json]
logger = _Logger(_sink, _processors, {})


@contextmanager
def writing_logs(*, shared: bool = False) -> Iterator[None]:
    """Write to standard output. `shared` says that other processes write there too."""
    if sys.stdout.isatty():
        _processors[:] = [_ForTerminal()]
    # A stage's own `structlog.get_logger()` joins the same stream.
    stamps: list[Any] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper("iso", key="time"),
    ]
    structlog.configure(
        processors=[*stamps, structlog.processors.format_exc_info, *_processors],
        logger_factory=lambda *_: _AnyLevel(),
    )
    logging.basicConfig(handlers=[_LibraryHandler()], force=True)
    stop = threading.Event()
    writer = threading.Thread(target=_sink.write_until, args=(stop, shared), daemon=True)
    writer.start()
    try:
        yield
    finally:
        stop.set()
        writer.join(_LAST_FLUSH_SECONDS)


class _AnyLevel:
    def __getattr__(self, level: str) -> Any:
        return _sink.msg
