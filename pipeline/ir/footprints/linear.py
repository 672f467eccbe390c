"""Terms as linear functions of the work-item, once a launch has fixed the arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pipeline.ir.effects import RANGE_AXES, Footprint, Term

Box: TypeAlias = tuple[tuple[int, int], ...]  # the first and last value on each axis

COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
}
_ON_CONSTANTS: dict[str, Callable[[int, int], int]] = {
    **COMPARISONS,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
    "&&": lambda left, right: bool(left and right),
    "||": lambda left, right: bool(left or right),
}


class Linear(NamedTuple):
    """`constant`, plus each axis times its slope. A constant has no slopes at all."""

    constant: int
    slopes: tuple[int, ...] = ()

    def plus(self, other: Linear) -> Linear:
        if not (self.slopes and other.slopes):
            return Linear(self.constant + other.constant, self.slopes or other.slopes)
        slopes = tuple(map(operator.add, self.slopes, other.slopes))
        return Linear(self.constant + other.constant, slopes if any(slopes) else ())

    def minus(self, other: Linear) -> Linear:
        return self.plus(other.times(-1))

    def times(self, factor: int) -> Linear:
        slopes = tuple([slope * factor for slope in self.slopes]) if factor else ()
        return Linear(self.constant * factor, slopes)

    def extremes(self, box: Box) -> tuple[int, int]:
        least = most = self.constant
        for slope, (first, last) in zip(self.slopes, box, strict=False):
            least += slope * (first if slope > 0 else last)
            most += slope * (last if slope > 0 else first)
        return least, most


@dataclass(frozen=True, slots=True)
class Launch:
    """The values that a footprint depends on. It is hashable, so answers can be remembered."""

    arguments: tuple[tuple[str, int], ...]
    size: tuple[int, ...]
    offset: tuple[int, ...]
    dimensions: int

    @staticmethod
    def of(footprint: Footprint, scalars: Mapping[str, int], size: tuple[int, ...], offset: tuple[int, ...]) -> Launch:
        return Launch(
            tuple([(name, int(scalars[name])) for name in footprint.arguments if name in scalars]),
            (*map(int, size), 1, 1, 1)[:RANGE_AXES],
            (*map(int, offset), 0, 0, 0)[:RANGE_AXES],
            len(size),
        )

    @property
    def box(self) -> Box:
        return tuple((first, first + size - 1) for first, size in zip(self.offset, self.size, strict=True))

    def linear(self, term: Term, box: Box) -> Linear | None:
        """The function that equals `term` everywhere in `box`, or None if there is no telling."""
        if not term.operands:
            value = self._leaf(term, box)
        elif term.operator == "?:":
            condition = self.linear(term.operands[0], box)
            if condition is None or condition.slopes:
                return None
            value = self.linear(term.operands[1 if condition.constant else 2], box)
        elif term.operator == "!":
            value = self.linear(Term("==", (term.operands[0], Term("constant"))), box)
        else:
            value = self.linear(term.operands[0], box)
            if value is not None and len(term.operands) == 2:
                right = self.linear(term.operands[1], box)
                value = None if right is None else _combined(term, value, right, box)
        return _in_type(value, term, box) if value is not None and term.bits else value

    def _leaf(self, term: Term, box: Box) -> Linear | None:
        match term.operator:
            case "constant":
                return Linear(term.value)
            case "axis":
                first, last = box[term.value]
                if first == last:
                    return Linear(first)
                return Linear(0, (0,) * term.value + (1,) + (0,) * (len(box) - term.value - 1))
            case "argument":
                return next((Linear(value) for name, value in self.arguments if name == term.name), None)
            case "size":
                return Linear(self.size[term.value])
            case "offset":
                return Linear(self.offset[term.value])
        return None


def _combined(term: Term, left: Linear, right: Linear, box: Box) -> Linear | None:
    symbol = term.operator
    if symbol == "+":
        return left.plus(right)
    if symbol == "-":
        return left.minus(right)
    if symbol == "*" and not left.slopes:
        return right.times(left.constant)
    if symbol in ("min", "max"):
        least, most = left.minus(right).extremes(box)
        if least < 0 < most:
            return None
        return left if (most <= 0) == (symbol == "min") else right
    if right.slopes:
        return None
    if symbol == "*":
        return left.times(right.constant)
    # OpenCL takes a shift's count modulo the width of the type.
    if symbol == "<<":
        return left.times(1 << right.constant % term.bits)
    if left.slopes:
        return None
    if symbol == ">>":
        return Linear(left.constant >> right.constant % term.bits)
    if symbol in ("/", "%"):
        return _divided(symbol, left.constant, right.constant)
    return Linear(int(_ON_CONSTANTS[symbol](left.constant, right.constant)))


def _divided(symbol: str, dividend: int, divisor: int) -> Linear | None:
    if divisor == 0:
        return None
    quotient = abs(dividend) // abs(divisor)
    if (dividend < 0) != (divisor < 0):
        quotient = -quotient
    return Linear(quotient if symbol == "/" else dividend - quotient * divisor)


def _in_type(value: Linear, term: Term, box: Box) -> Linear | None:
    """`value` wrapped into the term's type, provided that all of `box` wraps alike."""
    lowest = -(1 << (term.bits - 1)) if term.signed else 0
    least, most = value.extremes(box)
    turns = (least - lowest) >> term.bits
    if turns != (most - lowest) >> term.bits:
        return None
    if turns == 0:
        return value
    # Signed arithmetic that overflows is undefined.
    if term.operator == "fit" or (term.signed and term.operator not in ("convert", "constant")):
        return None
    return Linear(value.constant - (turns << term.bits), value.slopes)
