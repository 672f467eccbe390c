"""Proves that a launch keeps within its storages, for every work-item, pass and content of the buffers."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice

from pipeline.expr.values import Value
from pipeline.ir.footprints.accesses import KernelAccesses, MemoryAccess, accesses_of
from pipeline.ir.footprints.launch import Doubt, LateLaunch
from pipeline.ir.footprints.sets.affine import Affine, OutOfSteps, StepBudget
from pipeline.ir.footprints.sets.cells import Cell
from pipeline.ir.footprints.sets.executions import MOST_STEPS, Executions, is_certain
from pipeline.ir.footprints.sets.host_values import host_cases
from pipeline.ir.footprints.sets.late_launches import cells_of, pass_symbol
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find

_STEPS_FOR_ALL = 4 * MOST_STEPS
_MOST_SUSPECTS = 4
_MOST_PASSES_TRIED = 32
_TOO_LONG = Doubt("the proof would take too long")


def doubts_about(launches: Sequence[LateLaunch], storages: Sequence[str]) -> dict[str, Doubt]:
    """Those of the storages that are not proved in bounds in all the launches, which are of one kernel."""
    traced = accesses_of(launches[0].kernel.footprint)
    declared = {each.name: each.nbytes for each in traced.storages if each.nbytes}
    doubts: dict[str, Doubt] = {}
    names = [*storages, *(declared if launches[0].passes or launches[1:] else ())]
    for name in names:
        budget = StepBudget(MOST_STEPS if len(launches) == 1 else _STEPS_FOR_ALL // len(names))
        try:
            for doubt in _doubts(launches, name, declared.get(name), budget):
                first = doubts.get(name, doubt._replace(suspects=()))
                doubts[name] = first._replace(suspects=tuple(dict.fromkeys(first.suspects + doubt.suspects)))
                if len(doubts[name].suspects) >= _MOST_SUSPECTS:
                    break
        except OutOfSteps:
            doubts.setdefault(name, _TOO_LONG)
        if not traced.follows(name):
            doubts.setdefault(name, Doubt("the kernel has code that is not followed", is_final=True))
    return doubts


def _doubts(launches: Sequence[LateLaunch], name: str, declared: int | None, budget: StepBudget) -> Iterator[Doubt]:
    for number, late in enumerate(launches):
        for whole in cells_of(late, budget):
            executions = Executions.within(late.kernel, whole)
            for access in executions.traced.of(name):
                outside = _parts_outside(executions, access, declared or late.nbytes[name])
                for cell, offset in islice(outside, _MOST_SUSPECTS):
                    doubt = _explained(access, executions.traced, cell, offset)
                    if is_certain(cell, offset):
                        yield doubt._replace(suspects=tuple((number, each) for each in _passes_in(cell, late.passes)))
                        continue
                    yield doubt
                    if doubt.is_final:
                        return


def _parts_outside(executions: Executions, access: MemoryAccess, nbytes: Value) -> Iterator[tuple[Cell, Affine]]:
    """Where it is not ruled out that the access starts too early or ends too late."""
    if isinstance(nbytes, int):
        offset = executions.plain_offset(access)
        if offset and executions.whole.is_within(offset, 0, nbytes - access.size):
            return
    for cell, offset in executions.of(access):
        for sized, size in host_cases(nbytes, cell):
            for excess in (offset.shifted(access.size).minus(size), offset.times(-1)):
                yield from ((part, offset) for part in sized.where(excess.times(-1).shifted(1)))


def _explained(access: MemoryAccess, traced: KernelAccesses, cell: Cell, offset: Affine) -> Doubt:
    followed = {*traced.scalars, *(result for each in traced.exits for result in each.results)}
    for counter in (counter for loop in access.loops for counter in loop.counters):
        if followed.issuperset(find(counter.start, ir.Variable)):
            followed.add(counter.variable)
    if not followed.issuperset(find(access.offset, ir.Variable)):
        return Doubt("an index comes from data, or from a value that is not followed", access.location, is_final=True)
    if not cell.symbols.is_known(offset):
        return Doubt("an index hangs on a size or value that only the run knows", access.location)
    if not cell.is_exact:
        return Doubt("only a condition that is not followed could keep an index in bounds", access.location)
    return Doubt("an index is not shown to stay in bounds", access.location)


def _passes_in(cell: Cell, passes: Sequence[str]) -> list[tuple[int, ...]]:
    """The first and the last pass that may lie in the cell, as a number for each loop."""
    found = []
    with suppress(OutOfSteps):
        for from_last in (False, True):
            parts, numbers = [cell], []
            for name in passes:
                symbol = Affine.of(pass_symbol(name, cell))
                first, last = parts[0].extremes(symbol)
                tried = (range(last, first - 1, -1) if from_last else range(first, last + 1))[:_MOST_PASSES_TRIED]
                pinned = ((each, parts[0].between(symbol, each, each)) for each in tried)
                number, parts = next((each for each in pinned if each[1]), (first, parts))
                numbers.append(number)
            found.append(tuple(numbers))
    return found
