"""How the elements of a reduction are shared among work-items. Only speed and the order of float sums hang on it."""

from __future__ import annotations

from typing import NamedTuple

from pipeline.expr.values import Size, ceil_div, multiply, product, upper_bound
from pipeline.ir.target import Target
from pipeline.planner.codegen.reductions.layout import ReductionSpace

_GROUPS_A_UNIT = 8  # these fill a device
_ENOUGH_GROUPS_A_UNIT = 2  # with fewer, a long reduction is split into parts
_ONE_GROUP_TURNS = 64  # up to so many elements for each work-item, a second launch costs more than it saves
_SPREAD_TURNS = 4  # beyond that, a GPU's work-item should wait for memory only once
_SHORT_LOOP_TURNS = 512  # where loops are cut short. A turn has loops of its own, as for a ragged row or a power
_WARP = 32
_LINE_LANES = 8  # their vectors fill a line of the cache
_LANE_TURNS = 8  # vectors for each lane, which repay the barriers that join the lanes
_SHORT_ROW = 8  # elements; a shorter row uses too little of what a GPU fetches with it
_LEAST_SEATS = 16  # neighbouring vectors of results in a group
_CPU_ITEM_ELEMENTS = 1 << 14  # less does not repay a thread
_CPU_TILE_BYTES = 1 << 13  # of state; it stays in the first cache while rows stream past
_UNBOUNDED = 1 << 24  # stands for a size that nothing is known of


class Sharing(NamedTuple):
    """A result has `parts`. Each is the work of `lanes` work-items of one group, or on a CPU, of one job."""

    group: int
    lanes: int
    lanes_adjacent: bool
    parts: int
    groups: Size


def tile_vectors(state_bytes: int, width: int) -> int:
    """How many vectors of results a CPU's job works on, where vectors lie across the reduced axes."""
    return max(1, _power_below(_CPU_TILE_BYTES // (state_bytes * width)))


def sharing_of(space: ReductionSpace, target: Target, group: int, parts: int | None = None) -> Sharing:
    """With `parts`, that of the kernel which only combines so many."""
    outputs = _most(space.kept, space.width if space.across else 1)
    length = parts or _most(space.reduced, 1 if space.across else space.width)
    elements = parts or _most(space.reduced)  # for each result
    # The memory for the parts is set aside before the run.
    may_split = parts is None and all(upper_bound(size) is not None for size in space.kept)
    if target.is_cpu:
        return _on_cpu(space, target, elements, may_split)

    bytes_an_item = space.state_bytes * (space.width if space.across else 1)
    group = max(1, min(group, _power_below(target.local_mem_size // 2 // bytes_an_item)))
    lanes, most_lanes, adjacent = _first_lanes(space, outputs, length, group)
    wanted = target.compute_units * _GROUPS_A_UNIT
    while lanes < min(most_lanes, length) and outputs * lanes * 2 <= wanted * group:
        lanes *= 2
    fewest = -(-length // _SHORT_LOOP_TURNS) if target.cuts_loops_short else 1  # work-items for each result
    lanes = max(lanes, min(group, _power_above(fewest))) if space.kept else group
    tiles, count = max(1, -(-outputs // (group // lanes))), 1
    if may_split and tiles < target.compute_units * _ENOUGH_GROUPS_A_UNIT and elements > lanes * _ONE_GROUP_TURNS:
        count = min(wanted // tiles, -(-elements // (lanes * _SPREAD_TURNS)))
    if may_split:
        count = max(count, -(-fewest // lanes))
    return Sharing(group, lanes, adjacent, count, multiply(ceil_div(space.outputs, group // lanes), count))


def _first_lanes(space: ReductionSpace, outputs: int, length: int, group: int) -> tuple[int, int, bool]:
    """The fewest lanes that read memory well, the most, and whether they are neighbours."""
    row = _most(space.sizes[-1:])
    if space.across and row >= _SHORT_ROW:
        seats = min(_power_above(outputs), _LEAST_SEATS if space.width > 1 else _WARP)
        return 1, max(1, group // seats), False
    if not space.across and row < _SHORT_ROW and space.reduced[1:] and outputs >= _LEAST_SEATS:
        return 1, max(1, group // _LEAST_SEATS), False
    # The results of a short row stay in one group, which then finds their elements in its cache.
    most = max(1, group // _power_above(-(-row // space.width))) if space.across else group
    least = max(min(_LINE_LANES, length * 2 // _LANE_TURNS), min(_WARP, length // _LANE_TURNS))
    return max(1, min(most, _power_below(least))), most, True


def _on_cpu(space: ReductionSpace, target: Target, elements: int, may_split: bool) -> Sharing:
    """A work-item takes a stretch of jobs, and needs no neighbours."""
    tiles = _most(space.kept, tile_vectors(space.state_bytes, space.width) * space.width if space.across else 1)
    workers = min(target.compute_units * _GROUPS_A_UNIT, -(-_most(space.kept) * elements // _CPU_ITEM_ELEMENTS))
    parts = 1
    if may_split and (0 < tiles < target.compute_units or not space.kept):
        parts = max(1, min(workers // tiles, elements // (1 if not space.kept else _ONE_GROUP_TURNS)))
    return Sharing(1, 1, True, parts, 0 if product(space.kept) == 0 else max(1, min(workers, tiles * parts)))


def _most(sizes: tuple[Size, ...], width: int = 1) -> int:
    """The most vectors that an array of these sizes holds."""
    count = 1
    for axis, size in enumerate(sizes, 1):
        bound = _UNBOUNDED if (bound := upper_bound(size)) is None else bound
        count *= -(-bound // width) if axis == len(sizes) else bound
    return count


def _power_below(number: int) -> int:
    return 1 << number.bit_length() >> 1


def _power_above(number: int) -> int:
    return 1 << max(0, number - 1).bit_length()
