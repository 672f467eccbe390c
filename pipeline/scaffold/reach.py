"""How far a launch may reach into each argument, through the addresses that do not come from data."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pipeline.diagnostics import Location
from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.footprints.bounds import certain_overruns
from pipeline.ir.footprints.sets.affine import OutOfSteps
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.ir.kernels import Kernel

_ENDLESS = 1 << 30  # bytes: a loop that reaches this far is one that only its data stops


@dataclass
class Reach:
    """Bytes from `start` up to `end`, and the places in the source that were followed."""

    start: int = 0
    end: int = 0
    followed: set[Location | None] = field(default_factory=set)
    surely_before_start: bool = False


def reach_of(
    kernel: Kernel, scalars: Mapping[str, int], size: tuple[int, ...], offset: tuple[int, ...], local: tuple[int, ...]
) -> dict[str, Reach]:
    reaches = {each.name: Reach() for each in kernel.parameters if each.kind in ("global", "constant", "local")}
    launch = KernelLaunch(kernel, scalars, size, offset, local or None)
    executions = Executions(launch)
    unfollowed = set()
    with suppress(OutOfSteps):
        for access in (each for each in executions.traced.accesses if each.storage.name in reaches):
            reach = reaches[access.storage.name]
            for cell, address in executions.of(access):
                least, most = cell.extremes(address)
                is_endless = access.loops and not cell.is_exact and most - least > _ENDLESS
                if is_endless or not cell.symbols.is_known(address):
                    unfollowed.add(access.location)
                else:
                    reach.start, reach.end = min(reach.start, least), max(reach.end, most + access.size)
                    reach.followed.add(access.location)
    for reach in reaches.values():
        reach.followed -= unfollowed
    for overrun in certain_overruns(launch, {name: reach.end for name, reach in reaches.items() if reach.start < 0}):
        reaches[overrun.parameter].surely_before_start = overrun.index < 0
    return reaches
