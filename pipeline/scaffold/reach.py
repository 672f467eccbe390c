"""How far a launch may reach into each argument and each of the kernel's own arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.accesses import MemoryAccess, accesses_of
from pipeline.ir.footprints.sets.affine import OutOfSteps
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.types import BOOL
from pipeline.ir.kernels import Kernel
from pipeline.support.dtypes import Numeric

INDEX_LIMIT = 16  # a draft's random integers are below it
_ENDLESS = 1 << 30  # bytes: a loop that reaches this far is one that only its data stops
_NEAR = 1 << 20  # bytes: room is made for all that data could reach within this
_FAR = 1 << 26  # bytes: beyond this, not even for what the draft's own data could reach


@dataclass
class Reach:
    """Bytes from `start` up to `end`. Unless it `is_followed`, some addresses come from data, and may lie further."""

    start: int = 0
    end: int = 0
    is_followed: bool = True


def reach_of(launch: KernelLaunch) -> dict[str, Reach]:
    executions = Executions(launch)
    traced = executions.traced
    names = [each.name for each in launch.kernel.parameters if each.kind in ("global", "constant", "local")]
    reaches = {name: Reach(is_followed=traced.is_complete) for name in (*names, *(s.name for s in traced.storages))}
    for access in traced.accesses:
        reach = reaches[access.storage.name]
        try:
            spans = list(_spans(executions, access))
        except OutOfSteps:
            executions, spans, reach.is_followed = Executions(launch), [], False
        for start, end, is_known in spans:
            if is_known:
                reach.start, reach.end = min(reach.start, start), max(reach.end, end)
                continue
            reach.is_followed = False
            if access.storage.nbytes is None:
                reach.end = max(reach.end, end if end <= _NEAR else _end_with_small_data(launch, access))
    return reaches


def searches(kernel: Kernel) -> bool:
    """Whether an address moves on until the data says stop, with no test of its own."""
    traced = accesses_of(kernel.footprint)
    for access in traced.accesses:
        for loop in access.loops:
            moving = {counter.variable for counter in loop.counters} & set(find(access.offset, ir.Variable))
            tested = {*find(loop.condition, ir.Variable), *find(loop.repeats, ir.Variable)}
            known = {*traced.scalars, *(counter.variable for each in access.loops for counter in each.counters)}
            if moving and tested - known and not moving & tested:
                return True
    return False


def _spans(executions: Executions, access: MemoryAccess) -> Iterator[tuple[int, int, bool]]:
    for cell, address in executions.of(access):
        least, most = cell.extremes(address)
        is_endless = access.loops and not cell.is_exact and most - least > _ENDLESS
        yield least, most + access.size, not is_endless and cell.symbols.is_known(address)


def _end_with_small_data(launch: KernelLaunch, access: MemoryAccess) -> int:
    """If every integer from memory is one of the draft's own, so that a loop which one ends is short too."""
    executions = Executions(launch)
    counters = {counter.variable for loop in access.loops for counter in loop.counters}

    def from_memory(expression: ir.Expr) -> list[ir.Variable]:
        return [each for each in find(expression, ir.Variable) if each not in (*counters, *executions.traced.scalars)]

    for variable in from_memory(access.offset):
        executions.whole.variables[variable] = executions.whole.unknown((0, INDEX_LIMIT - 1))
    path = list(access.path)
    for loop in access.loops:
        test = loop.repeats if isinstance(loop.condition, ir.Number) else loop.condition
        for counter in loop.counters:
            for variable in from_memory(counter.start):
                executions.whole.variables[variable] = executions.whole.unknown((0, INDEX_LIMIT - 1))
            if counter.step and isinstance(type := counter.variable.type, Numeric) and from_memory(test):
                travel = ir.BinaryOp(type, "*", ir.Convert(type, counter.step), ir.Number(type, INDEX_LIMIT - 1))
                last = ir.BinaryOp(type, "+", counter.start, travel)
                path.append(ir.BinaryOp(BOOL, "<=", ir.Load(type, counter.variable), last))
    try:
        spans = _spans(executions, replace(access, path=tuple(path)))
        return max((end for _, end, _ in spans if end <= _FAR), default=0)
    except OutOfSteps:
        return 0
