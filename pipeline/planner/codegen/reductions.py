"""The parts of a generated kernel that reduce. The order of the additions is fixed, so the bits are too."""

from __future__ import annotations

import numpy as np

from pipeline.ir.kernel.build import BlockBuilder, Proxy, assignment, builtin, truth_type
from pipeline.ir.kernel.types import ArrayOf
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.templates import Total

_OPERATIONS = {
    "sum": "add",
    "mean": "add",
    "min": "minimum",
    "max": "maximum",
    "any": "bitwise_or",
    "all": "bitwise_and",
}


class Accumulator:
    """Declares a work-item's running total, once for single elements and once for vectors."""

    def __init__(self, code: BlockBuilder, name: str, total: Total, dialect: Dialect) -> None:
        self._code, self._name, self._dialect = code, name, dialect
        self._operation, self._scalar = _OPERATIONS[total.reduction], total.scalar
        self._running: dict[int, Proxy] = {}  # by width
        self._lost: dict[int, Proxy] = {}
        for each in [dialect.single, dialect] if dialect.width > 1 else [dialect]:
            start = each.literal(_identity(total.reduction, total.scalar), total.scalar)
            self._running[each.width] = code.declare(f"{name}_{each.width}", start)
            if self._operation == "add" and total.scalar.startswith("float"):
                self._lost[each.width] = code.declare(f"{name}_{each.width}_lost", start)

    def _combined(self, dialect: Dialect, first: Proxy, second: Proxy) -> Proxy:
        return dialect.apply(self._operation, [first, second], self._scalar)

    def add(self, dialect: Dialect, value: Proxy) -> None:
        code, running = self._code, self._running[dialect.width]
        if not self._lost:
            code.assign(running, self._combined(dialect, running, value))
            return
        # Kahan's summation. Once the sum is infinite, what was lost would be NaN.
        lost = self._lost[dialect.width]
        term = code.declare("term", value - lost)
        after = code.declare("next", running + term)
        is_finite = builtin("isfinite", truth_type(after.type), after)
        code.assign(lost, dialect.choose(is_finite, (after - running) - term, dialect.literal(0, self._scalar)))
        code.assign(running, after)

    def gather(self, lane: Proxy, group: int) -> Proxy:
        """The whole group's result, for its first work-item."""
        code, single, width = self._code, self._dialect.single, self._dialect.width
        parts = [self._running[width].lanes(each) for each in range(width)] if width > 1 else []
        parts.append(self._running[1])
        for pair in range(len(parts) - 1):
            parts.append(code.declare(f"{self._name}_pair{pair}", self._combined(single, parts.pop(0), parts.pop(0))))
        total = code.declare(self._name, parts[0])
        if group == 1:
            return total
        shared = code.reserve(f"{self._name}_shared", ArrayOf(total.type, group), "local")
        code.assign(shared[lane], total)
        with code.for_("reach", group // 2, lambda reach: reach > 0, lambda reach: assignment(reach, 2, "/")) as reach:
            code.barrier()
            with code.if_(lane < reach):
                other = code.declare("other", shared[lane + reach])
                code.assign(total, self._combined(single, total, other))
                code.assign(shared[lane], total)
        return total


def _identity(reduction: str, scalar: str) -> float:
    if reduction not in ("min", "max"):
        return int(reduction == "all")
    if scalar == "bool":
        return int(reduction == "min")
    if scalar.startswith("float"):
        return np.inf if reduction == "min" else -np.inf
    return np.iinfo(scalar).max if reduction == "min" else np.iinfo(scalar).min
