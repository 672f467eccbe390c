"""Where each access of a launch happens, and at which offset."""

from __future__ import annotations

from functools import partial

from pipeline.ir.footprints.accesses import ControlPath, MemoryAccess, TracedLoop, accesses_of
from pipeline.ir.footprints.launch import KernelLaunch
from pipeline.ir.footprints.sets.affine import Affine, StepBudget
from pipeline.ir.footprints.sets.cells import AXES, Cell, RangeAxis, SymbolTable
from pipeline.ir.footprints.sets.evaluation import Cases, cases_of, cells_where
from pipeline.ir.footprints.sets.integers import limits_of, wrapped
from pipeline.ir.footprints.sets.loops import exit_values, passes_of
from pipeline.ir.kernels import Kernel

MOST_STEPS = 100_000


class Executions:
    """Serves one question, and raises OutOfSteps if that takes too long.

    With `only_certain` it leaves out whatever hangs on an unknown, which saves most of the work.
    """

    def __init__(self, launch: KernelLaunch, only_certain: bool = False) -> None:
        self.traced = accesses_of(launch.kernel.footprint)
        self._only_certain = only_certain
        axes = _axes_of(launch)
        box = {number: (axis.offset, axis.offset + axis.size - 1) for number, axis in enumerate(axes)}
        self.whole = Cell(SymbolTable(axes, StepBudget(MOST_STEPS)), box)
        is_empty = min(launch.global_size, default=0) <= 0
        for scalar in self.traced.scalars:
            given, (least, most) = launch.scalars.get(scalar.name), limits_of(scalar.type)
            if isinstance(given, range):
                first, last = sorted([given[0], given[-1]]) if given else (least, most)
                span = (first, last) if least <= first and last <= most else (least, most)
            else:
                span = (least, most) if given is None else (wrapped(int(given), scalar.type),) * 2
            self.whole.variables[scalar] = self.whole.unknown(span)
        self._start(is_empty)

    @classmethod
    def within(cls, kernel: Kernel, whole: Cell) -> Executions:
        """For a cell that has the range and the scalars. It follows what loops leave, and serves only *may*."""
        executions = cls.__new__(cls)
        executions.traced, executions.whole, executions._only_certain = accesses_of(kernel.footprint), whole, False
        whole.symbols.follow = partial(exit_values, executions.traced.exits)
        executions._start(is_empty=False)
        return executions

    def _start(self, is_empty: bool) -> None:
        self._reached: dict[tuple[int, ...], list[Cell]] = {(): [] if is_empty else [self.whole]}
        self._unguarded = self.whole.copy()
        self._paths: list[ControlPath] = []  # kept, so that the identities above stay theirs

    def of(self, access: MemoryAccess, path: ControlPath | None = None) -> Cases:
        """Each cell with the offset in it, in bytes."""
        cells = self._cells_on(access.path if path is None else path)
        if len(cells) > 1 and (offset := self.plain_offset(access)):
            return [(cell.copy(), offset) for cell in cells if not cell.is_empty]
        cases = [case for cell in cells for case in cases_of(access.offset, cell.copy()) if not case[0].is_empty]
        return [case for case in cases if is_certain(*case)] if self._only_certain else cases

    def plain_offset(self, access: MemoryAccess) -> Affine | None:
        """The offset, if it is one function of the global ids over the whole range, whatever the guards."""
        if access.loops:
            return None
        match cases_of(access.offset, self._unguarded):
            case [(cell, offset)] if cell is self._unguarded and all(symbol < AXES for symbol, _ in offset.terms):
                return offset
        return None

    def _cells_on(self, path: ControlPath) -> list[Cell]:
        self._paths.append(path)
        key: tuple[int, ...] = ()
        cells = self._reached[key]
        for step in path:
            key += (id(step),)
            if key not in self._reached:
                follow = passes_of if isinstance(step, TracedLoop) else cells_where
                found = [part for cell in cells for part in follow(step, cell.copy())]  # type: ignore[arg-type]
                self._reached[key] = [cell for cell in found if cell.is_exact or not self._only_certain]
            if not (cells := self._reached[key]):
                break
        return cells


def is_certain(cell: Cell, offset: Affine) -> bool:
    return cell.is_exact and cell.symbols.is_known(offset)


def _axes_of(launch: KernelLaunch) -> list[RangeAxis]:
    local = launch.local_size or launch.kernel.required_local
    sizes = [max(int(size), 1) for size in (*launch.global_size, 1, 1, 1)[:AXES]]
    offsets = (*map(int, launch.offset), 0, 0, 0)
    groups = (*map(int, local), 1, 1) if local else [1 if size == 1 else None for size in sizes]
    return [
        RangeAxis(offset, size, group if group and size % group == 0 else None)
        for offset, size, group in zip(offsets, sizes, groups, strict=False)
    ]
