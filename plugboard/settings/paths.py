"""Paths in a config file are relative to that file."""

from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def _anchored(path: Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base_dir", Path.cwd())
    return base / path.expanduser()


ConfigPath = Annotated[Path, AfterValidator(_anchored)]
