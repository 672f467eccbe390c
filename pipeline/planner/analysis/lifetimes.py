"""From where to where, in the order of submission, each buffer holds something that matters."""

from __future__ import annotations

from dataclasses import dataclass, field

from pipeline.ir import operations as op
from pipeline.ir.usage import uses
from pipeline.planner.draft import Block


@dataclass
class Lifetime:
    """Positions count the operations that are not loops."""

    start: int
    stop: int
    users: list[int] = field(default_factory=list)


@dataclass
class _LoopSpan:
    start: int
    stop: int = 0


def lifetimes(block: Block) -> tuple[list[op.Operation], dict[str, Lifetime]]:
    """The operations in order, and the lifetime of each buffer that they use."""
    operations: list[op.Operation] = []
    loops_around: list[tuple[_LoopSpan, ...]] = []
    found: dict[str, Lifetime] = {}

    def visit(inner: Block, around: tuple[_LoopSpan, ...]) -> None:
        for operation in inner:
            position = len(operations)
            if isinstance(operation, op.Loop):
                extent = _LoopSpan(position)
                visit(operation.body, (*around, extent))
                extent.stop = len(operations) - 1
                continue
            operations.append(operation)
            loops_around.append(around)
            for name in dict.fromkeys(use.buffer for use in uses(operation)):
                life = found.setdefault(name, Lifetime(position, position))
                life.stop = position
                life.users.append(position)

    visit(block, ())
    for life in found.values():
        # A buffer that is used on both sides of a loop's edge must last through all its passes. One that is
        # used only inside carries nothing from pass to pass, or it would have been started outside.
        first, last = life.start, life.stop
        life.start = min([first, *(loop.start for loop in loops_around[first] if loop.stop < last)])
        life.stop = max([last, *(loop.stop for loop in loops_around[last] if loop.start > first)])
    return operations, found
