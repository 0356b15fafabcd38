"""How to start one client."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Launch:
    model: str
    args: list[str]
    environment: dict[str, str]
