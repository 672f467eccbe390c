"""Python's arithmetic as device code.

Integers are `long`, and floats `double`. Where Python would raise, or would give a number that those cannot hold,
the code sets `failed`. The host then does that step itself, so errors and rare values need no second definition here.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import TypeVar

import numpy as np

from pipeline.expr.functions import COMPARISONS
from pipeline.expr.values import Kind, widest
from pipeline.ir.folds import LARGEST_INTEGER
from pipeline.ir.kernel.build import LONG, ULONG, BlockBuilder, Proxy, binary, builtin, choose, number, unary
from pipeline.ir.kernel.types import INT
from pipeline.support.dtypes import C_NAMES, Numeric

DOUBLE = Numeric("float64")
EXACT_IN_DOUBLE = 1 << 53
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class DeviceValue:
    code: Proxy
    kind: Kind
    low: int = -LARGEST_INTEGER  # of an integer, unless `failed` is set
    high: int = LARGEST_INTEGER
    is_mixed: bool = False  # Python's type may be narrower than `kind`, as that of max(x, 0) is

    @property
    def is_float(self) -> bool:
        return self.kind == "float"


def literal(constant: int) -> DeviceValue:
    return DeviceValue(number(int(constant), LONG), "bool" if isinstance(constant, bool) else "int", constant, constant)


def type_of(kind: Kind) -> Numeric:
    return DOUBLE if kind == "float" else LONG


class PythonArithmetic:
    def __init__(self, code: BlockBuilder, use_doubles: Callable[[], None]) -> None:
        self._code, self._use_doubles = code, use_doubles
        self.failed = code.declare("failed", 0)
        self.may_fail = False

    def require(self, condition: Proxy) -> None:
        self.may_fail = True
        self._code.assign(self.failed, unary("!", condition), "|")

    def within(self, found: DeviceValue, low: int, high: int) -> DeviceValue:
        """After a failure it is `low`, so that later arithmetic stays defined."""
        if low <= found.low and found.high <= high:
            return found
        fits = self._code.declare("fits", (found.code >= low).and_(found.code <= high))
        self.require(fits)
        low, high = min(max(low, found.low), high), max(min(high, found.high), low)
        return replace(found, code=self._code.declare("value", choose(fits, found.code, low)), low=low, high=high)

    def only_if(self, condition: Proxy, branch: Callable[[], _Result]) -> _Result:
        """Python does not evaluate a branch that is not taken, so its failures do not count."""
        before = self._code.declare("failed", self.failed)
        found = branch()
        self._code.assign(self.failed, choose(condition, self.failed, before))
        return found

    def _bool(self, condition: Proxy) -> DeviceValue:
        return DeviceValue(self._code.declare("value", condition.to(LONG)), "bool", 0, 1)

    def _float(self, code: Proxy) -> DeviceValue:
        self._use_doubles()
        return DeviceValue(self._code.declare("value", code), "float")

    def _integer(self, code: Proxy, *extremes: int) -> DeviceValue:
        found = DeviceValue(self._code.declare("value", code), "int", min(extremes), max(extremes))
        return self.within(found, -LARGEST_INTEGER, LARGEST_INTEGER)

    def _truncated(self, whole: Proxy) -> DeviceValue:
        fits = self._code.declare("fits", builtin("fabs", DOUBLE, whole) <= LARGEST_INTEGER)
        self.require(fits)
        return DeviceValue(self._code.declare("value", choose(fits, whole, 0).to(LONG)), "int")

    def _as_double(self, found: DeviceValue) -> Proxy:
        self._use_doubles()
        return found.code if found.is_float else self.within(found, -EXACT_IN_DOUBLE, EXACT_IN_DOUBLE).code.to(DOUBLE)

    def _either(self, condition: Proxy, first: DeviceValue, second: DeviceValue) -> DeviceValue:
        kind = widest([first.kind, second.kind])
        sides = [self._as_double(side) if kind == "float" else side.code for side in (first, second)]
        return DeviceValue(
            self._code.declare("value", choose(condition, *sides)),
            kind,
            min(first.low, second.low),
            max(first.high, second.high),
            first.is_mixed or second.is_mixed or first.kind != second.kind,
        )

    def _position(self, index: DeviceValue, size: DeviceValue) -> DeviceValue:
        position = self._code.declare("value", choose(index.code < 0, index.code + size.code, index.code))
        fits = self._code.declare("fits", (position >= 0).and_(position < size.code))
        self.require(fits)
        return self._integer(choose(fits, position, 0), 0, max(0, size.high - 1))

    def _on_any(self, name: str, found: list[DeviceValue]) -> DeviceValue | None:
        first = found[0]
        if name in COMPARISONS:
            return self._bool(self._compare(name, *found))
        if name in ("min", "max") and found[1:]:
            beats = "<" if name == "min" else ">"
            return reduce(lambda best, other: self._either(self._compare(beats, other, best), other, best), found)
        match name:
            case "clip":
                raised = self._either(self._compare(">", found[1], first), found[1], first)
                return self._either(self._compare("<", found[2], raised), found[2], raised)
            case "where":
                return self._either(first.code.ne(0), found[1], found[2])
            case "not" | "bool":
                return self._bool(first.code.eq(0) if name == "not" else first.code.ne(0))
            case "isnan":
                return self._bool(builtin("isnan", INT, self._as_double(first)).ne(0))
            case "float" | "float64":
                return self._float(self._as_double(first))
            case "float32":
                rounded = self._code.declare("value", self._as_double(first).to(Numeric("float32")))
                return self._float(rounded.to(DOUBLE))
            case "sqrt":
                self.require(unary("!", first.code < 0))
                return self._float(builtin("sqrt", DOUBLE, self._as_double(first)))
            case "/":
                self.require(found[1].code.ne(0))
                return self._float(self._as_double(first) / self._as_double(found[1]))
            case "floor" | "ceil" | "int" | "round" if not found[1:]:
                if not first.is_float:
                    return replace(first, kind="int", is_mixed=False)
                function = {"int": "trunc", "round": "rint"}.get(name, name)
                return self._truncated(self._code.declare("value", builtin(function, DOUBLE, first.code)))
            case _ if name in C_NAMES and name != "float16":
                # A value that the cast would wrap or saturate is left to the host.
                whole = self._truncated(builtin("trunc", DOUBLE, first.code)) if first.is_float else first
                limits = np.iinfo(name)
                fitted = self.within(
                    whole, max(int(limits.min), -LARGEST_INTEGER), min(int(limits.max), LARGEST_INTEGER)
                )
                return replace(fitted, kind="int", is_mixed=False)
        return None

    def _compare(self, operator: str, left: DeviceValue, right: DeviceValue) -> Proxy:
        if left.is_float or right.is_float:
            return binary(operator, self._as_double(left), self._as_double(right))
        return binary(operator, left.code, right.code)

    def _on_floats(self, name: str, found: list[DeviceValue]) -> DeviceValue | None:
        if name in ("+", "-", "*"):
            return self._float(binary(name, self._as_double(found[0]), self._as_double(found[1])))
        if name == "abs":
            return self._float(builtin("fabs", DOUBLE, found[0].code))
        if name in ("negative", "positive"):
            return self._float(-found[0].code if name == "negative" else found[0].code)
        return None

    def _on_integers(self, name: str, left: DeviceValue, *others: DeviceValue) -> DeviceValue | None:
        if not others:
            match name:
                case "negative":
                    return self._integer(-left.code, -left.low, -left.high)
                case "positive":
                    return self._integer(left.code, left.low, left.high)
                case "~":
                    return self._integer(~left.code, ~left.low, ~left.high)
                case "abs":
                    return self._integer(choose(left.code < 0, -left.code, left.code), 0, max(-left.low, left.high))
            return None
        right = others[0]
        match name:
            case "+":
                return self._integer(left.code + right.code, left.low + right.low, left.high + right.high)
            case "-":
                return self._integer(left.code - right.code, left.low - right.high, left.high - right.low)
            case "*":
                return self._product(left, right)
            case "//" | "%":
                return self._divided(left, right)[name == "%"]
            case "ceil_div" | "round_up":
                quotient = self._divided(self._integer(-left.code, -left.low, -left.high), right)[0]
                raised = self._integer(-quotient.code, -quotient.low, -quotient.high)
                return raised if name == "ceil_div" else self._product(raised, right)
            case "&" | "|" | "^":
                most = 1 << max(max(-each.low, each.high).bit_length() for each in (left, right))
                low = 0 if min(left.low, right.low) >= 0 else -most
                result = self._integer(binary(name, left.code, right.code), low, most - 1)
                kinds = [each.kind for each in (left, right)]
                return replace(result, kind=widest(kinds), is_mixed=left.is_mixed or right.is_mixed)
            case ">>":
                count = self.within(right, 0, 63)
                return self._integer(left.code >> count.code, min(left.low, 0), max(left.high, 0))
            case "<<":
                count = self.within(right, 0, 60)
                return self._product(left, self._integer(number(1, LONG) << count.code, 1, 1 << count.high))
            case "**" | "pow":
                return self._power(left, self.within(right, 0, 63))
            case "fitted":
                self.require(left.code.eq(1).or_(left.code.eq(right.code)))
                return right
            case "broadcast":
                self.require(left.code.eq(right.code).or_(left.code.eq(1)).or_(right.code.eq(1)))
                return self._either(left.code.eq(1), right, left)
        return None

    def _product(self, left: DeviceValue, right: DeviceValue) -> DeviceValue:
        corners = [one * other for one in (left.low, left.high) for other in (right.low, right.high)]
        if max(map(abs, corners)) <= LARGEST_INTEGER:
            return self._integer(left.code * right.code, *corners)
        zeros = [builtin("clz", ULONG, builtin("abs", ULONG, each.code)) for each in (left, right)]
        fits = self._code.declare("fits", zeros[0] + zeros[1] >= 129 - LARGEST_INTEGER.bit_length())
        self.require(fits)
        low, high = max(min(corners), -LARGEST_INTEGER), min(max(corners), LARGEST_INTEGER)
        return self._integer(choose(fits, left.code, 0) * right.code, low, high, 0)

    def _divided(self, left: DeviceValue, right: DeviceValue) -> tuple[DeviceValue, DeviceValue]:
        """C rounds a quotient towards zero, and Python down."""
        divisor = right.code
        if right.low <= 0 <= right.high:
            self.require(divisor.ne(0))
            divisor = self._code.declare("value", choose(divisor.ne(0), divisor, 1))
        most = max(-left.low, left.high)
        quotient = self._code.declare("value", left.code / divisor)
        if left.low >= 0 and right.low >= 0:
            extremes = [0, most // max(1, right.low)]
        else:
            rest = self._code.declare("value", left.code - quotient * divisor)
            self._code.assign(quotient, rest.ne(0).and_((rest ^ divisor) < 0).to(LONG), "-")
            extremes = [-most, most]
        remainder = left.code - quotient * divisor
        return self._integer(quotient, *extremes), self._integer(remainder, min(0, right.low), max(0, right.high))

    def _power(self, base: DeviceValue, exponent: DeviceValue) -> DeviceValue:
        result = DeviceValue(self._code.declare("value", number(1, LONG)), "int")
        with self._code.for_("factor", number(0, LONG), lambda done: done < exponent.code):
            self._code.assign(result.code, self._product(result, base).code)
        return result
