"""C's operators and OpenCL's pure functions.

Floats are computed only to tell stored values apart. Devices round differently, so no branch or index may rest on one.
"""

from __future__ import annotations

import re
from functools import reduce
from typing import Any

import numpy as np

from pipeline.ir.kernel.types import BOOL, INT, Pointer, Type
from pipeline.ir.rehearsal.values import ANYTHING, KNOWN, UNFOLLOWED, UNKNOWN, Lanes, chosen, least, truth, unless
from pipeline.support.dtypes import Numeric

COMPARISONS: dict[str, Any] = {
    "<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal, "==": np.equal, "!=": np.not_equal,
}  # fmt: skip
_PLAIN: dict[str, Any] = {
    "+": np.add, "-": np.subtract, "*": np.multiply, "&": np.bitwise_and, "|": np.bitwise_or, "^": np.bitwise_xor,
}  # fmt: skip
_CONVERSION = re.compile(r"convert_[a-z]+\d*")
# Each component of the result depends on that component of every argument.
_ELEMENTWISE = re.compile(
    r"(native_|half_)?(r?sqrt|exp(2|10|m1)?|log(2|10|1p)?|a?(sin|cos|tan)h?|pow[nr]?|recip|divide)"
    r"|fabs|fmin|fmax|min|max|clamp|fma|mad|hypot|floor|ceil|round|rint|trunc|atan2|fmod|erfc?|cbrt|convert_\w+"
)


def is_float(type: Type) -> bool:
    return isinstance(type, Numeric) and type.scalar.startswith("float")


def converted(value: Lanes, given: Type, type: Type) -> Lanes:
    if isinstance(type, Pointer):
        return value if isinstance(given, Pointer) or not np.any(value.data) else UNKNOWN
    if isinstance(given, Pointer) and type == BOOL:
        return from_truth(*truth(value), BOOL)
    if not (isinstance(type, Numeric) and isinstance(given, Numeric)):
        return UNKNOWN
    source = least(value.source, UNFOLLOWED) if is_float(given) and not is_float(type) else value.source
    return Lanes(value.data.astype(type.scalar), source)


def from_truth(yes: Any, no: Any, type: Numeric) -> Lanes:
    return Lanes(yes.astype(type.scalar), unless(~(yes | no), KNOWN))


def unary(operator: str, type: Numeric, value: Lanes, given: Type) -> Lanes:
    if operator == "!":
        return UNKNOWN if type.lanes > 1 or is_float(given) else from_truth(*truth(value)[::-1], type)
    data = value.data.astype(type.scalar)
    return Lanes(-data if operator == "-" else ~data if operator == "~" else data, value.source)


def compared(operator: str, type: Numeric, left: Lanes, right: Lanes, given: Type) -> Lanes:
    if left.region is not right.region:
        return UNKNOWN
    source = least(left.source, right.source)
    data = COMPARISONS[operator](left.data, right.data).astype(type.scalar)
    return Lanes(-data if type.lanes > 1 else data, least(source, UNFOLLOWED) if is_float(given) else source)


def binary(operator: str, type: Numeric, left: Lanes, right: Lanes) -> Lanes:
    source = least(left.source, right.source)
    if source is ANYTHING or type == BOOL or operator in ("&&", "||"):
        return UNKNOWN
    a, b = left.data.astype(type.scalar, copy=False), right.data.astype(type.scalar, copy=False)
    if is_float(type):
        return Lanes(a / b if operator == "/" else _PLAIN[operator](a, b), source)
    if source is not KNOWN:
        if operator == "*":
            source = unless(truth(left)[1] | truth(right)[1], source, UNFOLLOWED)
        elif operator not in ("+", "-", "^"):  # it may drop the very bits that differ, or that nothing wrote
            source = unless(source < UNFOLLOWED, source)
    if operator in ("/", "%"):
        undefined = b == 0
        b = np.where(undefined, np.ones_like(b), b)
        rest = np.fmod(a, b)
        return Lanes(rest if operator == "%" else (a - rest) // b, unless(undefined, source))
    if operator in ("<<", ">>"):
        b = b & (8 * a.itemsize - 1)
        return Lanes(a << b if operator == "<<" else a >> b, source)
    data = _PLAIN[operator](a, b)
    if type == INT and operator in "+-*":  # a compiler may take it that this never overflows
        source = unless(_PLAIN[operator](a, b, dtype=np.int64) != data, source, least(source, UNFOLLOWED))
    return Lanes(data, source)


def pure_call(name: str, type: Numeric, values: list[Lanes], given: list[Type]) -> Lanes:
    if _CONVERSION.fullmatch(name):
        return converted(values[0], given[0], type)
    if not is_float(type):
        match name, values:
            case "min" | "max", [left, right]:
                pick = np.minimum if name == "min" else np.maximum
                a, b = left.data.astype(type.scalar), right.data.astype(type.scalar)
                return Lanes(pick(a, b), least(left.source, right.source))
            case "clamp", [value, low, high]:
                return pure_call("min", type, [pure_call("max", type, [value, low], given), high], given)
            case "mul24" | "mad24", [left, right, *addend]:
                too_wide = (np.abs(left.data) >= 1 << 23) | (np.abs(right.data) >= 1 << 23)
                product = binary("*", type, left, right)
                product = Lanes(product.data, unless(too_wide, product.source))
                return binary("+", type, product, addend[0]) if addend else product
            case "abs", [value]:
                return Lanes(np.abs(value.data).astype(type.scalar), value.source)
    if name == "select":
        return selected(values[2], given[2], values[1], values[0])
    if _ELEMENTWISE.fullmatch(name):
        return Lanes(UNKNOWN.data, reduce(least, (value.source for value in values), UNFOLLOWED))
    return UNKNOWN


def selected(condition: Lanes, given: Type, then: Lanes, otherwise: Lanes) -> Lanes:
    """A vector chooses by each component's top bit."""
    if isinstance(given, Numeric) and given.lanes > 1:
        condition = Lanes(condition.data.astype(given.scalar.removeprefix("u")) < 0, condition.source)
    yes, no = truth(condition)
    return chosen(yes, then, chosen(no, otherwise, UNKNOWN))
