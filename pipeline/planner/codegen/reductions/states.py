"""What each reduction remembers of the elements that it has seen, and the arithmetic on that state.

A state is a list of fields, at the width of a dialect. Its first fields, those of `part_scalars`, make a part, which is
all that work-items hand to each other. Methods take variables, and give new values.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np

from pipeline.ir.kernel.build import BlockBuilder, Proxy, builtin, truth_type
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.templates import Total, part_scalars

State: TypeAlias = Sequence[Proxy]

_OPERATIONS = {
    "sum": "add",
    "prod": "multiply",
    "min": "minimum",
    "max": "maximum",
    "any": "bitwise_or",
    "all": "bitwise_and",
}


class Reducer:
    """A reduction whose state is its result so far."""

    def __init__(self, code: BlockBuilder, total: Total, index_type: str) -> None:
        self._code, self._reduction, self._scalar, self._index = code, total.reduction, total.scalar, index_type
        self.part_scalars = part_scalars(total.reduction, total.scalar, index_type)

    def start(self, dialect: Dialect) -> State:
        return [dialect.literal(_identity(self._reduction, self._scalar), self._scalar)]

    def with_element(self, dialect: Dialect, state: State, operands: State) -> State:
        return self.merged(dialect, state, operands)

    def with_part(self, dialect: Dialect, state: State, part: State) -> State:
        return [*self.merged(dialect, state[: len(part)], part), *state[len(part) :]]

    def merged(self, dialect: Dialect, first: State, second: State) -> State:
        """Two parts as one."""
        return [dialect.apply(_OPERATIONS[self._reduction], [first[0], second[0]], self._scalar)]

    def result(self, dialect: Dialect, part: State, divisor: Proxy | None) -> Proxy:
        return part[0] if divisor is None else part[0] / divisor

    def _compensated(self, running: Proxy, lost: Proxy, value: Proxy) -> tuple[Proxy, Proxy]:
        """Kahan's summation: the true sum is `running - lost`."""
        term = self._code.declare("term", value - lost)
        after = self._code.declare("next", running + term)
        return after, (after - running) - term

    def _summed(self, dialect: Dialect, running: Proxy, lost: Proxy, value: Proxy) -> State:
        """Once the sum is infinite, what was lost would be NaN."""
        after, lost = self._compensated(running, lost, value)
        is_finite = builtin("isfinite", truth_type(after.type), after)
        return [after, dialect.choose(is_finite, lost, dialect.literal(0, self._scalar))]


class _FloatSum(Reducer):
    def start(self, dialect: Dialect) -> State:
        return [dialect.literal(0, self._scalar)] * 2

    def with_element(self, dialect: Dialect, state: State, operands: State) -> State:
        return self._summed(dialect, state[0], state[1], operands[0])

    def with_part(self, dialect: Dialect, state: State, part: State) -> State:
        return self.with_element(dialect, state, part)

    def merged(self, dialect: Dialect, first: State, second: State) -> State:
        return [first[0] + second[0]]


class _MeanOfNumbers(Reducer):
    """The count and the sum of what is not NaN."""

    def start(self, dialect: Dialect) -> State:
        return [dialect.literal(0, scalar) for scalar in (self._index, self._scalar, self._scalar)]

    def with_element(self, dialect: Dialect, state: State, operands: State) -> State:
        (value,) = operands
        is_number = self._code.declare("is_number", value.eq(value))
        count = dialect.choose(is_number, dialect.literal(1, self._index), dialect.literal(0, self._index))
        return self.with_part(
            dialect, state, [count, dialect.choose(is_number, value, dialect.literal(0, self._scalar))]
        )

    def with_part(self, dialect: Dialect, state: State, part: State) -> State:
        return [state[0] + part[0], *self._summed(dialect, state[1], state[2], part[1])]

    def merged(self, dialect: Dialect, first: State, second: State) -> State:
        return [first[0] + second[0], first[1] + second[1]]

    def result(self, dialect: Dialect, part: State, divisor: Proxy | None) -> Proxy:
        return part[1] / part[0].to(part[1].type)


class _ExtremeOfNumbers(Reducer):
    def start(self, dialect: Dialect) -> State:
        return [dialect.literal(np.nan, self._scalar)]

    def merged(self, dialect: Dialect, first: State, second: State) -> State:
        (ours,), (theirs,) = first, second
        wins = theirs < ours if self._reduction == "nanmin" else theirs > ours
        return [dialect.choose(wins | ours.ne(ours), theirs, ours)]


