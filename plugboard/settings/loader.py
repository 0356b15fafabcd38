"""Reads the TOML file, fills in variables, and words what is wrong with it."""

import difflib
import os
import re
import tomllib
from pathlib import Path
from typing import Any, Literal, TypeVar, get_args

from platformdirs import user_config_path
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from plugboard.core.errors import ConfigError
from plugboard.core.json import Json, merged
from plugboard.settings.root import Settings

Checked = TypeVar("Checked", bound=BaseModel)

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_][A-Za-z0-9_]*)\}")
UNSET = "unset-variable-"


def default_config_path() -> Path:
    return user_config_path("plugboard") / "plugboard.toml"


def find_config(named: Path | None) -> Path | None:
    """The working folder is not searched: a config can run code, and it may be anyone's."""
    if named is None and (from_environment := os.environ.get("PLUGBOARD_CONFIG")):
        named = Path(from_environment)
    return named or (default_config_path() if default_config_path().is_file() else None)


def load_settings(
    path: Path | None, overrides: Json | None = None, *, need_variables: bool = True
) -> Settings:
    """Without `need_variables`, for commands that call no provider, an unset one is no error."""
    path = find_config(path)
    raw = _filled(_read(path), "", need_variables) if path else {}
    base_dir = path.resolve().parent if path else Path.cwd()
    return checked(Settings, merged(raw, overrides or {}), base_dir=base_dir)


def checked(
    model: type[Checked],
    raw: Json,
    *,
    base_dir: Path,
    where: str = "",
    extra: Literal["allow", "ignore", "forbid"] | None = None,
) -> Checked:
    try:
        return model.model_validate(raw, context={"base_dir": base_dir}, extra=extra)
    except ValidationError as error:
        # A mistyped key also makes the right one go missing, and is the better thing to report.
        first = min(error.errors(), key=lambda details: details["type"] != "extra_forbidden")
        raise ConfigError(_worded(model, first, where)) from None


def suggestion(word: str, known: Any) -> str:
    close = difflib.get_close_matches(word.lower(), list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def _read(path: Path) -> Json:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise ConfigError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None


def _filled(value: Any, where: str, need_variables: bool) -> Any:
    def lookup(match: re.Match[str]) -> str:
        escaped, name = match.groups()
        if escaped:
            return match[0][1:]
        if need_variables and name not in os.environ:
            raise ConfigError(f"{where[1:]}: the variable {name} is not set")
        return os.environ.get(name, UNSET + name)

    if isinstance(value, dict):
        return {k: _filled(inner, f"{where}.{k}", need_variables) for k, inner in value.items()}
    if isinstance(value, list):
        return [_filled(inner, f"{where}.{n}", need_variables) for n, inner in enumerate(value)]
    return _VARIABLE.sub(lookup, value) if isinstance(value, str) else value


def _worded(model: type[BaseModel], details: ErrorDetails, where: str) -> str:
    path = ".".join(filter(None, [where, *map(str, details["loc"])]))
    problem = details["msg"].removeprefix("Value error, ")
    if details["type"] == "extra_forbidden":
        *parents, key = details["loc"]
        problem = "unknown key." + suggestion(str(key), _section_at(model, parents).model_fields)
    elif details["type"] == "string_pattern_mismatch":
        problem = "is empty, or holds a character that cannot be used here"
    return f"{path}: {problem}" if path else problem


def _section_at(model: type[BaseModel], path: list[int | str]) -> type[BaseModel]:
    is_name = False  # of a table entry, such as a provider's, and so not a field
    for part in path:
        if is_name or part not in model.model_fields:
            is_name = False
            continue
        annotation = model.model_fields[str(part)].annotation
        sections: list[Any] = [
            a for a in (annotation, *get_args(annotation)) if hasattr(a, "model_fields")
        ]
        model, is_name = next(iter(sections), model), getattr(annotation, "__name__", "") == "dict"
    return model
