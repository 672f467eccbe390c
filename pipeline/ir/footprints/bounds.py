"""How far a launch may reach into a storage, and which accesses are certainly out of its bounds."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress

from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.footprints.launch import KernelLaunch, Overrun
from pipeline.ir.footprints.sets.affine import Affine, OutOfSteps
from pipeline.ir.footprints.sets.cells import Cell
from pipeline.ir.footprints.sets.evaluation import Cases
from pipeline.ir.footprints.sets.executions import Executions

_MOST_CORNERS = 64


def may_touch(launch: KernelLaunch, storage: str, reads: bool = True, writes: bool = True) -> list[range] | None:
    """Ranges of bytes, in order, outside which it makes no such access. None if there is no telling."""
    executions = Executions(launch)
    if not executions.traced.follows(storage):
        return None
    spans = []
    try:
        for access in executions.traced.of(storage):
            if (reads and access.reads) or (writes and access.writes):
                extremes = (cell.extremes(offset) for cell, offset in executions.of(access))
                spans += [(least, most + access.size) for least, most in extremes]
    except OutOfSteps:
        return None
    ranges: list[range] = []
    for start, stop in sorted(spans):
        if ranges and start <= ranges[-1].stop:
            ranges[-1] = range(ranges[-1].start, max(stop, ranges[-1].stop))
        else:
            ranges.append(range(start, stop))
    return ranges


def is_in_bounds(launch: KernelLaunch, storage: str, nbytes: int) -> bool:
    """Whether that is proved."""
    ranges = may_touch(launch, storage)
    return ranges is not None and all(each.start >= 0 and each.stop <= nbytes for each in ranges)


def certain_overruns(launch: KernelLaunch, nbytes: Mapping[str, int]) -> list[Overrun]:
    """The first of each storage in `nbytes`. An array of arrays counts as one flat array."""
    executions = Executions(launch, only_certain=True)
    itemsizes = {each.name: each.type.itemsize for each in launch.kernel.parameters if each.type}
    found: dict[str, Overrun] = {}
    with suppress(OutOfSteps):
        for access in executions.traced.accesses:
            name = access.storage.name
            if name not in nbytes or name in found or access.location is None:
                continue
            offset = executions.plain_offset(access)
            if offset and executions.whole.is_within(offset, 0, nbytes[name] - access.size):
                continue
            if witness := _witness(access, executions.of(access), nbytes[name]):
                byte, point = witness
                itemsize = itemsizes.get(name) or access.storage.itemsize
                work_item = tuple(point[axis] for axis in range(len(launch.global_size)))
                counts = byte // itemsize, nbytes[name] // itemsize
                found[name] = Overrun(name, *counts, access.writes, work_item, access.location)
    return [found[storage.name] for storage in executions.traced.storages if storage.name in found]


def a_work_item_of(cell: Cell, dimensions: int) -> tuple[int, ...] | None:
    """One that surely runs the cell's statement."""
    points = filter(None, map(cell.execution_at, _candidates(cell, Affine(1), from_last=False)))
    return next((tuple(point[axis] for axis in range(dimensions)) for point in points), None)


def _witness(access: MemoryAccess, cases: Cases, nbytes: int) -> tuple[int, dict[int, int]] | None:
    """The byte furthest out, with a point that touches it. Of a partial access, all must lie outside to be certain."""
    spare = access.size - 1
    from_last = len({offset for _, offset in cases}) > 1  # of those that a clamp holds at one index, name the last
    past_the_end, before_the_start = (0, spare) if access.partial else (spare, 0)
    for sign, shift, byte in ((1, past_the_end + 1 - nbytes, spare), (-1, -before_the_start, 0)):
        found = []
        for cell, offset in cases:
            excess = offset.times(sign).shifted(shift)
            if not cell.implies(excess):
                points = filter(None, map(cell.execution_at, _candidates(cell, excess, from_last)))
                if point := next((each for each in points if excess.at(each) > 0), None):
                    found.append((excess.at(point), [*point.values()], offset.at(point) + byte, point))
        if found:
            return max(found, key=lambda each: each[:2])[2:]
    return None


def _candidates(cell: Cell, excess: Affine, from_last: bool) -> Iterator[dict[int, int]]:
    """Coordinates at which `excess` may be positive, the likeliest to be furthest out first."""
    coordinates = cell.coordinates
    for least in dict.fromkeys([cell.extremes(excess)[1], 1]):
        parts, point = cell.where(excess.times(-1).shifted(least)), dict.fromkeys(coordinates, 0)
        for symbol in sorted(coordinates, key=lambda symbol: -abs(excess.coefficient(symbol))):
            if parts:
                slope = excess.coefficient(symbol)
                value = point[symbol] = parts[0].extremes(Affine.of(symbol))[slope > 0 if slope else from_last]
                parts = parts[0].between(Affine.of(symbol), value, value)
        if parts:
            yield point
    corners = itertools.product(*(sorted(set(cell.box[symbol]), reverse=True) for symbol in coordinates))
    for corner in itertools.islice(corners, _MOST_CORNERS):
        yield dict(zip(coordinates, corner, strict=True))
