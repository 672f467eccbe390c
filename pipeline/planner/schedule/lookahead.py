"""Keep the device fed in `until` loops: start the next pass while the host waits for the test of this one.

A step may run ahead only if nobody can tell, should the loop end after all. So it writes nothing that is
used after the loop, and does just what it did on the pass before, whatever the data has become.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

from pipeline.ir import operations as op
from pipeline.ir.plan import Decision, Lane, Step, all_steps
from pipeline.ir.usage import elements, uses, variables_read
from pipeline.planner.draft import Draft


def look_ahead(draft: Draft) -> Draft:
    """Set `ahead` on the loops."""
    steps, lanes = draft.steps, list(draft.lanes)
    if not any(isinstance(step.operation, op.Loop) and step.operation.until for step in all_steps(steps)):
        return draft
    first_use: dict[str, int] = {}
    last_use: dict[str, int] = {}
    for step in all_steps(steps):
        for use in () if isinstance(step.operation, op.Loop) else uses(step.operation):
            first_use.setdefault(use.buffer, step.number)
            last_use[use.buffer] = step.number
    decisions = list(draft.decisions)
    reading_lanes: dict[str, int] = {}

    def visit(step: Step, nested: bool) -> Step:
        loop = step.operation
        if not isinstance(loop, op.Loop):
            return step
        body = tuple(visit(inner, True) for inner in step.body)
        if not _ends_with_its_test(loop, body):
            return replace(step, body=body)
        test = body[-1].number

        def is_scratch(buffer: str) -> bool:
            # Around an outer loop, what comes before also comes after.
            return last_use[buffer] <= test and (not nested or first_use[buffer] > step.number)

        def may_run_ahead(inner: Step) -> bool:
            return (
                _repeats_itself(inner.operation)
                and test not in inner.later_waits
                and all(is_scratch(use.buffer) for use in uses(inner.operation) if use.writes)
            )

        ahead = len(list(takewhile(may_run_ahead, body)))
        if ahead:
            text = f"{loop.origin.name}: the next pass starts while the host waits for the test"
            decisions.append(Decision(text, host_loop=step.number))
            # On the kernels' own lane, the read would stand between one pass and the next.
            device = body[-1].operation.origin.device
            if device not in reading_lanes:
                reading_lanes[device] = len(lanes)
                lanes.append(Lane(device, in_order=True))
            body = (*body[:-1], replace(body[-1], lane=reading_lanes[device]))
        return replace(step, body=body, ahead=ahead)

    steps = tuple(visit(step, False) for step in steps)
    return replace(draft, steps=steps, lanes=tuple(lanes), decisions=tuple(decisions))


def _ends_with_its_test(loop: op.Loop, body: tuple[Step, ...]) -> bool:
    last = body[-1].operation if body else None
    return bool(
        loop.until
        and loop.until.every == 1
        and isinstance(last, op.Let)
        and last.origin.when is True
        and elements(last)
    )


def _repeats_itself(operation: op.Operation) -> bool:
    if isinstance(operation, op.Launch) and not (operation.statements or operation.kernel.oblivious):
        return False
    return isinstance(operation, op.Launch | op.Fill | op.Copy) and not variables_read(operation)
