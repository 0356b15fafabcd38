"""What a client-facing API must supply. Stages never need to know which one is in use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from plugboard.core.blocks import Answer
from plugboard.core.errors import ApiError
from plugboard.core.events import Event
from plugboard.core.json import Json

if TYPE_CHECKING:
    from plugboard.core.exchange import Exchange


class Encoder(Protocol):
    """Writes one answer: as SSE frames, or whole."""

    def opening(self) -> bytes: ...

    def encode(self, events: list[Event]) -> bytes: ...

    def ping(self) -> bytes: ...

    def failure(self, error: ApiError) -> bytes: ...

    def whole(self, answer: Answer) -> Json: ...


@dataclass(frozen=True, slots=True)
class Front:
    name: str
    # Checks a body, and gives the request in the one model with the encoder of its answer.
    parse: Callable[[Json, "Exchange"], tuple[Json, Encoder]]
    # Gives the status and the body.
    envelope: Callable[[ApiError], tuple[int, Json]]
