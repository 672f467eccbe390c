"""How OpenCL C writes types and numbers, and names that do not clash."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Mapping

from pipeline.ir.kernel.nodes import Number
from pipeline.ir.kernel.types import ArrayOf, Handle, Pointer, Record, Type, Void
from pipeline.support.dtypes import Numeric

_SUFFIXES = {"int32": "", "uint32": "u", "int64": "L", "uint64": "UL", "float16": "h", "float32": "f", "float64": ""}
_LEAST = {"int32": -(2**31), "int64": -(2**63)}
# A source may hide these with its own variables, but the rendering needs them for its casts.
_TYPE_NAME = re.compile(r"(as_)?(u?(char|short|int|long)|half|float|double|bool|size_t)(2|3|4|8|16)?")


class Names:
    """Hands out identifiers, each once."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self.taken = set(taken)

    def fresh(self, hint: str) -> str:
        stem = hint if hint.isidentifier() else "unnamed"
        name, count = stem, 1
        while name in self.taken or _TYPE_NAME.fullmatch(name):
            count += 1
            name = f"{stem}_{count}"
        self.taken.add(name)
        return name


def numeric_name(type: Numeric) -> str:
    return "bool" if type.scalar == "bool" else type.c_name


def declaration(type: Type, name: str, tags: Mapping[Record, str], qualifiers: Iterable[str] = ()) -> str:
    """Declares `name`; with an empty one, it is the type as a cast writes it."""
    match type:
        case ArrayOf(element, length):
            return declaration(element, f"{name}[{length}]", tags, qualifiers)
        case Pointer(target, space, const, volatile):
            inner = "*" + " ".join([*qualifiers, name])
            # With no space named, a device that lacks generic pointers reads it as it would the source.
            of_target = [f"__{space}"] * (space != "generic") + ["const"] * const + ["volatile"] * volatile
            return declaration(target, f"({inner})" if isinstance(target, ArrayOf) else inner, tags, of_target)
        case Numeric():
            base = numeric_name(type)
        case Record():
            base = tags[type]
        case Handle():
            base = type.name
        case Void():
            base = "void"
    return " ".join([*qualifiers, base, name]).rstrip()


def definition(record: Record, tags: Mapping[Record, str]) -> list[str]:
    lines = [f"{tags[record]} {{"]
    for field in record.fields:
        text = declaration(field.type, field.name, tags, ["volatile"] * field.volatile)
        if record.has_own_layout:
            # In a packed record, the greatest alignment that an offset has leads to that offset.
            text += f" __attribute__((aligned({math.gcd(field.offset, record.alignment)})))"
        lines.append(f"    {text};")
    return [*lines, f"}} __attribute__((packed, aligned({record.alignment})));" if record.has_own_layout else "};"]


def literal(number: Number) -> str:
    """Text of exactly that type and value, which needs no parentheses around it."""
    scalar, value = number.type.scalar, number.value
    if scalar not in _SUFFIXES:
        return f"(({numeric_name(number.type)}){int(value)})"
    if value == _LEAST.get(scalar) and scalar in _LEAST:
        return f"({value + 1}{_SUFFIXES[scalar]} - 1)"
    if not math.isfinite(value):
        name = "NAN" if math.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
        return f"(({numeric_name(number.type)}){name})"
    digits = _exact_digits(float(value)) if scalar.startswith("float") else str(value)
    return f"({digits}{_SUFFIXES[scalar]})" if digits.startswith("-") else digits + _SUFFIXES[scalar]


def _exact_digits(value: float) -> str:
    """Decimals if a few give the value exactly, so that no compiler has to round them."""
    is_short = abs(value) < 1e6 and (value * 16).is_integer()
    return repr(value) if is_short else re.sub(r"\.?0*p", "p", value.hex())
