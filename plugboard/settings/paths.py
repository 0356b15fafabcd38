"""Paths in a config file are relative to that file."""

import os
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, ValidationInfo


def with_home(path: str | Path) -> Path:
    """As in a shell, `~name` stays if there is no such user. Path.expanduser would raise."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def anchored(path: str | Path, info: ValidationInfo) -> Path:
    base: Path = (info.context or {}).get("base_dir", Path.cwd())
    return base / with_home(path)


ConfigPath = Annotated[Path, AfterValidator(anchored)]
