"""Joins the stages into one handler, and times each."""

from dataclasses import dataclass
from time import perf_counter

from aiohttp import web

from plugboard.core.app import matches
from plugboard.core.errors import ApiError, ConfigError
from plugboard.core.exchange import Exchange, Span
from plugboard.server.context import EXCHANGE, Handler, Stage
from plugboard.settings.stages import StageSettings


@dataclass(frozen=True, slots=True)
class Link:
    settings: StageSettings
    stage: Stage

    @property
    def name(self) -> str:
        return str(self.settings.name)


class Chain:
    def __init__(self, links: list[Link]) -> None:
        self.links = links
        names = [link.name for link in links]
        for at, link in enumerate(links):
            if link.settings.apps is not None and at < names.index("auth"):
                raise ConfigError(f'stage "{link.name}": `apps` needs a place after "auth"')
            if link.settings.models is not None and at < names.index("validate"):
                raise ConfigError(f'stage "{link.name}": `models` needs a place after "validate"')
        self._guards = links[: names.index("validate")]
        self._guarded: dict[Handler, Handler] = {}
        self.run = join(links, _unanswered)

    def guarding(self, endpoint: Handler) -> Handler:
        """An endpoint that calls no model still passes the stages before `validate`."""
        if endpoint not in self._guarded:
            self._guarded[endpoint] = join(self._guards, endpoint)
        return self._guarded[endpoint]


def join(links: list[Link], handler: Handler) -> Handler:
    for link in reversed(links):
        timed, scope = _timed(link.name, link.stage, handler), link.settings
        is_limited = scope.apps is not None or scope.models is not None
        handler = _limited(scope, timed, handler) if is_limited else timed
    return handler


def _timed(name: str, stage: Stage, inner: Handler) -> Handler:
    async def run(request: web.Request) -> web.StreamResponse:
        exchange = request[EXCHANGE]
        outer = exchange.span
        span = exchange.span = Span(name, exchange.attempt, perf_counter())
        exchange.spans.append(span)
        try:
            response = await stage(request, inner)
            if response is None:
                raise TypeError("the stage returned None; return what `handler` gives")
            return response
        except Exception as error:
            if error is not exchange.raised[0]:  # it began here, and is not just passing through
                exchange.raised = error, name
                span.failed = error.type if isinstance(error, ApiError) else type(error).__name__
            raise
        finally:
            span.seconds = seconds = perf_counter() - span.started
            outer.inner_seconds += seconds
            exchange.span = outer

    return run


def _limited(scope: StageSettings, stage: Handler, skip: Handler) -> Handler:
    def applies(exchange: Exchange) -> bool:
        if scope.apps is not None and exchange.app.name not in scope.apps:
            return False
        if scope.models is None:
            return True
        names = [exchange.request["model"]]
        if exchange.router:  # once routed, a model is also known by where it leads
            targets = [exchange.target] if exchange.attempt else exchange.route.targets
            names += [names[0].partition("#")[0], *(target.model.id for target in targets)]
        return any(matches(name, pattern) for name in names for pattern in scope.models)

    return lambda request: (stage if applies(request[EXCHANGE]) else skip)(request)


async def _unanswered(request: web.Request) -> web.StreamResponse:
    raise RuntimeError("the last stage must answer, not call its handler")
