"""The event DAG: what each step waits for, from the hazards on slots. Implied waits are dropped."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pipeline.ir import operations as op
from pipeline.ir.usage import EVERYTHING, Use, uses
from pipeline.planner.analysis.happens_before import HappensBefore
from pipeline.planner.analysis.hazards import HazardTracker, host_order, token
from pipeline.planner.draft import Block, Draft


@dataclass(eq=False)
class PendingStep:
    """A step while it is being worked out. Loops have a body, and no waits of their own."""

    number: int
    operation: op.Operation
    body: list[PendingStep] = field(default_factory=list)
    in_loop: bool = False
    touched: list[Use] = field(default_factory=list)
    waits: list[int] = field(default_factory=list)
    later_waits: list[int] = field(default_factory=list)
    lane: int | None = None


def numbered(block: Block, every: list[PendingStep], in_loop: bool = False) -> list[PendingStep]:
    """The block as nodes. They are also added to `every`, which their numbers index."""
    nodes = []
    for operation in block:
        node = PendingStep(len(every), operation, in_loop=in_loop)
        every.append(node)
        nodes.append(node)
        if isinstance(operation, op.Loop):
            # Only steps that are not loops pass waits on, so an empty loop between two `after`s needs one.
            origin = operation.origin
            link = (op.Let(origin, ()),) if origin.after and origin.within else ()
            node.body = numbered(operation.body or link, every, True)
    return nodes


def leaves(nodes: Sequence[PendingStep]) -> list[PendingStep]:
    return [leaf for node in nodes for leaf in (leaves(node.body) if isinstance(node.operation, op.Loop) else [node])]


def find_waits(draft: Draft, every: list[PendingStep], top: list[PendingStep]) -> None:
    steps, slot_of = leaves(top), draft.slot_numbers()
    migrating = _used_on_several_devices(draft, steps, slot_of)
    for node in steps:
        # OpenCL's rules for mapped memory hold for the whole buffer, whatever part of it is mapped.
        maps = isinstance(node.operation, op.HostCall | op.Let)
        for use in uses(node.operation):
            slot = slot_of[use.buffer]
            node.touched.append(_on_slot(use, slot, whole=maps or slot in migrating))
        node.touched += host_order(node.operation)
        if node.in_loop:
            # Others wait only for a step's latest submission, so that must follow its earlier ones.
            node.touched.append(token(f"$step {node.number}"))
        if not draft.options.overlap:
            node.touched.append(token("$serial"))
    for node, waits in zip(steps, _waits_along(steps), strict=True):
        node.waits = waits
    for loop in every:
        inside, direct = leaves(loop.body), set(loop.body)
        # On a second pass, the steps also wait for steps of the pass before.
        for node, waits in zip(inside, _waits_along(inside + inside)[len(inside) :], strict=True):
            if node in direct:
                node.later_waits = waits
            else:
                node.waits = list(dict.fromkeys(node.waits + waits))


def _waits_along(sequence: list[PendingStep]) -> list[list[int]]:
    tracker, order = HazardTracker(), HappensBefore()
    found = []
    for position, node in enumerate(sequence):
        needed = order.add(tracker.visit(position, node.touched, node.operation.origin))
        found.append(list(dict.fromkeys(sequence[earlier].number for earlier in needed)))
    return found


def _used_on_several_devices(draft: Draft, steps: list[PendingStep], slot_of: Mapping[str, int]) -> set[int]:
    """The driver moves a whole buffer between devices, so two of them must not write its halves at once."""
    if len(draft.targets) == 1:
        return set()
    devices = defaultdict(set)
    for node in steps:
        for use in uses(node.operation):
            devices[slot_of[use.buffer]].add(draft.targets[node.operation.origin.device].identity)
    return {slot for slot, users in devices.items() if len(users) > 1}


def _on_slot(use: Use, slot: int, whole: bool) -> Use:
    start, stop = (0, EVERYTHING) if whole else (use.start, use.stop)
    return Use(f"slot {slot}", start, stop, use.reads, use.writes)
