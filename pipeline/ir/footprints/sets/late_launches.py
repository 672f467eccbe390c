"""The executions of a launch on all passes at once, with its sizes and arguments as functions of the pass."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from pipeline.expr.values import HostVariable, Value
from pipeline.ir.footprints.accesses import accesses_of
from pipeline.ir.footprints.launch import LateLaunch
from pipeline.ir.footprints.sets.affine import Affine, StepBudget
from pipeline.ir.footprints.sets.cells import AXES, Cell, RangeAxis, SymbolTable
from pipeline.ir.footprints.sets.host_values import all_host_cases, host_cases, host_cells_where, symbol_of
from pipeline.ir.footprints.sets.integers import limits_of
from pipeline.ir.footprints.sets.queries import answer

_LARGEST_SIZE = (1 << 63) - 1


def cells_of(late: LateLaunch, budget: StepBudget) -> Iterator[Cell]:
    """Together they hold every work-item of every pass. They share a table, so finish with each before the next."""
    table = SymbolTable([RangeAxis(0, 1, 1)] * AXES, budget)
    start = Cell(table, dict.fromkeys(range(AXES), (0, 0)))
    for name in late.passes:
        start.box[pass_symbol(name, start)] = 0, _LARGEST_SIZE
    cells = [start]
    for condition in late.conditions:
        cells = [part for cell in cells for part in host_cells_where(condition, cell.copy())]
    count = len(late.global_size)
    for cell in cells:
        for part, values in all_host_cases((*late.global_size, *late.offset), cell):
            for ranged in _with_range(part.copy(), values[:count], values[count:], late.local_size):
                for whole in _with_scalars(ranged, late):
                    whole.is_exact = True
                    yield whole


def pass_symbol(name: str, cell: Cell) -> int:
    return symbol_of(HostVariable(name), cell)


def _with_range(cell: Cell, sizes: list[Affine], offsets: list[Affine], local: Sequence[Value] | None) -> list[Cell]:
    """A pass with no work-items launches nothing, and the run refuses one whose groups do not divide its range."""
    table = cell.symbols
    table.axes, table.late_sizes = [RangeAxis(0, 1, 1)] * AXES, {}
    for axis, (size, offset) in enumerate(zip(sizes, offsets, strict=True)):
        group = local[axis] if local and isinstance(local[axis], int) else None
        parts = [
            each for part in cell.between(size, 1, _LARGEST_SIZE) for each in part.between(offset, 0, _LARGEST_SIZE)
        ]
        if group:
            parts = [each for part in parts for each in part.between(part.remainder(size, group), 0, 0)]
        if not parts:
            return []
        (cell,) = parts
        (first, last), most = cell.extremes(offset), cell.extremes(size)[1]
        table.axes[axis] = RangeAxis(first, most, 1 if most == 1 else group)
        table.late_sizes[axis] = offset, size
        cell.box[axis] = first, last + most - 1
        cell.add_facts(offset.minus(Affine.of(axis)), Affine.of(axis).minus(offset).minus(size).shifted(1))
    cells = [cell]
    for axis, value in enumerate(local or ()):
        if not isinstance(value, int):
            cases = [case for each in cells for case in host_cases(value, each)]
            cells = [
                each
                for part, size in cases
                for each in part.between(size.minus(answer("local_size", axis, part)), 0, 0)
            ]
    return cells


def _with_scalars(cell: Cell, late: LateLaunch) -> list[Cell]:
    """The run refuses a value that its parameter cannot hold."""
    cells = [cell]
    for scalar in accesses_of(late.kernel.footprint).scalars:
        if scalar.name in late.scalars:
            cases = [case for each in cells for case in host_cases(late.scalars[scalar.name], each)]
            cells = []
            for part, value in cases:
                for fitting in part.between(value, *limits_of(scalar.type)):
                    cells.append(fitting.rebound(fitting.variables | {scalar: value}))
        else:
            for each in cells:
                each.variables[scalar] = each.unknown(limits_of(scalar.type))
    return cells
