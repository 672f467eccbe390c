"""The order of submission: host threads first, then the critical path, and what makes the host wait last."""

from __future__ import annotations

import heapq

from pipeline.ir import operations as op
from pipeline.planner.analysis.costs import cost, on_host_thread, only_starts_a_buffer, stalls_host
from pipeline.planner.analysis.hazards import HazardTracker, all_uses
from pipeline.planner.draft import Block, Draft, each_block


def order_operations(draft: Draft) -> Draft:
    """Without overlap, the order stays the spec's, but each buffer is still started just before its first use."""
    reorder = draft.options.overlap and not draft.options.memory_first
    return draft.changed(each_block(draft.operations, lambda block: _ordered(block, reorder)))


def _ordered(block: Block, reorder: bool) -> list[op.Operation]:
    tracker = HazardTracker()
    earlier = [list(tracker.visit(number, all_uses(step), step.origin)) for number, step in enumerate(block)]
    later: list[list[int]] = [[] for _ in block]
    for number, predecessors in enumerate(earlier):
        for predecessor in predecessors:
            later[predecessor].append(number)

    # An early start would only keep the buffer's memory from others. An upload is worth starting early.
    deferred: set[int] = set()
    for number, step in enumerate(block):
        eager = reorder and isinstance(step, op.Upload)
        if later[number] and not eager and only_starts_a_buffer(step) and deferred.issuperset(earlier[number]):
            deferred.add(number)
    ranks = _ranks(block, earlier, later) if reorder else [(0, 0.0)] * len(block)

    missing = [sum(predecessor not in deferred for predecessor in predecessors) for predecessors in earlier]
    ready = [(ranks[number], number) for number in range(len(block)) if not missing[number] and number not in deferred]
    heapq.heapify(ready)
    order: list[int] = []
    while ready:
        _, number = heapq.heappop(ready)
        order += [*_take_deferred(number, earlier, deferred), number]
        for successor in later[number]:
            missing[successor] -= 1
            if not missing[successor]:
                heapq.heappush(ready, (ranks[successor], successor))
    return [block[number] for number in (*order, *sorted(deferred))]


def _take_deferred(number: int, earlier: list[list[int]], deferred: set[int]) -> list[int]:
    taken, pending = [], [number]
    while pending:
        for predecessor in earlier[pending.pop()]:
            if predecessor in deferred:
                deferred.remove(predecessor)
                taken.append(predecessor)
                pending.append(predecessor)
    return sorted(taken)


def _ranks(block: Block, earlier: list[list[int]], later: list[list[int]]) -> list[tuple[int, float]]:
    """The lowest goes first: 0 hands work to a thread, 1 is device work by its longest path, 2 makes the host wait."""
    remaining = [0.0] * len(block)
    for number in reversed(range(len(block))):
        remaining[number] = cost(block[number]) + max((remaining[next_] for next_ in later[number]), default=0)
    threaded = [on_host_thread(step) for step in block]
    ranks = []
    for number, step in enumerate(block):
        if threaded[number] or isinstance(step, op.Upload):
            ranks.append((0, 0.0))
        elif stalls_host(step) or any(threaded[predecessor] for predecessor in earlier[number]):
            ranks.append((2, 0.0))
        else:
            ranks.append((1, -remaining[number]))
    return ranks
