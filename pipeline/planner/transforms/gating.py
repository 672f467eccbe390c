"""In a loop that is tested only every few passes, work out on those passes alone what only the test needs."""

from __future__ import annotations

from dataclasses import replace

from pipeline.expr.values import HostVariable
from pipeline.ir import operations as op
from pipeline.ir.plan import Decision
from pipeline.ir.usage import uses
from pipeline.planner.draft import Block, Draft, each_block
from pipeline.planner.transforms.liveness import walk_backwards


def gate_tests(draft: Draft) -> Draft:
    """A loop can end only on a pass that is tested, so what follows the loop sees no difference."""
    decisions: list[Decision] = []

    def gated(block: Block) -> list[op.Operation]:
        return [_gated(loop, draft, decisions) if isinstance(loop, op.Loop) else loop for loop in block]

    return draft.changed(each_block(draft.operations, gated), decisions=decisions)


def _gated(loop: op.Loop, draft: Draft, decisions: list[Decision]) -> op.Loop:
    if loop.until is None or loop.until.every == 1:
        return loop
    due = HostVariable(loop.until.due, "bool")
    live = {use.buffer for use in uses(loop)}
    walk_backwards(loop.body, live, draft.buffers, lambda operation, _: operation)

    # `live` now holds all that the next pass may need. Walk an untested pass back from there.
    candidates = {step for step in loop.body if isinstance(step, op.Compute) and step.origin.when is True}
    idle: set[op.Operation] = set()

    def trim(operation: op.Operation, live: set[str]) -> op.Operation | None:
        if operation in candidates and not any(use.writes and use.buffer in live for use in uses(operation)):
            idle.add(operation)
        return None if operation in idle or operation.origin.when == due else operation

    walk_backwards(loop.body, live, draft.buffers, trim)
    decisions += [
        Decision(f"{step.origin.name}: runs only on the passes that are tested") for step in loop.body if step in idle
    ]
    body = [replace(step, origin=replace(step.origin, when=due)) if step in idle else step for step in loop.body]
    return replace(loop, body=tuple(body))
