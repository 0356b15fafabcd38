"""The options of the app_tools stage."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from plugboard import Options

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class ServerOptions(Options):
    command: Annotated[tuple[str, ...], Field(min_length=1)] | None = None
    env: dict[str, str] = Field(default_factory=dict, repr=False)
    url: Annotated[str, Field(pattern=r"^https?://\S+$")] | None = Field(None, repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)

    @model_validator(mode="after")
    def _has_one_transport(self) -> Self:
        is_local = self.command and not (self.url or self.headers)
        is_remote = self.url and not (self.command or self.env)
        if not (is_local or is_remote):
            raise ValueError("give either `command` (with `env`) or `url` (with `headers`)")
        return self


class AppToolsOptions(Options):
    servers: dict[Annotated[str, Field(pattern=r"^[^/*]+$")], ServerOptions]
    max_steps: PositiveInt = 8
    max_calls: PositiveInt = 16  # in one step
    timeout: Seconds = 120  # after which no tool runs
    call_timeout: Seconds = 30
    connect_timeout: Seconds = 15
    max_result_chars: PositiveInt = 100_000
