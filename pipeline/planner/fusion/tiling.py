"""How a chain's elements are shared among work-items, and what that costs."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from math import prod

from pipeline.ir import operations as op
from pipeline.planner.fusion import boxes, costs
from pipeline.planner.fusion.boxes import NO_SHIFT, Box, Shift
from pipeline.planner.fusion.proof import Chain, Read, is_aligned
from pipeline.planner.fusion.sites import Site
from pipeline.planner.linking.refusal import Refusal

_WIDEST_ELEMENT = 16
_DIVIDING_IN_DOUBLE = 48
_LOOKUP = 30  # operations to find the work-item that makes an element


@dataclass(frozen=True)
class ItemShare:
    """A work-item makes `count` elements, which lie `step` apart along `axis`."""

    range: op.Range
    axis: int
    step: int
    count: int
    interior: Box | None  # where every read has one form; None if no code is written for that case
    early_loads: dict[tuple[int, Site], Read]  # of buffers that no stage writes

    @property
    def block(self) -> list[Shift]:
        return [tuple(n * self.step * (axis == self.axis) for axis in range(3)) for n in range(self.count)]


def tiling_of(chain: Chain) -> ItemShare:
    target = chain.target
    dimensions = max(len(stage.sizes) for stage in chain.stages)
    sizes = [high - low + 1 for low, high in chain.box[:dimensions]]
    loads, inner, is_streaming = _early_loads(chain)
    is_light = sum(each.weight for each in chain.traced) <= costs.MOST_STREAMING_WEIGHT
    fills_the_device = prod(sizes) >= costs.LEAST_ITEMS_A_UNIT * target.compute_units
    count = costs.CPU_ELEMENTS_AN_ITEM if target.is_cpu else costs.ELEMENTS_AN_ITEM
    if not (is_streaming and is_light and fills_the_device and count > 1):
        launched = op.Range(tuple(sizes), _users_group(chain, sizes))
        if chain.neighbours:
            return ItemShare(launched, 0, 1, 1, chain.interior(inner), loads)
        return ItemShare(launched, 0, 1, 1, None, {})
    room = min(costs.GROUP, 1 << target.max_work_group_size.bit_length() - 1)
    axis = int(dimensions > 1 and sizes[1] >= 4 * count)
    if axis:
        sizes[1] = -(-sizes[1] // count)
    local = []
    for own, (size, limit) in enumerate(zip(sizes, target.max_work_item_sizes, strict=False)):
        wide = costs.GROUP_WIDTH if axis and not own else room
        local.append(min(room, wide, limit, 1 << (size - 1).bit_length()))
        room //= local[-1]
    if not axis:
        sizes[0] = -(-sizes[0] // (count * local[0])) * local[0]
    padded = tuple(-(-size // group) * group for size, group in zip(sizes, local, strict=True))
    return ItemShare(op.Range(padded, tuple(local)), axis, 1 if axis else local[0], count, chain.interior(inner), loads)


def saving(chain: Chain, tiling: ItemShare) -> float:
    """The time that fusing saves. Raises Refusal if there is none to rely on."""
    target, items = chain.target, boxes.volume(chain.box)
    needs_vectors = target.is_cpu and costs.CPUS_LOSE_VECTORS
    pairs = list(zip(chain.stages, chain.traced, strict=True))
    for stage, traced in pairs:
        has_atomics = any(piece.access.atomic for site in traced.sites for piece in site.pieces)
        if needs_vectors and (traced.has_loops or has_atomics):
            reason = f"{stage.name} has a loop or an atomic, which may keep a CPU from using vectors"
            raise Refusal(reason, stage.launch.kernel.location)
    written = {name for name, buffer in chain.buffers.items() if buffer.writers}
    for (first, _), (second, _) in pairwise(pair for pair in pairs if pair[1].has_loops):
        if written.isdisjoint(first.buffers & second.buffers):
            raise Refusal(f"{first.name} and {second.name} have loops, and could run side by side")
    in_double = [stage for (stage, own), body in zip(pairs, chain.bodies, strict=True) if body is not own.body]
    if in_double and needs_vectors:
        raise Refusal(f"{in_double[0].name} divides exactly, which beside the others is slow on a CPU")
    apart = sum(costs.launch_time(target, costs.bytes_moved(each), each.items * own.weight) for each, own in pairs)
    moved = sum(
        costs.bytes_reached(buffer.span, items) * (buffer.is_loaded + buffer.is_stored)
        for buffer in chain.buffers.values()
    )
    operations = items * sum(chain.traced[stage].weight for stage, _ in chain.instances(tiling.block)) / tiling.count
    operations += items * len(in_double) * _DIVIDING_IN_DOUBLE
    if chain.neighbours:
        assert tiling.interior
        (reader, site), edge = next(iter(chain.neighbours)), chain.edge_instances()
        reading = f"{chain.stages[reader].name} reads its neighbours"
        if needs_vectors:
            raise Refusal(f"{reading}, and on a CPU recomputing them is slower", site.location)
        if items < costs.LEAST_ITEMS_TO_RECOMPUTE:
            raise Refusal(f"{reading}, and the range is too small to gain by recomputing them", site.location)
        if edge > costs.MOST_EDGE_INSTANCES:
            raise Refusal("too many neighbours would be recomputed", site.location)
        # The lanes beside a work-item at the end of a row wait for it.
        (low, high), *others = tiling.interior
        fast = boxes.volume(((low + 32, high - 32), *others))
        operations += (items - fast) * edge * (_LOOKUP + max(each.weight for each in chain.traced))
    saved = apart - costs.launch_time(target, moved, operations)
    if saved < costs.LEAST_SHARE * apart:
        raise Refusal("it would save too little of their time")
    return saved


def _early_loads(chain: Chain) -> tuple[dict[tuple[int, Site], Read], list[Box], bool]:
    """The reads that can go first, the boxes in which they can, and whether all accesses run along the first axis."""
    loads, inner, is_streaming = {}, list(chain.inner), True
    for buffer in chain.buffers.values():
        for stage, site in buffer.sites:
            is_streaming &= all(abs(piece.strides[0]) <= _WIDEST_ELEMENT for piece in site.pieces)
            found = site.inner_form(inner[stage]) if site.type and not buffer.writers else None
            if found and site.type and is_aligned(found[0], site.type):
                loads[stage, site], inner[stage] = Read(found[0], NO_SHIFT), found[1]
    return loads, inner, is_streaming and not any(each.has_loops for each in chain.traced)


def _users_group(chain: Chain, sizes: list[int]) -> tuple[int, ...] | None:
    """The heaviest stage's group, which was chosen for it, if that suits the fused range."""
    stage, _ = max(zip(chain.stages, chain.traced, strict=True), key=lambda pair: pair[1].weight)
    local = stage.local or stage.launch.tuned_local
    fits = local and len(local) == len(sizes) and not any(size % n for size, n in zip(sizes, local, strict=True))
    return local if fits else None
