"""Where an integer expression would give a wrong number, as masks that the device can work out.

A mask is made only if the ranges of the values leave a doubt, so most expressions get none.
"""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto
from typing import TypeAlias

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.promotion import ArrayShape, ArrayValue, Operand, cast, elementwise
from pipeline.frontend.resolve.compute.wrapping import Intervals, range_of
from pipeline.ir.arrays import ArrayExpr, Host, Map, maps_bottom_up

INDEX_TYPE = "int64"
# The low bits of these operations' results hang only on the low bits of their operands.
_MODULAR = ("add", "subtract", "multiply", "negative", "positive", "invert", "bitwise_and", "bitwise_or", "bitwise_xor")


class Cause(Enum):
    NEGATIVE_POWER = auto()
    NEGATIVE_SHIFT = auto()
    ZERO_DIVISOR = auto()
    OVERFLOW = auto()
    HIGH_BITS = auto()  # an overflow that has left the low 64 bits right, which are all that a hash keeps


_TOO_LARGE = ("an integer does not fit in 64 bits", "work in floats, as in 2.0 ** i, or write uint64(i) to wrap around")
_WORDING = {
    Cause.NEGATIVE_POWER: ("an integer is raised to a negative power", "make the base a float, as in 2.0 ** n"),
    Cause.NEGATIVE_SHIFT: ("a shift count is negative", "guard it with x if c else y"),
    Cause.ZERO_DIVISOR: ("an integer is divided by zero", "guard it with x if c else y"),
    Cause.OVERFLOW: _TOO_LARGE,
    Cause.HIGH_BITS: _TOO_LARGE,
}

Masks: TypeAlias = dict[Cause, ArrayValue]


def as_faults(masks: Masks, text: str) -> list[Fault]:
    worded = [(masks[cause], *_WORDING[cause]) for cause in Cause if cause in masks]
    return [Fault(mask, Problem("expression-value", f'{what} in "{text}"', remedy)) for mask, what, remedy in worded]


def wrong_elements(value: ArrayValue, intervals: Intervals, as_python: bool) -> Masks:
    """By NumPy's rules only a negative power is wrong. `as_python` holds int64 to those of Python's integers."""
    found: dict[int, Masks] = {}
    for part in maps_bottom_up(value.term):
        masks = found[id(part)] = {}
        inherited = _inherited(part, [found.get(id(operand), {}) for operand in part.operands], intervals, value.shape)
        for cause, mask in (*inherited, *_own(part, intervals, value.shape, as_python)):
            masks[cause] = _do("|", masks[cause], mask) if cause in masks else mask
    return found.get(id(value.term), {})


def _do(operation: str, *operands: Operand) -> ArrayValue:
    return elementwise(operation, list(operands))


def _array(term: ArrayExpr, shape: ArrayShape) -> ArrayValue:
    return ArrayValue(term, () if isinstance(term, Host) else shape)


def _inherited(
    part: Map, operands: list[Masks], intervals: Intervals, shape: ArrayShape
) -> Iterator[tuple[Cause, ArrayValue]]:
    for position, masks in enumerate(operands):
        for cause, mask in masks.items():
            if part.operation == "where" and position:
                # The side that is not chosen does no harm.
                test = _array(part.operands[0], shape)
                yield cause, _do("&", mask, test if position == 1 else _do("not", test))
            elif cause is not Cause.HIGH_BITS:
                yield cause, mask
            elif not _keeps_only_low_bits(part, position, intervals):
                is_modular = part.operation in _MODULAR or (part.operation in ("power", "left_shift") and not position)
                yield (cause if is_modular else Cause.OVERFLOW), mask


def _keeps_only_low_bits(part: Map, position: int, intervals: Intervals) -> bool:
    other = part.operands[position - 1]
    low, high = intervals.of(other)
    if part.operation == "remainder":
        return position == 0 and low == high > 0 and low.bit_count() == 1
    if part.operation == "bitwise_and":
        return 0 <= low <= high <= range_of(INDEX_TYPE).high
    return part.operation == "cast" and "int" in part.scalar


def _own(part: Map, intervals: Intervals, shape: ArrayShape, as_python: bool) -> Iterator[tuple[Cause, ArrayValue]]:
    if "int" not in part.scalar:
        return
    first, last = part.operands[0], part.operands[-1]
    left, right, result = (_array(term, shape) for term in (first, last, part))
    low, high = intervals.of(last)
    if part.operation == "power" and low < 0 and not is_sign(first, intervals):
        yield Cause.NEGATIVE_POWER, _do("<", right, 0)
    if not as_python or part.scalar != INDEX_TYPE:
        return
    if part.operation in ("left_shift", "right_shift") and low < 0:
        yield Cause.NEGATIVE_SHIFT, _do("<", right, 0)
    if part.operation in ("floor_divide", "remainder") and low <= 0 <= high:
        yield Cause.ZERO_DIVISOR, _do("==", right, 0)
    if not range_of(INDEX_TYPE).holds(intervals.of(part)) and (mask := _overflow(part.operation, left, right, result)):
        yield Cause.HIGH_BITS, mask


def is_sign(base: ArrayExpr, intervals: Intervals) -> bool:
    """Whether it is 1 or -1, whose negative powers are integers too."""
    return intervals.of(base) in ((1, 1), (-1, -1))


def _overflow(operation: str, left: ArrayValue, right: ArrayValue, result: ArrayValue) -> ArrayValue | None:
    least = range_of(INDEX_TYPE).low
    match operation:
        case "add":
            return _do("!=", _do("<", result, left), _do("<", right, 0))
        case "subtract":
            return _do("!=", _do("<", result, left), _do(">", right, 0))
        case "negative" | "absolute":
            return _do("==", left, least)
        case "multiply":
            undone = _do("==", _do("//", result, left), right)
            return _do("where", _do("==", left, -1), _do("==", right, least), _do("and", left, _do("not", undone)))
        case "left_shift":
            return _do("!=", _do(">>", result, right), left)
        case "power":
            # The estimate is rough, but a result that is just too large has the wrong sign.
            estimate = _do("**", _do("abs", cast(left, "float32")), cast(right, "float32"))
            is_negative = _do("and", _do("<", left, 0), _do("&", right, 1))
            return _do("|", _do(">", estimate, 1.5 * 2**63), _do("!=", _do("<", result, 0), is_negative))
    return None
