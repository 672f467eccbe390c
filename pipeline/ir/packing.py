"""Host values as the bytes of a kernel's by-value parameter."""

from __future__ import annotations

import struct
from functools import cache
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.functions import shown
from pipeline.support.dtypes import ElementType, Field, Numeric, Shape, Struct

_CODES = {
    "bool": "?", "int8": "b", "uint8": "B", "int16": "h", "uint16": "H", "int32": "i", "uint32": "I",
    "int64": "q", "uint64": "Q", "float16": "e", "float32": "f", "float64": "d",
}  # fmt: skip


@cache
def format_of(scalar: str) -> struct.Struct:
    """Packs a value that is already right. For any other it raises, where `pack` converts or explains."""
    return struct.Struct("=" + _CODES[scalar])


def pack(value: Any, element: ElementType, what: str) -> bytes:
    """`what` names the receiver in messages. A struct is a list with an item, or None, for each field."""
    if isinstance(element, Struct):
        data = bytearray(element.itemsize)
        for field, item in zip(element.fields, value, strict=True):
            if item is not None:
                packed = _pack_field(item, field, field.shape, f'{what}, field "{field.name}",')
                data[field.offset : field.offset + len(packed)] = packed
        return bytes(data)
    if element.lanes == 1:
        return _pack_scalar(value, element, what)
    check_length(len(value) if isinstance(value, tuple) else None, element.lanes, element.c_name, what)
    lanes = [_pack_scalar(lane, Numeric(element.scalar), f"each lane of {what}") for lane in value]
    return b"".join(lanes).ljust(element.itemsize, b"\0")


def check_length(given: int | None, wanted: int, type_name: str, what: str) -> None:
    if given != wanted:
        found = "a single value" if given is None else f"a list of {given}"
        raise Problem("argument-width", f"{what} is {type_name}, but is given {found}", f"give a list of {wanted}")


def _pack_field(value: Any, field: Field, shape: Shape, what: str) -> bytes:
    if not shape:
        return pack(value, field.type, what)
    check_length(len(value) if isinstance(value, tuple) else None, shape[0], f"an array of {shape[0]}", what)
    return b"".join(_pack_field(item, field, shape[1:], what) for item in value)


def _pack_scalar(value: Any, element: Numeric, what: str) -> bytes:
    name, integer = element.c_name, not element.scalar.startswith("float")
    if not isinstance(value, int | float):
        raise Problem("argument-kind", f"{what} is {name}, but is given {shown(value)}", "give a single number")
    if integer and isinstance(value, float):
        if not value.is_integer():
            raise Problem(
                "argument-value",
                f"{what} is {name}, but {value} is not a whole number",
                "use // to divide, or round it",
            )
        value = int(value)
    try:
        return format_of(element.scalar).pack(value)
    except (struct.error, OverflowError):
        bounds: Any = np.iinfo(element.scalar) if integer else np.finfo(element.scalar)
        raise Problem(
            "argument-value",
            f"{what} is {name}, which cannot hold {value}",
            f"give a value from {bounds.min} to {bounds.max}, or widen the type",
        ) from None
