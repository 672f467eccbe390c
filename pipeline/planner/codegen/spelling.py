"""NumPy's elementwise operations in OpenCL C, for scalars and vectors alike.

Operands are always names of typed variables. A bool is a uchar of 0 or 1, and a half is a float that is
rounded after each operation.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.ir.target import Target
from pipeline.planner.codegen.helpers import helper_source
from pipeline.support.dtypes import C_NAMES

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
_RENAMED = {"absolute": "fabs", "arctan2": "atan2", "power": "pow"}
_MASKS = {1: "char", 2: "short", 4: "int", 8: "long"}
LANES = "0123456789abcdef"


@dataclass(frozen=True)
class Dialect:
    """Spells operations at one vector width. The functions that it calls are added to `helpers`."""

    target: Target
    helpers: dict[str, str]
    width: int = 1

    @property
    def suffix(self) -> str:
        return "" if self.width == 1 else str(self.width)

    def scalar(self, scalar: str) -> str:
        """The type in which values of `scalar` are held."""
        narrowed = scalar == "float16" or (scalar == "float64" and not self.target.has_double)
        return "float32" if narrowed else scalar

    def type(self, scalar: str) -> str:
        return C_NAMES[self.scalar(scalar)] + self.suffix

    def literal(self, value: Any, scalar: str) -> str:
        held = self.scalar(scalar)
        if not held.startswith("float"):
            # The least long cannot be written as one literal.
            digits = f"{int(value)}UL" if value >= 0 else f"({int(value) + 1}L - 1)"
            return f"({self.type(scalar)})(({C_NAMES[held]}){digits})"
        with np.errstate(over="ignore"):
            number = float(np.dtype(held).type(value))
        special = "NAN" if np.isnan(number) else "INFINITY" if number > 0 else "-INFINITY"
        digits = number.hex() + "f" * (held == "float32") if np.isfinite(number) else f"({C_NAMES[held]})({special})"
        return f"({self.type(scalar)})({digits})"

    def choose(self, test: str, yes: str, no: str, scalar: str) -> str:
        """`test` is the result of a comparison, which for a vector has all bits set."""
        if self.width == 1:
            return f"({self.type(scalar)})(({test}) ? {yes} : {no})"
        mask = _MASKS[np.dtype(self.scalar(scalar)).itemsize]
        return f"select({no}, {yes}, convert_{mask}{self.width}({test}))"

    def truth(self, test: str) -> str:
        return f"(uchar)({test})" if self.width == 1 else f"convert_uchar{self.width}(-({test}))"

    def by_lane(self, helper: str, operands: list[str], scalar: str) -> str:
        name = f"{helper}_{C_NAMES[self.scalar(scalar)]}"
        self.helpers.setdefault(name, helper_source(helper, name, self.scalar(scalar)))
        return self._in_parts(name, operands, scalar)

    def _in_parts(self, name: str, operands: list[str], scalar: str, lanes: int = 1) -> str:
        if self.width == 1:
            return f"{name}({', '.join(operands)})"
        parts = [LANES[start : start + lanes] for start in range(0, self.width, lanes)]
        calls = [f"{name}({', '.join(f'{operand}.s{part}' for operand in operands)})" for part in parts]
        return f"({self.type(scalar)})({', '.join(calls)})"

    def spell(self, operation: str, operands: list[str], given: str, result: str) -> str:
        """`given` is the type of the first operand."""
        first, last = operands[0], operands[-1]
        if operation == "cast":
            return self._cast(first, given, result)
        if operation == "where":
            return self.choose(f"{first} != {self.literal(0, 'bool')}", operands[1], last, result)
        if operation in _COMPARISONS:
            return self.truth(f"{first} {_COMPARISONS[operation]} {last}")
        if operation == "isnan":
            return self.truth(f"{first} != {first}")
        if result == "bool":
            if operation == "invert":
                return f"{first} ^ {self.literal(1, 'bool')}"
            return f"{first} {_LOGICAL[operation]} {last}" if operation in _LOGICAL else first
        if operation == "positive":
            return first
        spell_kind = self._float if result.startswith("float") else self._integer
        return spell_kind(operation, operands, result)

    def _float(self, operation: str, operands: list[str], scalar: str) -> str:
        first, last = operands[0], operands[-1]
        if operation in _ARITHMETIC:
            return f"{first} {_ARITHMETIC[operation]} {last}"
        if operation == "negative":
            return f"-{first}"
        if operation in ("minimum", "maximum"):
            # Unlike fmin and fmax, NumPy passes a NaN on.
            wins = "<" if operation == "minimum" else ">"
            return self.choose(f"({first} {wins} {last}) | ({first} != {first})", first, last, scalar)
        if operation in ("floor_divide", "remainder"):
            return self.by_lane(operation, operands, scalar)
        call = f"{_RENAMED.get(operation, operation)}({', '.join(operands)})"
        if operation in ("sin", "cos", "tan") and self.target.is_cpu and self.width > 1:
            # In PoCL 3, one lane of 2 ** 23 or more spoils the results of the small ones beside it.
            moderate = f"all(fabs({first}) < {self.literal(2**23, scalar)})"
            return f"{moderate} ? {call} : {self._in_parts(operation, operands, scalar)}"
        if operation == "power" and self.target.is_cpu and self.width > 4 and self.scalar(scalar) == "float64":
            # In PoCL 3 with AVX-512, a base such as 0 or NaN spoils another lane. Four lanes are right, but slower.
            return f"all(isnormal({first})) ? {call} : {self._in_parts('pow', operands, scalar, lanes=4)}"
        return call

    def _integer(self, operation: str, operands: list[str], scalar: str) -> str:
        first, last, own = operands[0], operands[-1], self.type(scalar)
        if operation in _BITWISE:
            return f"{first} {_BITWISE[operation]} {last}"
        if operation == "invert":
            return f"~{first}"
        if operation in ("minimum", "maximum"):
            return f"{operation[:3]}({first}, {last})"
        if operation == "absolute":
            zero = self.literal(0, scalar)
            return self.choose(f"{first} < {zero}", f"({self._integer('negative', operands, scalar)})", first, scalar)
        if operation == "negative":
            return self._integer("subtract", [self.literal(0, scalar), first], scalar)
        if operation not in _ARITHMETIC:
            return self.by_lane(operation, operands, scalar)
        # Signed overflow is undefined in C, and wraps in NumPy.
        symbol, unsigned = _ARITHMETIC[operation], "u" + own.removeprefix("u")
        if self.width == 1 and np.dtype(scalar).itemsize < 4:
            return f"({own})((uint){first} {symbol} (uint){last})"
        return f"as_{own}(as_{unsigned}({first}) {symbol} as_{unsigned}({last}))"

    def _cast(self, value: str, given: str, result: str) -> str:
        if result == "bool":
            return self.truth(f"{value} != {self.literal(0, given)}")
        if result == "float16" and self.scalar(given) == "float64":
            # By way of float it would be rounded twice.
            value = self.by_lane("round_to_half", [value], given)
        if result.startswith("float") or not given.startswith("float"):
            return f"convert_{self.type(result)}({value})"
        # Drivers differ on convert_sat at the edges and on NaN, so only values in range are converted.
        bounds, held = np.iinfo(result), np.dtype(self.scalar(given)).type
        beyond = held(float(bounds.max + 1))
        low, high = self.literal(bounds.min, given), self.literal(np.nextafter(beyond, held(0)), given)
        inside = self.choose(f"{value} != {value}", self.literal(0, given), f"min(max({value}, {low}), {high})", given)
        converted = f"convert_{self.type(result)}({inside})"
        return self.choose(
            f"{value} >= {self.literal(beyond, given)}", self.literal(bounds.max, result), converted, result
        )
