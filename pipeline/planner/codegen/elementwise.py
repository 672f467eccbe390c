"""NumPy's elementwise operations in the kernel IR, for scalars and vectors alike.

An operand may be used more than once, so it is a variable. A bool is a uchar of 0 or 1, and a half is a float that is
rounded after each operation.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.build import UINT, Proxy, binary, builtin, call, choose, number, truth_type, vector
from pipeline.ir.kernel.types import INT
from pipeline.planner.codegen.helpers import helper_function
from pipeline.planner.codegen.templates import DeviceTraits, held_as
from pipeline.support.dtypes import Numeric, in_opencl

_COMPARISONS = {
    "equal": "==",
    "not_equal": "!=",
    "less": "<",
    "less_equal": "<=",
    "greater": ">",
    "greater_equal": ">=",
}
_ARITHMETIC = {"add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
_BITWISE = {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_LOGICAL = {"add": "|", "maximum": "|", "multiply": "&", "minimum": "&", **_BITWISE}
_RENAMED = {"absolute": "fabs", "power": "pow"}


class Dialect(NamedTuple):
    """Writes operations at one vector width. The functions that it calls are added to `helpers`."""

    device: DeviceTraits
    helpers: dict[tuple[str, str], ir.Function]
    width: int = 1

    @property
    def single(self) -> Dialect:
        return self._replace(width=1)

    def type(self, scalar: str) -> Numeric:
        return in_opencl(Numeric("uint8" if scalar == "bool" else held_as(scalar, self.device.has_double), self.width))

    def literal(self, value: float, scalar: str) -> Proxy:
        return number(value, self.type(scalar))

    def choose(self, test: Proxy, yes: Proxy, no: Proxy) -> Proxy:
        """`test` is the result of a comparison, which for a vector has all bits set."""
        if self.width == 1:
            return choose(test, yes, no).to(yes.type)
        return builtin("select", yes.type, no, yes, test.to(truth_type(yes.type)))

    def by_lane(self, helper: str, operands: Sequence[Proxy]) -> Proxy:
        key = helper, operands[0].numeric.scalar
        if key not in self.helpers:
            self.helpers[key] = helper_function(helper, Numeric(key[1]))
        return self._in_parts(partial(call, self.helpers[key]), operands)

    def _in_parts(self, function: Callable[..., Proxy], operands: Sequence[Proxy], lanes: int = 1) -> Proxy:
        if self.width == 1:
            return function(*operands)
        parts = (range(start, start + lanes) for start in range(0, self.width, lanes))
        return vector(operands[0].numeric, *(function(*(each.lanes(*part) for each in operands)) for part in parts))

    def apply(self, operation: str, operands: Sequence[Proxy], result: str) -> Proxy:
        return self._apply(operation, operands, result).to(self.type(result))

    def _apply(self, operation: str, operands: Sequence[Proxy], result: str) -> Proxy:
        """A narrow integer may come back as an `int`."""
        first, last = operands[0], operands[-1]
        if operation == "cast":
            return self._cast(first, result)
        if operation == "complex":
            lanes = (part.lanes(lane) for lane in range(self.width) for part in operands)
            return vector(self.type(result), *(lanes if self.width > 1 else operands))
        if operation in ("real", "imag"):
            return first.lanes(*range(int(operation == "imag"), 2 * self.width, 2))
        if operation == "where":
            return self.choose(first.ne(0), operands[1], last)
        if operation in _COMPARISONS:
            return self._truth(binary(_COMPARISONS[operation], first, last))
        if operation == "isnan":
            return self._truth(first.ne(first))
        if result == "bool":
            if operation == "invert":
                return first ^ 1
            return binary(_LOGICAL[operation], first, last) if operation in _LOGICAL else first
        if operation == "positive":
            return first
        return self._float(operation, operands) if result.startswith("float") else self._integer(operation, operands)

    def _truth(self, test: Proxy) -> Proxy:
        return test if self.width == 1 else -test

    def _float(self, operation: str, operands: Sequence[Proxy]) -> Proxy:
        first, last = operands[0], operands[-1]
        if operation in _ARITHMETIC:
            return binary(_ARITHMETIC[operation], first, last)
        if operation == "negative":
            return -first
        if operation in ("minimum", "maximum"):
            # Unlike fmin and fmax, NumPy passes a NaN on.
            wins = first < last if operation == "minimum" else first > last
            return self.choose(wins | first.ne(first), first, last)
        if operation in ("floor_divide", "remainder"):
            return self.by_lane(operation, operands)
        function = partial(_maths, _RENAMED.get(operation, operation.replace("arc", "a")))
        if operation in ("sin", "cos", "tan") and self.device.is_cpu and self.width > 1:
            # In PoCL 3, one lane of 2 ** 23 or more spoils the results of the small ones beside it.
            moderate = builtin("all", INT, _maths("fabs", first) < 2**23)
            return choose(moderate, function(*operands), self._in_parts(function, operands))
        if operation == "power" and self.device.is_cpu and self.width > 4 and first.numeric.scalar == "float64":
            # In PoCL 3 with AVX-512, a base such as 0 or NaN spoils another lane. Four lanes are right, but slower.
            normal = builtin("all", INT, builtin("isnormal", truth_type(first.type), first))
            return choose(normal, function(*operands), self._in_parts(function, operands, lanes=4))
        return function(*operands)

    def _integer(self, operation: str, operands: Sequence[Proxy]) -> Proxy:
        first, last, own = operands[0], operands[-1], operands[0].numeric
        if operation in _BITWISE:
            return binary(_BITWISE[operation], first, last)
        if operation == "invert":
            return ~first
        if operation in ("minimum", "maximum"):
            return _maths(operation[:3], first, last)
        if operation == "absolute":
            return self.choose(first < 0, self._integer("negative", operands), first)
        if operation == "negative":
            return self._integer("subtract", [number(0, own), first])
        if operation not in _ARITHMETIC:
            return self.by_lane(operation, operands)
        # Signed overflow is undefined in C, and wraps in NumPy.
        symbol, unsigned = _ARITHMETIC[operation], Numeric("u" + own.scalar.removeprefix("u"), self.width)
        if self.width == 1 and own.itemsize < 4:
            return binary(symbol, first.to(UINT), last.to(UINT)).to(own)
        return binary(symbol, first.reinterpreted(unsigned), last.reinterpreted(unsigned)).reinterpreted(own)

    def _cast(self, value: Proxy, result: str) -> Proxy:
        given, wanted = value.numeric, self.type(result)
        if result == "bool":
            return self._truth(value.ne(0))
        if result == "float16" and given.scalar == "float64":
            # By way of float it would be rounded twice.
            value = self.by_lane("round_to_half", [value])
        if result.startswith("float") or not given.scalar.startswith("float"):
            return value if given == wanted else _converted(value, wanted)
        # Drivers differ on convert_sat at the edges and on NaN, so only values in range are converted.
        bounds, held = np.iinfo(result), np.dtype(given.scalar).type
        beyond = float(bounds.max + 1)
        low, high = number(bounds.min, given), number(np.nextafter(held(beyond), held(0)), given)
        inside = self.choose(value.ne(value), number(0, given), _maths("min", _maths("max", value, low), high))
        return self.choose(value >= beyond, number(bounds.max, wanted), _converted(inside, wanted))


def _maths(name: str, *operands: Proxy) -> Proxy:
    return builtin(name, operands[0].type, *operands)


def _converted(value: Proxy, type: Numeric) -> Proxy:
    return builtin(f"convert_{type.c_name}", type, value)
