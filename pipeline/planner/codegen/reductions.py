"""The parts of a generated kernel that reduce. The order of the additions is fixed, so the bits are too."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pipeline.planner.codegen.spelling import LANES, Dialect

_OPERATIONS = {
    "sum": "add",
    "mean": "add",
    "min": "minimum",
    "max": "maximum",
    "any": "bitwise_or",
    "all": "bitwise_and",
}


@dataclass(frozen=True)
class Accumulator:
    name: str
    reduction: str
    scalar: str

    @property
    def _compensated(self) -> bool:
        return _OPERATIONS[self.reduction] == "add" and self.scalar.startswith("float")

    def _start(self) -> Any:
        if self.reduction not in ("min", "max"):
            return int(self.reduction == "all")
        if self.scalar == "bool":
            return int(self.reduction == "min")
        if self.scalar.startswith("float"):
            return np.inf if self.reduction == "min" else -np.inf
        return np.iinfo(self.scalar).max if self.reduction == "min" else np.iinfo(self.scalar).min

    def _at(self, dialect: Dialect) -> str:
        return f"{self.name}_{dialect.width}"

    def _combined(self, dialect: Dialect, first: str, second: str) -> str:
        return dialect.spell(_OPERATIONS[self.reduction], [first, second], self.scalar, self.scalar)

    def declare(self, dialect: Dialect) -> list[str]:
        own, start = dialect.type(self.scalar), dialect.literal(self._start(), self.scalar)
        total = self._at(dialect)
        return [f"{own} {total} = {start};", *([f"{own} {total}_lost = {start};"] if self._compensated else [])]

    def add(self, dialect: Dialect, value: str) -> list[str]:
        total, own = self._at(dialect), dialect.type(self.scalar)
        if not self._compensated:
            return [f"{total} = {self._combined(dialect, total, value)};"]
        # Kahan's summation. Once the sum is infinite, what was lost would be NaN.
        lost = dialect.choose(
            "isfinite(next)", f"((next - {total}) - term)", dialect.literal(0, self.scalar), self.scalar
        )
        return [
            f"{{ {own} term = {value} - {total}_lost, next = {total} + term;",
            f"  {total}_lost = {lost};",
            f"  {total} = next; }}",
        ]

    def gather(self, dialect: Dialect, group: int) -> list[str]:
        """Leave the whole group's result in `name`, for its first work-item."""
        single = replace(dialect, width=1)
        own, lines = single.type(self.scalar), list[str]()
        parts = [f"{self._at(dialect)}.s{lane}" for lane in LANES[: dialect.width]] if dialect.width > 1 else []
        parts.append(self._at(single))
        while len(parts) > 1:
            parts.append(f"{self.name}_pair{len(lines)}")
            lines.append(f"{own} {parts[-1]} = {self._combined(single, parts.pop(0), parts.pop(0))};")
        lines.append(f"{own} {self.name} = {parts[0]};")
        if group == 1:
            return lines
        shared = f"{self.name}_shared"
        return [
            *lines,
            f"local {own} {shared}[{group}];",
            f"{shared}[lane] = {self.name};",
            f"for (int reach = {group // 2}; reach > 0; reach /= 2) {{",
            "    barrier(CLK_LOCAL_MEM_FENCE);",
            "    if (lane < reach) {",
            f"        {own} other = {shared}[lane + reach];",
            f"        {shared}[lane] = {self.name} = {self._combined(single, self.name, 'other')};",
            "    }",
            "}",
        ]