class _IndexOfExtreme(Reducer):
    """The extreme and its index. A NaN beats every number, and of equals the first wins, in any order of merging."""

    def start(self, dialect: Dialect) -> State:
        extreme = _identity(self._reduction.removeprefix("arg"), self._scalar)
        return [dialect.literal(extreme, self._scalar), dialect.literal(np.iinfo(self._index).max, self._index)]

    def merged(self, dialect: Dialect, first: State, second: State) -> State:
        ours, theirs = first[0], second[0]
        beats, ties = theirs < ours if self._reduction == "argmin" else theirs > ours, theirs.eq(ours)
        if self._scalar.startswith("float"):
            beats, ties = beats | (theirs.ne(theirs) & ours.eq(ours)), ties | theirs.ne(theirs)
        wins = self._code.declare("wins", beats | (ties & (second[1] < first[1]).to(ties.type)))
        return [dialect.choose(wins, new, old) for old, new in zip(first, second, strict=True)]

    def result(self, dialect: Dialect, part: State, divisor: Proxy | None) -> Proxy:
        return part[1]


class _Variance(Reducer):
    """The count, the mean and the sum of squared deviations, updated as by Welford and merged as by Chan.

    The mean keeps what rounding has lost, so that a small spread about a large mean is as accurate as any other.
    """

    def start(self, dialect: Dialect) -> State:
        return [dialect.literal(0, self._index), *[dialect.literal(0, self._scalar)] * 4]

    def with_element(self, dialect: Dialect, state: State, operands: State) -> State:
        code, (count, mean, mean_lost, squares, squares_lost) = self._code, state
        # All the lanes have seen as many elements, so one division serves them.
        seen = ((count.lanes(0) if dialect.width > 1 else count) + 1).to(dialect.single.type(self._scalar))
        deviation = code.declare("deviation", (operands[0] - mean) + mean_lost)
        step = code.declare("step", deviation * (dialect.single.literal(1, self._scalar) / seen).to(mean.type))
        squared = self._summed(dialect, squares, squares_lost, deviation * (deviation - step))
        return [count + 1, *self._compensated(mean, mean_lost, step), *squared]

    def merged(self, dialect: Dialect, first: State, second: State) -> State:
        code, real = self._code, dialect.type(self._scalar)
        count = code.declare("count", first[0] + second[0])
        gap = code.declare("gap", (second[1] - first[1]) - (second[2] - first[2]))
        step = code.declare("step", gap * (second[0].to(real) / count.to(real)))
        squares = first[3] + second[3] + step * gap * first[0].to(real)
        joined = [*self._compensated(first[1], first[2], step), squares]
        is_empty = code.declare("is_empty", first[0].eq(0))
        return [count, *(dialect.choose(is_empty, alone, both) for alone, both in zip(second[1:], joined, strict=True))]

    def result(self, dialect: Dialect, part: State, divisor: Proxy | None) -> Proxy:
        assert divisor is not None
        variance = part[3] / divisor
        return builtin("sqrt", variance.type, variance) if self._reduction == "std" else variance


_REDUCERS: dict[str, type[Reducer]] = {
    "mean": _FloatSum,
    "nanmean": _MeanOfNumbers,
    **dict.fromkeys(("nanmin", "nanmax"), _ExtremeOfNumbers),
    **dict.fromkeys(("argmin", "argmax"), _IndexOfExtreme),
    **dict.fromkeys(("var", "std"), _Variance),
}


def reducer_of(code: BlockBuilder, total: Total, index_type: str) -> Reducer:
    is_float_sum = total.reduction == "sum" and total.scalar.startswith("float")
    return (_FloatSum if is_float_sum else _REDUCERS.get(total.reduction, Reducer))(code, total, index_type)


def _identity(reduction: str, scalar: str) -> float:
    if reduction not in ("min", "max"):
        return int(reduction in ("all", "prod"))
    if scalar == "bool":
        return int(reduction == "min")
    if scalar.startswith("float"):
        return np.inf if reduction == "min" else -np.inf
    return np.iinfo(scalar).max if reduction == "min" else np.iinfo(scalar).min
