"""One request on its way through the chain: what every stage reads and adds to."""

import hashlib
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from operator import itemgetter
from random import getrandbits
from typing import Any

from plugboard.core import json
from plugboard.core.app import App
from plugboard.core.content import as_blocks, walk
from plugboard.core.errors import ApiError
from plugboard.core.events import Filter, Source, Usage
from plugboard.core.front import Encoder, Front
from plugboard.core.json import Json
from plugboard.core.model import Reasoning, Route, Target

_CONVERSATION_HEADERS = ("x-claude-code-session-id", "session-id", "x-session-id")
_DROPPED = "x-plugboard-dropped-params"
_DEFAULT_REASONING = Reasoning()


def new_id(prefix: str) -> str:
    """Ids sort by time, so that new rows share their index pages in the store."""
    return f"{prefix}{time.time_ns() >> 20:011x}{getrandbits(64):016x}"


@dataclass(slots=True)
class Span:
    """One run of one stage. Times are `time.perf_counter` seconds."""

    stage: str
    attempt: int
    started: float
    seconds: float | None = None  # None while it runs
    inner_seconds: float = 0  # spent in the stages after it
    notes: Json | None = None
    failed: str | None = None  # the type of the error that began in this stage
    logged_early: tuple[Json | None, float] | None = None  # the notes and ms that its line had

    @property
    def own_ms(self) -> float:
        return ((self.seconds or 0) - self.inner_seconds) * 1e6 // 1 / 1000  # `round` is slow


@dataclass(slots=True)
class ProviderCall:
    """One call to a provider, kept up to date as it runs, so that a cut call can be settled."""

    target: Target
    request: Json
    usage: Usage | None = None  # as far as the provider has told
    output_chars: int = 0
    accepted: bool = False  # the provider answered 200
    finished: bool = False
    error: ApiError | None = None
    request_id: str | None = None  # the provider's own
    opening: Json = field(default_factory=dict)  # Claude's fields that we do not know
    started: float = field(default_factory=time.perf_counter)
    ended: float | None = None


