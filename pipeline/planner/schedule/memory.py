"""Give each buffer a slot. Two buffers share one only if every use of the first happens before the second's.

The waits are worked out afterwards, on slots, so any sharing of disjoint lifetimes is safe. Keeping to
happens-before means that it adds no wait, and so costs no overlap.
"""

from __future__ import annotations

import heapq
from dataclasses import dataclass, field, replace
from itertools import count, islice, pairwise

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.ir.plan import Slot
from pipeline.ir.usage import uses
from pipeline.planner.analysis.costs import only_starts_a_buffer
from pipeline.planner.analysis.happens_before import HappensBefore
from pipeline.planner.analysis.hazards import HazardTracker
from pipeline.planner.analysis.lifetimes import Lifetime, lifetimes
from pipeline.planner.draft import Draft

_CANDIDATES = 128  # the most recently freed slots that a buffer looks at
_WIDEST_FRONT = 16  # a buffer with more independent uses than this is not followed
_SIZE_RATIO = 4  # a small buffer in a large slot would keep a large one out


@dataclass(eq=False)
class _GrowingSlot:
    nbytes: int
    context: int
    buffers: list[str]
    exact: bool  # its size must stay that of its buffers
    last_uses: list[int] = field(default_factory=list)


def assign_slots(draft: Draft) -> Draft:
    """With `memory_first`, buffers share whenever their lifetimes allow, whatever it costs in overlap."""
    share, memory_first = draft.options.reuse, draft.options.memory_first or not draft.options.overlap
    operations, lives = lifetimes(draft.operations)
    exact, contexts = _needing_exact_size(operations), _contexts(draft, operations)
    pool = _SlotPool(operations, _happens_before(operations) if share and not memory_first else None)
    slots: list[_GrowingSlot] = []
    for name, life in sorted(lives.items(), key=lambda entry: entry[1].start):
        buffer = draft.buffers[name]
        shares = share and buffer.nbytes > 0 and not buffer.image and name not in draft.constants
        slot = pool.take(buffer, life, contexts[name], name in exact) if shares else None
        if slot is None:
            slot = _GrowingSlot(0, contexts[name], [], exact=False)
            slots.append(slot)
        slot.nbytes = max(slot.nbytes, buffer.nbytes)
        slot.exact = slot.exact or name in exact
        slot.buffers.append(name)
        # An output is read after the last step has been submitted.
        if shares and not any(isinstance(operations[user], op.Download) for user in life.users):
            pool.give_back(slot, life)
    return replace(draft, slots=tuple(_frozen(slot, draft) for slot in slots))


class _SlotPool:
    """The slots that can serve again. With no `order`, any whose lifetime has ended will do."""

    def __init__(self, operations: list[op.Operation], order: HappensBefore | None) -> None:
        self._operations = operations
        self._order = order
        self._free: dict[_GrowingSlot, None] = {}
        self._busy: list[tuple[int, int, _GrowingSlot]] = []  # a heap, by the end of the lifetime
        self._turns = count()

    def take(self, buffer: Buffer, life: Lifetime, context: int, exact: bool) -> _GrowingSlot | None:
        """The slot that fits best, preferring one that need not grow."""
        while self._busy and self._busy[0][0] < life.start:
            self._free[heapq.heappop(self._busy)[2]] = None
        nbytes, order = buffer.nbytes, self._order
        candidates = [
            slot
            for slot in islice(reversed(self._free), _CANDIDATES)
            if slot.context == context and _suits(slot, nbytes, exact, memory_first=order is None)
        ]
        if order and candidates:
            candidates = _already_done(candidates, _first_uses(life, self._operations, order), order)
        if not candidates:
            return None
        best = min(candidates, key=lambda slot: (slot.nbytes < nbytes, abs(slot.nbytes - nbytes)))
        del self._free[best]
        return best

    def give_back(self, slot: _GrowingSlot, life: Lifetime) -> None:
        """Make the slot free from the end of a lifetime."""
        last_uses = _last_uses(life, self._operations, self._order) if self._order else []
        if last_uses is not None:
            slot.last_uses = last_uses
            heapq.heappush(self._busy, (life.stop, next(self._turns), slot))


def _frozen(slot: _GrowingSlot, draft: Draft) -> Slot:
    first = draft.buffers[slot.buffers[0]]
    return Slot(
        slot.nbytes, slot.context, tuple(slot.buffers), first if first.image else None, first.name in draft.constants
    )


def _happens_before(operations: list[op.Operation]) -> HappensBefore:
    tracker, order = HazardTracker(), HappensBefore()
    for position, operation in enumerate(operations):
        order.add(tracker.visit(position, uses(operation), operation.origin))
    return order


def _contexts(draft: Draft, operations: list[op.Operation]) -> dict[str, int]:
    contexts: dict[str, int] = {}
    for operation in operations:
        if not isinstance(operation, op.Move):
            contexts.update(dict.fromkeys((use.buffer for use in uses(operation)), draft.context(operation)))
    for operation in operations:
        if isinstance(operation, op.Move):
            contexts[operation.target.buffer] = draft.context(operation)
            contexts.setdefault(operation.source.buffer, draft.context(operation))
    return contexts


def _needing_exact_size(operations: list[op.Operation]) -> set[str]:
    """A swap exchanges whole slots, and constant memory is limited by the size of the whole slot."""
    names: set[str] = set()
    for operation in operations:
        if isinstance(operation, op.Swap):
            names |= {operation.first.buffer, operation.second.buffer}
        elif isinstance(operation, op.Launch):
            for parameter, argument in zip(operation.kernel.parameters, operation.arguments, strict=True):
                if parameter.kind == "constant" and isinstance(argument, op.Memory):
                    names.add(argument.view.buffer)
    return names


def _suits(slot: _GrowingSlot, nbytes: int, exact: bool, memory_first: bool) -> bool:
    if (exact and slot.nbytes > nbytes) or (slot.exact and slot.nbytes < nbytes):
        return False
    return memory_first or slot.nbytes <= _SIZE_RATIO * nbytes


def _already_done(
    candidates: list[_GrowingSlot], first_uses: list[int] | None, order: HappensBefore
) -> list[_GrowingSlot]:
    if first_uses is None:
        return []
    return [
        slot
        for slot in candidates
        if all(order.precedes(last, first) for last in slot.last_uses for first in first_uses)
    ]


def _first_uses(life: Lifetime, operations: list[op.Operation], order: HappensBefore) -> list[int] | None:
    """The uses that no other use precedes. A fill does not count: it can wait with the step that needs it."""
    users = life.users
    while len(users) > 1 and only_starts_a_buffer(start := operations[users[0]]) and not isinstance(start, op.Upload):
        users = users[1:]
    front = users[:1]
    for previous, user in pairwise(users):
        if not any(order.precedes(earlier, user) for earlier in (previous, *front)):
            front.append(user)
            if len(front) > _WIDEST_FRONT:
                return None
    return front


def _last_uses(life: Lifetime, operations: list[op.Operation], order: HappensBefore) -> list[int] | None:
    """The uses that precede no other. An element read does not count: nothing is submitted until it has ended."""
    front: list[int] = []
    for user in life.users:
        if isinstance(operations[user], op.Let):
            continue
        front = [*(earlier for earlier in front if not order.precedes(earlier, user)), user]
        if len(front) > _WIDEST_FRONT:
            return None
    return front
