"""Checks a request body against the official SDK's request type. Unknown fields are faults."""

import json
from collections.abc import Iterable, Mapping
from functools import cache
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from typing_extensions import NotRequired, Required, get_type_hints, is_typeddict  # noqa: UP035

_SCALARS = {str: (str,), int: (int,), float: (int, float), bool: (bool,), type(None): (type(None),)}


def type_faults(wire, body):
    """`wire` is a dialect's name. Gives a list of what is wrong."""
    if wire == "gemini":
        return _gemini_faults(body)
    if wire == "anthropic":
        from anthropic.types.beta.message_create_params import MessageCreateParams as params
    elif wire == "chat":
        from openai.types.chat import CompletionCreateParams as params
    else:
        from openai.types.responses import ResponseCreateParams as params

        # The SDK's type is that of a stored item. Without a store, an id leads nowhere.
        items = [{"id": ""} | i if "encrypted_content" in i else i for i in body["input"]]
        body = body | {"input": items}
    return _faults(body, params, "body")


def _gemini_faults(body):
    from google.genai import types
    from pydantic import TypeAdapter, ValidationError

    shapes = {
        "contents": list[types.Content],
        "systemInstruction": types.Content,
        "tools": list[types.Tool],
        "toolConfig": types.ToolConfig,
        "generationConfig": types.GenerationConfig,
    }
    faults = [f"{name} is unknown" for name in body.keys() - shapes]
    for name in body.keys() & shapes:
        try:
            TypeAdapter(shapes[name]).validate_json(json.dumps(body[name]))
        except ValidationError as error:
            faults.append(f"{name}: {error}")
    return faults


def _faults(value, shape, path):
    origin, args = get_origin(shape), get_args(shape)
    if origin in (Annotated, Required, NotRequired):
        return _faults(value, args[0], path)
    if hasattr(shape, "__value__"):
        return _faults(value, shape.__value__, path)
    if origin in (Union, UnionType):
        found = [_faults(value, member, path) for member in args]
        return [] if [] in found else max(found, key=lambda faults: faults[0].count("."))
    if shape in (Any, object):
        return []
    if is_typeddict(shape) and isinstance(value, dict):
        return _object_faults(value, shape, path)
    if origin in (dict, Mapping) and isinstance(value, dict):
        return [f for k, v in value.items() for f in _faults(v, args[1], f"{path}.{k}")]
    if origin and origin is not dict and isinstance(value, list) and _is_sequence(origin):
        return [f for n, v in enumerate(value) for f in _faults(v, args[0], f"{path}.{n}")]
    fits = value in args if origin is Literal else type(value) in _SCALARS.get(shape, ())
    return [] if fits else [f"{path} is not {getattr(shape, '__name__', shape)}"]


def _is_sequence(origin):
    return isinstance(origin, type) and issubclass(origin, Iterable)


def _object_faults(value, shape, path):
    hints = _hints(shape)
    if "type" in hints and "type" in value and _faults(value["type"], hints["type"], path):
        return [f"{path} is another kind"]
    needed = [name for name, hint in hints.items() if get_origin(hint) is Required]
    faults = [f"{path}.{name} is missing" for name in needed if name not in value]
    for name, inner in value.items():
        here = f"{path}.{name}"
        faults += _faults(inner, hints[name], here) if name in hints else [f"{here} is unknown"]
    return faults


@cache
def _hints(shape):
    return get_type_hints(shape, include_extras=True)
