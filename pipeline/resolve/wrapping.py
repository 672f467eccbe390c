"""Whether arithmetic in a narrow integer can wrap, by following the range of each value."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pipeline.expr.values import Late
from pipeline.ir.arrays import Host, Map, Term
from pipeline.resolve.promotion import is_float

NARROW_INTEGERS = ("int8", "uint8", "int16", "uint16")


def can_wrap(term: Term) -> bool:
    """Whether arithmetic in an 8- or 16-bit integer may leave the type's range."""
    if not isinstance(term, Map) or term.scalar not in NARROW_INTEGERS:
        return False
    if term.operation not in ("add", "subtract", "multiply", "negative", "power", "left_shift"):
        return False
    low, high = _exact_interval(term, 0)
    return bool(low < np.iinfo(term.scalar).min or high > np.iinfo(term.scalar).max)


def _interval(term: Term, depth: int) -> tuple[float, float]:
    if term.scalar == "bool":
        return 0, 1
    if is_float(term.scalar):
        return -np.inf, np.inf
    bounds = np.iinfo(term.scalar)
    low, high = _exact_interval(term, depth) if depth < 6 else (-np.inf, np.inf)
    return (low, high) if bounds.min <= low and high <= bounds.max else (bounds.min, bounds.max)


def _exact_interval(term: Term, depth: int) -> tuple[float, float]:
    if isinstance(term, Host) and not isinstance(term.value, Late):
        return term.value, term.value
    if not isinstance(term, Map):
        return -np.inf, np.inf
    intervals = [_interval(operand, depth + 1) for operand in term.operands]
    (a, b), (c, d) = intervals[0], intervals[-1]
    corners: Sequence[float] = (-np.inf, np.inf)
    match term.operation:
        case "cast":
            corners = (a, b)
        case "negative":
            corners = (-a, -b)
        case "add":
            corners = (a + c, b + d)
        case "subtract":
            corners = (a - d, b - c)
        case "multiply":
            corners = (a * c, a * d, b * c, b * d)
        case "minimum":
            corners = (min(a, c), min(b, d))
        case "maximum":
            corners = (max(a, c), max(b, d))
        case "where":
            corners = (*intervals[1], c, d)
        case "left_shift" | "right_shift" if c >= 0 and d < 64:
            sign = 1 if term.operation == "left_shift" else -1
            corners = [value * 2.0 ** (sign * count) // 1 for value in (a, b) for count in (c, d)]
        case "floor_divide" if c > 0:
            corners = (a // c, a // d, b // c, b // d)
        case "remainder" if c > 0:
            corners = (0, d - 1)
        case "bitwise_and" if c >= 0:
            corners = (0, d)
    return min(corners), max(corners)
