"""Whether integer arithmetic can wrap, by following the range of each value."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pipeline.expr.values import Late
from pipeline.frontend.resolve.compute.promotion import is_float
from pipeline.ir.arrays import ArrayExpr, Host, Map, Position, maps_bottom_up

NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")
WRAPPING = ("add", "subtract", "multiply", "negative", "power", "left_shift")


class Interval(NamedTuple):
    """The integers from `low` to `high`, both included."""

    low: int
    high: int

    def holds(self, other: Interval) -> bool:
        return self.low <= other.low and other.high <= self.high

    def misses(self, other: Interval) -> bool:
        return other.high < self.low or self.high < other.low


_UNBOUNDED = Interval(-(2**65), 2**65)  # stands for whatever no type holds


def range_of(scalar: str) -> Interval:
    if is_float(scalar):
        return _UNBOUNDED
    return Interval(0, 1) if scalar == "bool" else Interval(int(np.iinfo(scalar).min), int(np.iinfo(scalar).max))


class Intervals:
    """The range of each part of a term. `indices` are those along each axis. The type `unbounded` never wraps."""

    def __init__(self, term: ArrayExpr, indices: Sequence[Interval] = (), unbounded: str | None = None) -> None:
        self._indices, self._unbounded = indices, unbounded
        self._known: dict[int, Interval] = {}
        for part in maps_bottom_up(term):
            self._known[id(part)] = _result(
                part.operation, [self.of(operand) for operand in part.operands], part.scalar
            )

    def before_wrapping(self, part: ArrayExpr) -> Interval:
        if isinstance(part, Map):
            return self._known[id(part)]
        if isinstance(part, Host) and not isinstance(part.value, Late) and not is_float(part.scalar):
            return Interval(int(part.value), int(part.value))
        if isinstance(part, Position) and part.fill_index is not None and self._indices:
            return self._indices[part.fill_index]
        if isinstance(part, Position) and part.size:
            return Interval(0, part.size - 1)
        return range_of(part.scalar)

    def of(self, part: ArrayExpr) -> Interval:
        exact, whole = self.before_wrapping(part), range_of(part.scalar)
        is_cast = isinstance(part, Map) and part.operation == "cast"
        return exact if whole.holds(exact) or (part.scalar == self._unbounded and not is_cast) else whole


def can_wrap(term: ArrayExpr) -> bool:
    """Whether arithmetic in an 8- or 16-bit integer may leave the type's range."""
    if not isinstance(term, Map) or term.scalar not in NARROW_INTEGERS or term.operation not in WRAPPING:
        return False
    return not range_of(term.scalar).holds(Intervals(term).before_wrapping(term))


def _result(operation: str, operands: list[Interval], scalar: str) -> Interval:
    if is_float(scalar) or scalar == "bool":
        return range_of(scalar)
    (a, b), (c, d) = operands[0], operands[-1]
    corners: Sequence[int] = _UNBOUNDED if operation in WRAPPING else range_of(scalar)
    match operation:
        case _ if operation in WRAPPING and _UNBOUNDED in operands:
            pass
        case "cast" | "positive":
            corners = (a, b)
        case "negative":
            corners = (-a, -b)
        case "absolute":
            corners = (max(a, -b, 0), max(-a, b))
        case "add":
            corners = (a + c, b + d)
        case "subtract":
            corners = (a - d, b - c)
        case "multiply":
            corners = (a * c, a * d, b * c, b * d)
        case "power" if -1 <= a <= b <= 1:
            corners = (-1 if a < 0 else 0, 1)
        case "power" if 0 <= c <= d <= 64:
            largest = max(-a, b) ** d
            corners = (-largest, largest) if a < 0 else (min(a**c, a**d), largest)
        case "minimum":
            corners = (min(a, c), min(b, d))
        case "maximum":
            corners = (max(a, c), max(b, d))
        case "where":
            corners = (*operands[1], c, d)
        case "left_shift" if 0 <= c <= d <= 64:
            corners = (a << c, a << d, b << c, b << d)
        case "right_shift" if c >= 0:
            corners = [value >> min(count, 66) for value in (a, b) for count in (c, d)]
        case "floor_divide" if c > 0:
            corners = (a // c, a // d, b // c, b // d)
        case "remainder" if c > 0:
            corners = (0, d - 1)
        case "bitwise_and" if a >= 0 or c >= 0:
            corners = (0, min(high for low, high in operands if low >= 0))
        case "bitwise_or" | "bitwise_xor" if a >= 0 and c >= 0:
            corners = (0, 2 ** max(b, d).bit_length() - 1)
    found = Interval(min(corners), max(corners))
    return found if _UNBOUNDED.holds(found) else _UNBOUNDED
