"""The values that a compiler's front end works out. Floats are worked in double, so they are close but not exact."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.types import Record
from pipeline.support.dtypes import Numeric

_UNARY: dict[str, Callable[[Any], Any]] = {"+": operator.pos, "-": operator.neg, "~": operator.inv, "!": operator.not_}
_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "%": math.fmod,
    "&": operator.and_, "|": operator.or_, "^": operator.xor,
    "<<": lambda left, right: left << right % 64, ">>": lambda left, right: left >> right % 64,
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "&&": lambda left, right: bool(left and right), "||": lambda left, right: bool(left or right),
}  # fmt: skip


class ConstantValues:
    def __init__(self, declarations: Iterable[ir.Declare]) -> None:
        """Each variable's declaration comes after those that it uses."""
        self._initial: dict[ir.Expr, ir.Expr] = {}
        for declare in declarations:
            variable, initial = declare.variable, declare.initial
            if initial and (variable.const or variable.space == "constant") and not variable.volatile:
                if not isinstance(initial.type, Numeric):
                    self._initial[variable] = initial
                elif (value := self.of(initial)) is not None:
                    self._initial[variable] = ir.Number(initial.type, value)

    def of(self, expression: ir.Expr) -> float | None:
        """Of a scalar, or of a vector whose lanes are all the same."""
        type = expression.type
        with suppress(ArithmeticError, ValueError):  # such as a division by zero
            if isinstance(type, Numeric) and (value := self._unconverted(expression)) is not None:
                return _converted(value, type)
        return None

    def _unconverted(self, expression: ir.Expr) -> Any:
        match expression:
            case ir.Number(_, value):
                return value
            case ir.VendorConstant(_, "NAN"):
                return math.nan
            case ir.Load(_, place) if held := self._held(place):
                return self.of(held)
            case ir.Convert(_, operand):
                return self.of(operand)
            case ir.Construct(_, parts) if len(values := set(map(self.of, parts))) == 1:
                return values.pop()
            case ir.UnaryOp(_, symbol, operand) if (only := self.of(operand)) is not None:
                return _UNARY[symbol](only)
            case ir.BinaryOp(_, symbol, left, right) if symbol in _BINARY and (second := self.of(right)) is not None:
                return None if (first := self.of(left)) is None else _BINARY[symbol](first, second)
            case ir.Ternary(_, condition, then, otherwise) if (truth := self.of(condition)) is not None:
                return self.of(then if truth else otherwise)
        return None

    def _held(self, place: ir.Expr) -> ir.Expr | None:
        if isinstance(place, ir.Variable):
            return self._initial.get(place)
        if not isinstance(place, ir.Element | ir.Member) or not isinstance(
            whole := self._held(place.base), ir.Construct
        ):
            return None
        if isinstance(place, ir.Element):
            position = self.of(place.index)
        else:
            names = [field.name for field in whole.type.fields] if isinstance(whole.type, Record) else []
            position = names.index(place.name)
        return whole.parts[int(position)] if position is not None and 0 <= position < len(whole.parts) else None


def _converted(value: float, type: Numeric) -> float:
    if type.scalar.startswith("float"):
        return float(value)
    if type.scalar == "bool":
        return int(bool(value))
    count = 1 << 8 * Numeric(type.scalar).itemsize
    least = 0 if type.scalar.startswith("u") else -count // 2
    return (int(value) - least) % count + least