class Exchange:
    app: App  # set by `auth`
    encoder: Encoder  # set by `validate`
    route: Route  # set by `route`, as is the next
    target: Target  # where this attempt goes

    def __init__(self, front: Front, client_headers: Mapping[str, str], scope: str | None) -> None:
        self.id = new_id("req_")
        self.started = time.perf_counter()
        self.started_at = time.time()
        self.front = front
        self.client_headers = client_headers
        self.betas = ""  # every `anthropic-beta` header, joined by commas
        self.scope = scope  # what the route needs: inference, files or admin
        self.scopes: frozenset[str] = frozenset()  # what the caller has
        self.keyless = False
        self.client: str | None = None  # the caller's address
        self.from_proxy = False  # it came through one of `server.trusted_proxies`
        self.counting = False  # a token count: the chain runs, and no provider is called
        self.quiet = False  # a poll: no log line, receipt or metric unless it fails
        self.asked_model: str | None = None
        self.streamed = False
        self.router: Callable[[str, App], Route] | None = None
        self._request: Json | None = None
        self._conversation: str | None = None
        self._kinds: set[str] | None = None

        self.headers: dict[str, str] = {}  # of the response
        self.filters: list[tuple[Span, Filter]] = []  # each with the stage that added it
        self.sources: list[tuple[Span, Source]] = []
        self.end_callbacks: list[Callable[[Exchange], None]] = []
        self.app_tools: frozenset[str] = frozenset()  # the tools that plugboard runs itself
        self.attempt = 0
        self.reasoning = _DEFAULT_REASONING
        self.show_thinking = False
        self.first_output_timeout: float | None = None
        self.holds_answer = False  # a filter holds it back, so commit at the model's first event

        self.calls: list[ProviderCall] = []
        self.first_output: float | None = None  # of a stream, by `time.perf_counter`
        self.committed = False  # the status has gone out, and the stream has begun
        self.method = self.path = ""
        self.status = 0  # 499 when the client hung up
        self.error: ApiError | None = None
        self.raised: tuple[Exception | None, str] = None, ""  # the last error, and its stage
        self.seconds: float | None = None
        self.span = Span("", 0, self.started)
        self.spans: list[Span] = []
        self.logged_spans = 0

    @property
    def request(self) -> Json:
        """The request in Anthropic's shape. Replace it, or use `update`; never change it in place.

        `system` and each turn's `content` are always lists of blocks. `extras` holds what that
        shape has no place for, such as `seed`.
        """
        if self._request is None:
            raise RuntimeError("there is no request before the validate stage")
        return self._request

    @request.setter
    def request(self, request: Json) -> None:
        before = self._request or {}
        if isinstance(system := request.get("system"), str):
            request = request | {"system": as_blocks(system)}
        turns = request["messages"]
        if turns is not before.get("messages"):
            self._kinds = None
            if str in map(type, map(itemgetter("content"), turns)):
                turns = [turn | {"content": as_blocks(turn["content"])} for turn in turns]
                request = request | {"messages": turns}
        self._request = request
        if self.router and request["model"] != before["model"]:
            self.follow(self.router)

    def update(self, **fields: Any) -> None:
        """Replace some fields of the request. None removes one."""
        self.request = {k: v for k, v in (self.request | fields).items() if v is not None}

    def has_blocks(self, *kinds: str) -> bool:
        """Whether any turn holds a block of these types. Cheaper than a look of one's own."""
        if self._kinds is None:
            self._kinds = set(map(itemgetter("type"), walk(self.request["messages"])))
        return not self._kinds.isdisjoint(kinds)

    def follow(self, router: Callable[[str, App], Route]) -> None:
        """Resolve the model now, and again whenever a stage changes it."""
        self.router, self.route = router, router(self.request["model"], self.app)
        self.target, self.reasoning = self.route.targets[0], _DEFAULT_REASONING

    def note(self, **decisions: Any) -> None:
        """Add to the running stage's log line. Never note a key, a prompt or an answer."""
        self.span.notes = self.span.notes | decisions if self.span.notes else decisions

    def report_dropped(self, *names: str) -> None:
        """Tell the caller of parts of its request that the model will not get."""
        before = self.headers.get(_DROPPED, "").split(",")
        self.headers[_DROPPED] = ",".join(filter(None, dict.fromkeys([*before, *names])))

    def add_filter(self, event_filter: Filter) -> None:
        """Filters run on the way out, so the one added last sees an event first."""
        self.filters.append((self.span, event_filter))

    def wrap_source(self, source: Source) -> None:
        """Sources sit inside all filters. The one added first is outermost."""
        self.sources.append((self.span, source))

    def on_end(self, callback: Callable[["Exchange"], None]) -> None:
        """Called once, when `status`, `error` and `seconds` are final. It must not block."""
        self.end_callbacks.append(callback)

    @contextmanager
    def trying(self, target: Target) -> Iterator[None]:
        """One attempt. If it fails, what its stages changed is undone for the next."""
        request, route, headers = self._request, self.route, dict(self.headers)
        filters, sources = len(self.filters), len(self.sources)
        self.attempt += 1
        self.target, self.reasoning, self.holds_answer = target, _DEFAULT_REASONING, False
        try:
            yield
        except Exception:
            self._request, self.route, self.headers, self._kinds = request, route, headers, None
            del self.filters[filters:], self.sources[sources:]
            raise

    def release(self) -> None:
        """Break the cycles through closures and tracebacks, so a large request is freed at once."""
        for error in (self.raised[0], self.error, *[call.error for call in self.calls]):
            if error:
                error.__traceback__ = error.__context__ = None
        self.filters, self.sources, self.end_callbacks = [], [], []

    @property
    def usage(self) -> Usage | None:
        """What the providers have reported, over all calls."""
        reported = [call.usage for call in self.calls if call.usage]
        return sum(reported[1:], reported[0]) if reported else None

    @property
    def conversation(self) -> str:
        """An opaque id that stays the same from turn to turn, for providers' caches."""
        if self._conversation is None:
            named = filter(None, map(self.client_headers.get, _CONVERSATION_HEADERS))
            name = next(named, None) or self.request.get("extras", {}).get("prompt_cache_key")
            first = next((t for t in self.request["messages"] if t["role"] == "user"), None)
            opening = [block.get("text", "")[:4096] for block in first["content"]] if first else []
            seed = json.dumps([self.app.name, ascii(name) if name else opening])
            self._conversation = hashlib.sha256(seed).hexdigest()[:32]
        return self._conversation
