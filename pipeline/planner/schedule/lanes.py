"""Spread the event DAG over queues. A chain stays on one, and independent chains get their own.

One out-of-order queue is not enough: NVIDIA's driver runs its commands one at a time.
"""

from __future__ import annotations

from dataclasses import dataclass

from pipeline.ir import operations as op
from pipeline.ir.plan import Lane
from pipeline.planner.analysis.costs import cost, on_host_thread, only_starts_a_buffer, stalls_host
from pipeline.planner.analysis.happens_before import HappensBefore
from pipeline.planner.draft import Draft
from pipeline.planner.schedule.waits import PendingStep

_LANES_A_DEVICE = 8  # the hardware queues that NVIDIA gives a context


@dataclass(eq=False)
class _GrowingLane:
    number: int
    device: str
    tail: int = -1
    load: float = 0
    is_chain: bool = True
    loops: bool = False


def assign_lanes(draft: Draft, every: list[PendingStep]) -> tuple[Lane, ...]:
    overlap = draft.options.overlap
    overlapping = {device for device, target in draft.targets.items() if overlap and target.concurrent_launches}
    lanes: list[_GrowingLane] = []
    order = HappensBefore()
    following: list[PendingStep] = []
    chain_ends: dict[int, _GrowingLane] = {}  # the steps that no other has yet followed on their lane
    knots, lane_of_knot = _knots(draft, every), dict[tuple[int, str], _GrowingLane]()
    for node in every:
        order.add(wait for wait in node.waits if wait < node.number)
        operation = node.operation
        if isinstance(operation, op.Loop) or on_host_thread(operation):
            continue
        if only_starts_a_buffer(operation) or (isinstance(operation, op.Let) and not stalls_host(operation)):
            following.append(node)
            continue
        if isinstance(operation, op.Swap) and (host := _lane_of_latest_wait(lanes, every, node)):
            node.lane = host.number
            continue
        end = next((wait for wait in node.waits if wait in chain_ends), -1)
        most = _LANES_A_DEVICE if operation.origin.device in overlapping else 1
        of_chain, knot = chain_ends.pop(end, None), (knots.get(node.number, node.number), operation.origin.device)
        lane = lane_of_knot[knot] = lane_of_knot.get(knot) or _choose(lanes, node, order, of_chain, most)
        chain_ends[node.number] = lane
        lane.is_chain = lane.is_chain and (lane.tail < 0 or order.precedes(lane.tail, node.number))
        lane.tail = node.number
        lane.load += cost(operation)
        lane.loops = lane.loops or node.in_loop
        node.lane = lane.number
    _follow_first_waiters(lanes, every, following)
    # On a chain, a wait list says nothing that an in-order queue does not, and adds a fifth to a tiny launch.
    out_of_order = {device for device in overlapping if draft.targets[device].out_of_order}
    return tuple(Lane(lane.device, lane.device not in out_of_order or (lane.is_chain and lane.loops)) for lane in lanes)


def _knots(draft: Draft, every: list[PendingStep]) -> dict[int, int]:
    """The steps of loops on a CPU that waits tie together, each with the number of one that stands for them all.

    They share a lane. One launch takes all the cores anyway, and a wait between two lanes costs as much as several.
    A download counts among them, since from another lane it would have each pass flush its queue.
    """
    on_cpu = (node for node in every if draft.targets[node.operation.origin.device].is_cpu)
    looped = [node for node in on_cpu if node.in_loop or isinstance(node.operation, op.Download)]
    tied: dict[int, list[int]] = {node.number: [] for node in looped}
    for node in looped:
        for wait in tied.keys() & {*node.waits, *node.later_waits}:
            tied[node.number].append(wait)
            tied[wait].append(node.number)
    knots: dict[int, int] = {}
    for first in tied:
        reached = [first]
        while reached:
            if (number := reached.pop()) not in knots:
                knots[number] = first
                reached += tied[number]
    return knots


def _lane_of_latest_wait(lanes: list[_GrowingLane], every: list[PendingStep], node: PendingStep) -> _GrowingLane | None:
    waited = [lanes[lane] for wait in node.waits if (lane := every[wait].lane) is not None]
    return next((lane for lane in waited if lane.device == node.operation.origin.device), None)


def _choose(
    lanes: list[_GrowingLane], node: PendingStep, order: HappensBefore, of_chain: _GrowingLane | None, most: int
) -> _GrowingLane:
    """A lane on which the step holds nothing up; failing that its chain's lane, or the one with the least work."""
    device = node.operation.origin.device
    own = [lane for lane in lanes if lane.device == device]
    idle = [lane for lane in own if lane.tail in node.waits or order.precedes(lane.tail, node.number)]
    if idle:
        return max(idle, key=lambda lane: lane.tail)
    if len(own) < most:
        lanes.append(_GrowingLane(len(lanes), device))
        return lanes[-1]
    if of_chain is not None and of_chain.device == device:
        return of_chain
    return min(own, key=lambda lane: lane.load)


def _follow_first_waiters(lanes: list[_GrowingLane], every: list[PendingStep], following: list[PendingStep]) -> None:
    """Put each fill or small upload on the lane of the first step that waits for it."""
    first_waiter = {wait: node for node in reversed(every) for wait in node.waits if wait < node.number}
    for node in reversed(following):
        device, waiter = node.operation.origin.device, first_waiter.get(node.number)
        if waiter is not None and waiter.lane is not None and lanes[waiter.lane].device == device:
            node.lane = waiter.lane
        else:
            if all(lane.device != device for lane in lanes):
                lanes.append(_GrowingLane(len(lanes), device))
            node.lane = next(lane.number for lane in lanes if lane.device == device)
        lanes[node.lane].loops = lanes[node.lane].loops or node.in_loop
