"""What the kernels that reduce have in common, on a CPU and on a GPU."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import reduce
from operator import mul
from typing import TypeAlias

from pipeline.ir.kernel.build import Proxy
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.kernels import KernelWriter
from pipeline.planner.codegen.reductions.states import State, reducer_of
from pipeline.planner.codegen.templates import Given, KernelTemplate, Total

States: TypeAlias = Sequence[State]  # one for each total
Loop: TypeAlias = Callable[[Proxy], AbstractContextManager[Proxy]]  # over a work-item's share of so many items


class ReductionWriter(KernelWriter):
    def __init__(self, template: KernelTemplate, dialect: Dialect) -> None:
        super().__init__(template, dialect)
        assert template.reducing
        self._reducing, self._totals = template.reducing, template.reducing.totals
        self._reducers = [reducer_of(self._code, total, template.index_type) for total in self._totals]
        self._kept: list[Proxy] = []  # the coordinates of the result at hand, in elements

    # Indices

    def _in_units(self, sizes: Sequence[Given], unit: int) -> list[Proxy]:
        """The sizes, with the last counted in so many elements."""
        counts = [self._size(size) for size in sizes]
        if unit > 1:
            counts[-1] = self._code.declare("units", (counts[-1] + (unit - 1)) / unit)
        return counts

    def _product(self, sizes: Sequence[Proxy]) -> Proxy:
        return reduce(mul, sizes) if sizes else self._size(1)

    def _reduced_sizes(self) -> list[Proxy]:
        return self._in_units(self._reducing.reduced, 1 if self._reducing.across else self._dialect.width)

    def _go_to(self, reduced: Sequence[Proxy]) -> None:
        self._coordinates = [*reduced, *self._kept] if self._reducing.across else [*self._kept, *reduced]

    def _place_of_part(self, part: Proxy) -> Proxy:
        for coordinate, size in zip(self._kept, self._reducing.kept, strict=True):
            part = part * self._size(size) + coordinate
        return part

    # States

    def _declared(self, name: str, states: Iterable[State]) -> States:
        return [[self._code.declare(name, field) for field in state] for state in states]

    def _started(self, dialect: Dialect) -> States:
        return self._declared("total", [reducer.start(dialect) for reducer in self._reducers])

    def _parts_of(self, states: States) -> States:
        return [state[: len(reducer.part_scalars)] for reducer, state in zip(self._reducers, states, strict=True)]

    def _update(self, places: States, values: Iterable[State]) -> None:
        for state, new in zip(places, self._declared("updated", values), strict=True):
            for place, field in zip(state, new, strict=True):
                self._code.assign(place, field)

    def _merged(self, dialect: Dialect, first: States, second: States) -> list[State]:
        return [each.merged(dialect, *pair) for each, *pair in zip(self._reducers, first, second, strict=True)]

    def _add_element(self, dialect: Dialect, states: States) -> None:
        values = self._instructions(self._template.instructions, dialect, {})
        operands = [[values[operand] for operand in total.operands] for total in self._totals]
        each = zip(self._reducers, states, operands, strict=True)
        self._update(states, [reducer.with_element(dialect, state, given) for reducer, state, given in each])

    def _add_part(self, dialect: Dialect, states: States, number: Proxy) -> None:
        at = self._code.declare("at", self._place_of_part(number))
        loaded = [
            [
                self._load(pointer, at, dialect.type(scalar), scalar)
                for pointer, scalar in zip(total.parts, reducer.part_scalars, strict=True)
            ]
            for total, reducer in zip(self._totals, self._reducers, strict=True)
        ]
        each = zip(self._reducers, states, self._declared("part", loaded), strict=True)
        self._update(states, [reducer.with_part(dialect, state, part) for reducer, state, part in each])

    # One work-item's share of one result, or of one vector of them

    @property
    def _result_dialect(self) -> Dialect:
        return self._dialect if self._reducing.across else self._dialect.single

    def _each_element(self, loop: Loop, write: Callable[[Dialect], object]) -> None:
        sizes = self._reduced_sizes()
        with loop(self._product(sizes)) as item:
            self._go_to(self._coordinates_of(item, sizes[1:]))
            if self._reducing.across:
                write(self._dialect)
            else:
                self._at_column(write)

    def _own_parts(self, over_elements: Loop, over_parts: Loop) -> States:
        if self._reducing.parts is not None:
            states = self._started(self._result_dialect)
            with over_parts(self._size(self._reducing.parts)) as number:
                self._add_part(self._result_dialect, states, number)
            return self._parts_of(states)
        dialect = self._dialect
        by_width = {dialect.width: self._started(dialect)}
        if self._template.ragged_row is not None:
            by_width[1] = self._started(dialect.single)
        self._each_element(over_elements, lambda each: self._add_element(each, by_width[each.width]))
        parts = self._parts_of(by_width[dialect.width])
        while dialect.width > self._result_dialect.width:
            dialect = dialect._replace(width=dialect.width // 2)
            low, high = (
                self._declared("half", [[field.lanes(*lanes) for field in part] for part in parts])
                for lanes in (range(dialect.width), range(dialect.width, 2 * dialect.width))
            )
            parts = self._declared("folded", self._merged(dialect, low, high))
        if self._template.ragged_row is not None:
            parts = self._declared("whole", self._merged(dialect, parts, self._parts_of(by_width[1])))
        return parts

    # Results

    def _deliver(self, dialect: Dialect, parts: States, share: Proxy) -> None:
        """Store the results, or else the parts for the next kernel."""
        if self._totals[0].pointer is None:
            at = self._code.declare("at", self._place_of_part(share))
            for total, reducer, part in zip(self._totals, self._reducers, parts, strict=True):
                for pointer, scalar, field in zip(total.parts, reducer.part_scalars, part, strict=True):
                    self._store(pointer, at, field, scalar)
            return
        # Each share of a sweep has worked out the same results.
        with nullcontext() if self._reducing.shares == 1 else self._code.if_(share.eq(0)):
            self._go_to([self._size(0)] * len(self._reducing.reduced))
            for total, value in zip(self._totals, self._results(dialect, parts).values(), strict=True):
                self._store_result(total, value, dialect.width)

    def _results(self, dialect: Dialect, parts: States) -> dict[Given, Proxy]:
        results: dict[Given, Proxy] = {}
        for number, (total, reducer, part) in enumerate(zip(self._totals, self._reducers, parts, strict=True)):
            divisor = None if total.divisor is None else self._given(total.divisor, dialect.type(total.scalar))
            value = self._define(reducer.result(dialect, part, divisor))
            if total.result != total.scalar or total.reduction.startswith("arg"):
                value = self._define(dialect.apply("cast", [value], total.result))
            is_half = total.result == "float16" and bool(self._reducing.sweep)
            results[number] = self._define(dialect.by_lane("round_to_half", [value])) if is_half else value
        return results

    def _store_result(self, total: Total, value: Proxy, width: int) -> None:
        assert total.pointer
        at, step = self._at(total.address), total.address.steps[-1]
        if width == 1 or step == 1:
            self._store(total.pointer, at, value, total.result)
            return
        for lane in range(width):
            self._store(total.pointer, at + self._size(step) * lane, value.lanes(lane), total.result)

    def _sweep_element(self, dialect: Dialect, results: Mapping[Given, Proxy]) -> None:
        self._instructions(self._reducing.sweep, dialect, results)
