"""Which tiles to use, if any. Times are in microseconds, and rates are those of one of a GPU's compute units."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod
from typing import TYPE_CHECKING, NamedTuple

from pipeline.ir.target import Target
from pipeline.planner.linking.refusal import Refusal

if TYPE_CHECKING:
    from pipeline.planner.blocking.boxes import Box, Pair
    from pipeline.planner.blocking.loops import StencilLoop

_BYTES = 16_000  # streamed from memory in a microsecond
_OPERATIONS = 200_000
_CACHE_BYTES, _CACHE_GAIN = 200_000, 2.5  # what stays in the cache from launch to launch, and how much faster it comes
_LAUNCH = 10  # on the host
_WAIT = 1.3  # between the launches of a folded loop
_LEAST_FOLDED = 50  # launches
_ROUND_TRIP = 0.5  # to memory
_CELL_LATENCY = 0.05  # from one of a work-item's cells to the next, or to the far side of a barrier
_OWN_OPERATIONS = 5  # what a tile adds to each cell
_LEAST_GAIN = 1.25  # the model is rough
# Less than this does not repay the proofs and one more build, in a plan that runs once and in one that runs many times.
_LEAST_SAVING = {False: 100_000, True: 1_000}
_FEWEST_CELLS = 4096  # up to here one work-group runs a folded loop, with no waits to save
_OWN_LOCAL_BYTES = 2048  # what a folded kernel and the driver keep for themselves
_MOST_STEPS = 16
_USUAL_GROUP, _LARGE_GROUP = 256, 1024
_SHAPES = {
    1: [(width, 1) for width in (1024, 2048, 4096)],
    2: [(32, 16), (32, 32), (64, 16), (64, 32), (64, 48), (64, 64)],
}


class Tiling(NamedTuple):
    """A tile's size counts its halo. Its width and `group` are powers of two, and `group` cells are whole rows.

    A tile of one row is any multiple of `group` long.
    """

    size: Pair
    group: int
    passes: int  # in one launch

    def core(self, reach: Box) -> Pair:
        """What is still right after all the passes, each of which has this reach."""
        width, height = (side - self.passes * (high - low) for side, (low, high) in zip(self.size, reach, strict=True))
        return width, height

    def counts(self, grid: Pair, reach: Box) -> Pair:
        across, down = (-(-extent // side) for extent, side in zip(grid, self.core(reach), strict=True))
        return across, down


class Workload(NamedTuple):
    """One pass of a loop. Operations and bytes are those of one cell."""

    grid: Pair
    reach: Box
    passes: int  # of the whole loop
    period: int
    launches: int
    active: float  # the share of the cells that its launches cover
    operations: float
    moved_bytes: float  # by its launches as they are written
    other_bytes: float  # of those, from buffers that are not fields
    tile_bytes: int
    stored_bytes: int  # and loaded, by a tile


def may_gain(target: Target) -> bool:
    """Tiles are slower on a CPU, and a GPU that is built into one may have no real local memory."""
    return not (target.is_cpu or target.is_simulator or target.shares_host_memory)


def check_worth(loop: StencilLoop, target: Target, repeats: int, is_repeated: bool) -> None:
    """Raises Refusal if even passes that took no time would not save enough."""
    if max(prod(field.shape) for field in loop.fields.values()) <= _FEWEST_CELLS:
        raise Refusal("its buffers are too small to gain by it")
    if len(loop.launches) > _MOST_STEPS:
        raise Refusal("it has too many launches in a pass")
    launch = 2 * sum(field.nbytes for field in loop.fields.values()) / _BYTES / target.compute_units
    if _loop_time(len(loop.values) * len(loop.launches), launch, target) * repeats < _LEAST_SAVING[is_repeated]:
        raise Refusal("it is too short to repay one more build")


def choose_tiling(work: Workload, target: Target, repeats: int, is_repeated: bool) -> Tiling:
    """Raises Refusal."""
    times = {tiling: _tiled_time(work, tiling, target) for tiling in _tilings(work, target)}
    if not times:
        raise Refusal("it has too few passes, or no tile with room for their halos fits in local memory")
    best, plain = min(times, key=times.__getitem__), _plain_time(work, work.passes, target)
    if times[best] * _LEAST_GAIN > plain:
        raise Refusal("working out the halos again would cost about as much as it saves")
    if (plain - times[best]) * repeats < _LEAST_SAVING[is_repeated]:
        raise Refusal("it is too short to repay one more build")
    return best


def _tilings(work: Workload, target: Target) -> Iterator[Tiling]:
    largest = min(target.max_work_group_size, target.max_work_item_sizes[0])
    for size in _SHAPES[1 if work.grid[1] == 1 else 2]:
        for passes in range(work.period, min(work.passes - 1, _MOST_STEPS // work.launches) + 1, work.period):
            tiling = Tiling(size, _USUAL_GROUP, passes)
            if min(tiling.core(work.reach)) <= 0 or passes * work.launches < 2:
                continue
            # Where tiles are few, only large groups give a unit enough to do.
            if prod(tiling.counts(work.grid, work.reach)) <= 4 * target.compute_units:
                tiling = tiling._replace(group=min(_LARGE_GROUP, prod(size), 1 << (largest.bit_length() - 1)))
            if tiling.group <= largest and prod(size) * work.tile_bytes <= target.local_mem_size - _OWN_LOCAL_BYTES:
                yield tiling


def _loop_time(launches: int, each: float, target: Target) -> float:
    if target.takes_tickets and launches >= _LEAST_FOLDED:
        return launches * (each + _WAIT)
    return launches * max(each + _WAIT, _LAUNCH)


def _rate(work: Workload, target: Target) -> float:
    is_cached = prod(work.grid) * (work.tile_bytes + work.other_bytes) <= _CACHE_BYTES * target.compute_units
    return _BYTES * (_CACHE_GAIN if is_cached else 1)


def _plain_time(work: Workload, passes: int, target: Target) -> float:
    cell = max(work.moved_bytes / _rate(work, target), work.operations / _OPERATIONS)
    each = cell * prod(work.grid) * work.active / target.compute_units / work.launches
    return _loop_time(passes * work.launches, _ROUND_TRIP + each, target)


def _tiled_time(work: Workload, tiling: Tiling, target: Target) -> float:
    cells, core, steps = prod(tiling.size), tiling.core(work.reach), tiling.passes * work.launches
    # The rows that have gone stale are skipped, but a work-item in such a column idles beside its neighbours.
    worked = tiling.size[0] * (tiling.size[1] + core[1]) / 2
    computing = worked * (tiling.passes * work.operations + (steps + 2) * _OWN_OPERATIONS) / _OPERATIONS
    loaded = (cells + prod(core)) / 2 * work.stored_bytes  # part of a halo comes from the cache
    others = worked * work.other_bytes * (1 + (tiling.passes - 1) / _CACHE_GAIN)
    moving = (loaded + prod(core) * work.stored_bytes + others) / _rate(work, target)
    turns = -(-prod(tiling.counts(work.grid, work.reach)) // target.compute_units)
    latency = 2 * _ROUND_TRIP + steps * (cells / tiling.group + 1) * _CELL_LATENCY
    each = latency + turns * (max(computing, moving) + min(computing, moving) / 4)
    launches = (work.passes - 1) // tiling.passes
    return _loop_time(launches, each, target) + _plain_time(work, work.passes - launches * tiling.passes, target)
