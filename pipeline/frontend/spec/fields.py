"""The kinds of value that a spec's keys take, each with a plain message and its JSON Schema."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated, Any, TypeAlias

from pydantic_core import CoreSchema, core_schema


class Accepts:
    """Annotates a field with one test. A union of types would give one message for each member."""

    def __init__(self, wanted: str, test: Callable[[Any], bool], schema: dict[str, Any]) -> None:
        self.wanted = wanted
        self.test = test
        self.schema = schema

    def _validate(self, value: Any) -> Any:
        if not self.test(value):
            raise ValueError(self.wanted)
        return value

    def __get_pydantic_core_schema__(self, source: Any, handler: Any) -> CoreSchema:
        return core_schema.no_info_plain_validator_function(self._validate)

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        return dict(self.schema)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float | str) and not isinstance(value, bool)


def _is_scalar(value: Any) -> bool:
    return isinstance(value, int | float | str)


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _one_or_many(test: Callable[[Any], bool]) -> Callable[[Any], bool]:
    return lambda value: all(map(test, value)) if isinstance(value, list) else test(value)


def _is_nested(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_nested, value.values() if isinstance(value, dict) else value))
    return _is_scalar(value)


def is_text_table(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["text"] and isinstance(value["text"], str)


def _is_param(value: Any) -> bool:
    return all(map(_is_param, value)) if isinstance(value, list) else _is_scalar(value) or is_text_table(value)


def _list_of(schema: dict[str, Any]) -> dict[str, Any]:
    return {"anyOf": [schema, {"type": "array", "items": schema}]}


_NUMBER = {"type": ["number", "string"]}
_SCALAR = {"type": ["number", "string", "boolean"]}
_TEXT_TABLE = {
    "type": "object",
    "properties": {"text": {"type": "string", "description": "Text, with {expression} holes."}},
    "required": ["text"],
    "additionalProperties": False,
}

Number: TypeAlias = Annotated[Any, Accepts("a number or an expression", _is_number, _NUMBER)]
Scalar: TypeAlias = Annotated[Any, Accepts("a number, a boolean or a string", _is_scalar, _SCALAR)]
Sizes: TypeAlias = Annotated[
    Any, Accepts("a size, an expression, or a list of them", _one_or_many(_is_number), _list_of(_NUMBER))
]
Texts: TypeAlias = Annotated[
    Any, Accepts("a string or a list of strings", _one_or_many(_is_text), _list_of({"type": "string"}))
]
PathOrTrue: TypeAlias = Annotated[
    Any, Accepts("a path, or true", lambda value: isinstance(value, str | bool), {"type": ["string", "boolean"]})
]
Param: TypeAlias = Annotated[
    Any,
    Accepts(
        'a number, a boolean, a list, an expression or { text = "..." }',
        _is_param,
        {"anyOf": [_SCALAR, {"type": "array"}, _TEXT_TABLE]},
    ),
]
Numbers: TypeAlias = Annotated[
    Any,
    Accepts(
        "a list of numbers, or an expression that gives one",
        lambda value: isinstance(value, list | str) and _is_nested(value),
        {"type": ["array", "string"]},
    ),
]
Arguments: TypeAlias = Annotated[
    Any,
    Accepts(
        "a table by name, or a list by position",
        lambda value: isinstance(value, list | dict) and _is_nested(value),
        {"type": ["object", "array"]},
    ),
]
