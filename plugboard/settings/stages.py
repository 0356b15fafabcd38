"""[[stages]]: a stage of your own, or a change to a built-in one."""

from pydantic import Field

from plugboard.core.json import Json
from plugboard.core.section import Section


class StageSettings(Section):
    use: str | None = None
    name: str | None = None
    before: str | None = None
    after: str | None = None
    options: Json = Field(default_factory=dict, repr=False)
    enabled: bool = True
    apps: tuple[str, ...] | None = None
    models: tuple[str, ...] | None = None
