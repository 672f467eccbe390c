"""How far a launch may reach into each argument and each of the kernel's own arrays."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.footprints.sets.affine import OutOfSteps
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import find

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


def _spans(executions: Executions, access: MemoryAccess) -> Iterator[tuple[int, int, bool]]:
    for cell, address in executions.of(access):
        least, most = cell.extremes(address)
        is_endless = access.loops and not cell.is_exact and most - least > _ENDLESS
        yield least, most + access.size, not is_endless and cell.symbols.is_known(address)


def _end_with_small_data(launch: KernelLaunch, access: MemoryAccess) -> int:
    """If every integer from memory is one of the draft's own."""
    executions = Executions(launch)
    counters = [counter for loop in access.loops for counter in loop.counters]
    parts = [access.offset, *(each.start for each in counters), *(loop.condition for loop in access.loops)]
    loaded = {variable: None for part in parts for variable in find(part, ir.Variable)}
    for variable in loaded:
        if variable not in executions.whole.variables and all(variable is not each.variable for each in counters):
            executions.whole.variables[variable] = executions.whole.unknown((0, INDEX_LIMIT - 1))
    try:
        return max((end for _, end, _ in _spans(executions, access) if end <= _FAR), default=0)
    except OutOfSteps:
        return 0
