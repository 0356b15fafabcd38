"""What OpenAI's two APIs share."""

from functools import cache
from importlib import import_module
from typing import Any

from plugboard.core.exchange import Exchange
from plugboard.core.front import Encoder, Front
from plugboard.core.json import Json
from plugboard.fronts.openai.errors import envelope


def lazy_front(name: str) -> Front:
    """Its parser loads at the first request, since building the schema would slow every start."""

    @cache
    def parser() -> Any:
        return import_module(f"plugboard.fronts.{name}.parser")

    return Front(name, lambda body, exchange: parser().parse(body, exchange), envelope)


def _no_body(body: Json, exchange: Exchange) -> tuple[Json, Encoder]:
    raise TypeError("this front is for the errors of routes that call no model")


OPENAI = Front("openai", _no_body, envelope)
