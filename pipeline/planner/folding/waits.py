"""Where a folded loop needs a barrier: only between two steps that touch the same memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.plan import Plan, Step, all_steps
from pipeline.ir.usage import EVERYTHING, uses

# For all the groups, or for the work-items of the one group that plays both steps.
Wait: TypeAlias = Literal["groups", "items"]


# Who does a step: all the groups between them, the first alone, or each one all of it.
Sharing: TypeAlias = Literal["shared", "first", "repeated"]


class _Touch(NamedTuple):
    slot: int
    start: int
    stop: int
    writes: bool
    sharing: Sharing


def find_waits(loop: Step, plan: Plan, sharing_of: Callable[[Step], Sharing]) -> dict[int, Wait]:
    """By step number, the wait that comes before it."""
    standing_for = swap_classes(loop, plan)
    waits: dict[int, Wait] = {}

    def touches(step: Step) -> set[_Touch]:
        found = set()
        for use in () if isinstance(step.operation, op.Swap) else uses(step.operation):
            slot = plan.slot_of[use.buffer]
            span = (0, EVERYTHING) if slot in standing_for else (use.start, use.stop)
            if use.reads or use.writes:
                found.add(_Touch(standing_for.get(slot, slot), *span, use.writes, sharing_of(step)))
        return found

    def through(steps: Sequence[Step], unsettled: set[_Touch]) -> set[_Touch]:
        """`unsettled` holds what other groups may still be doing."""
        for step in steps:
            if isinstance(step.operation, op.Loop):
                unsettled = around(step, unsettled)
                continue
            own = touches(step)
            clashes = [(one, other) for one in own for other in unsettled if _clash(one, other)]
            if not all(_stays_in_the_group(one, other) for one, other in clashes):
                waits[step.number] = "groups"
            elif clashes:
                waits.setdefault(step.number, "items")
            settles = waits.get(step.number) == "groups" and step.operation.origin.when is True
            unsettled = own if settles else unsettled | own
        return unsettled

    def around(step: Step, unsettled: set[_Touch]) -> set[_Touch]:
        while not (after := through(step.body, unsettled)) <= unsettled:
            unsettled = unsettled | after
        return unsettled

    around(loop, set())
    return waits


def swap_classes(loop: Step, plan: Plan) -> dict[int, int]:
    """For each slot that the loop swaps, one slot that stands for all whose memory it may come to have."""
    standing_for: dict[int, int] = {}
    for step in all_steps([loop]):
        if isinstance(swap := step.operation, op.Swap):
            slots = [plan.slot_of[view.buffer] for view in (swap.first, swap.second)]
            first, second = (standing_for.setdefault(slot, slot) for slot in slots)
            standing_for = {slot: first if own == second else own for slot, own in standing_for.items()}
    return standing_for


def _stays_in_the_group(later: _Touch, earlier: _Touch) -> bool:
    """A group that has written all of it by itself can read it, whatever the others are still storing there."""
    return later.sharing == earlier.sharing == "first" or (earlier.sharing == "repeated" and not later.writes)


def _clash(one: _Touch, other: _Touch) -> bool:
    overlaps = one.slot == other.slot and one.start < other.stop and other.start < one.stop
    return overlaps and (one.writes or other.writes)
