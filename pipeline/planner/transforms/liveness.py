"""Drop work whose result nothing sees, found by walking backwards with the set of live buffers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import count
from typing import TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.arrays import Statement, loaded_views
from pipeline.ir.graph import Buffer
from pipeline.ir.plan import Decision
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.planner.draft import Block, Draft

# Given an operation and the buffers that are live after it: what is to stand in its place, if anything.
Trim: TypeAlias = Callable[[op.Operation, set[str]], op.Operation | None]

# Each walk of a loop's body may bring only one more buffer alive. After this many, all that it reads count as live.
_MOST_WALKS = 4


def prune(draft: Draft) -> Draft:
    """Drop the compute statements, zero fills and copies that no output depends on."""
    decisions: dict[op.Operation, Decision] = {}

    def trim(operation: op.Operation, live: set[str]) -> op.Operation | None:
        decisions.pop(operation, None)  # a loop's body is seen again as more buffers come alive
        if not op.is_pure(operation):
            return operation
        if any(use.writes and use.buffer in live for use in uses(operation)):
            return operation
        origin = operation.origin
        if isinstance(operation, op.Compute):
            decisions[operation] = Decision(
                f'{origin.name}: dropped "{operation.statements[0].text}", as nothing needs its result'
            )
        elif isinstance(operation, op.Fill) and draft.buffers[operation.view.buffer].role == "declared":
            decisions[operation] = Decision("no zeros, as nothing would read them", operation.view.buffer)
        return op.Let(replace(origin, when=True), ()) if origin.after and origin.within else None

    operations = walk_backwards(draft.operations, set(), draft.buffers, trim)
    return draft.changed(operations, decisions=reversed(decisions.values()))


def drop_dead_stores(draft: Draft) -> Draft:
    """In a fused kernel, a value that only later statements of that kernel read stays in registers."""

    def trim(operation: op.Operation, live: set[str]) -> op.Operation:
        if not isinstance(operation, op.Compute) or len(operation.statements) == 1:
            return operation
        statements: list[Statement] = []
        assigned_later: set[View] = set()
        read_later: set[View] = set()
        for statement in reversed(operation.statements):
            target = statement.target
            seen = target.buffer in live and target not in assigned_later
            only_here = not statement.reduction and not seen and (target in read_later or target in assigned_later)
            statements.append(replace(statement, stored=False) if only_here else statement)
            assigned_later.add(target)
            read_later.update(loaded_views(statement.value))
        return replace(operation, statements=tuple(reversed(statements)))

    return draft.changed(walk_backwards(draft.operations, set(), draft.buffers, trim))


def walk_backwards(block: Block, live: set[str], buffers: Mapping[str, Buffer], trim: Trim) -> Block:
    """Trim a block. `live` holds the buffers that are live after it, and ends up holding those live before it."""
    kept = []
    for operation in reversed(block):
        if isinstance(operation, op.Loop):
            kept.append(_walk_loop(operation, live, buffers, trim))
        elif (trimmed := trim(operation, live)) is not None:
            _step_back(trimmed, live, buffers)
            kept.append(trimmed)
    return tuple(reversed(kept))


def _walk_loop(loop: op.Loop, live: set[str], buffers: Mapping[str, Buffer], trim: Trim) -> op.Operation:
    touched = uses(loop)
    own = {use.buffer for use in touched}
    after_pass = own & live
    for walks in count(1):
        before_pass = set(after_pass)
        body = walk_backwards(loop.body, before_pass, buffers, trim)
        if before_pass <= after_pass:
            break
        after_pass |= before_pass
        if walks == _MOST_WALKS:
            after_pass |= {use.buffer for use in touched if use.reads}
    if loop.surely_runs:
        live -= own
    live |= before_pass
    return replace(loop, body=body)


def _step_back(operation: op.Operation, live: set[str], buffers: Mapping[str, Buffer]) -> None:
    certain = operation.origin.when is True
    if isinstance(operation, op.Swap):
        first, second = operation.first.buffer, operation.second.buffer
        exchanged = {other for name, other in ((first, second), (second, first)) if name in live}
        if certain:
            live -= {first, second}
        live |= exchanged
        return
    touched = uses(operation)
    if certain:
        live -= {use.buffer for use in touched if use.fills and use.stop - use.start == buffers[use.buffer].nbytes}
    live |= {use.buffer for use in touched if use.reads}
