"""Turn steps into the commands that the executor walks, so that nothing is left for it to decide."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import gcd

from pipeline.ir import operations as op
from pipeline.ir.commands import Command, Commands, FillPiece, LaneCommand, LookAhead, LoopCommand, ThreadCommand
from pipeline.ir.plan import Lane, Plan, Step, all_steps
from pipeline.ir.target import Target
from pipeline.planner.draft import Draft

_CHECKPOINT_INTERVAL = 1024
_FIRST_PASS_AHEAD = 5  # a short loop would lose more on its wasted pass than it gains
_WIDE_PATTERN = 16  # NVIDIA fills with it 8 times as fast as with one byte
_WORTH_TWO_FILLS = 1 << 20


def make_commands(draft: Draft) -> Draft:
    return replace(draft, commands=_CommandWriter(draft.steps, draft.lanes, draft.targets).commands())


def with_lanes_in_order(plan: Plan) -> Plan:
    """The plan for queues that are in order whatever it asked for, as a caller's may be. It needs fewer waits."""
    if all(lane.in_order for lane in plan.lanes):
        return plan
    lanes = tuple(replace(lane, in_order=True) for lane in plan.lanes)
    return replace(plan, lanes=lanes, commands=_CommandWriter(plan.steps, lanes, plan.graph.targets).commands())


class _CommandWriter:
    def __init__(self, top: Sequence[Step], lanes: Sequence[Lane], targets: Mapping[str, Target]) -> None:
        self.top = top
        self.lanes = lanes
        self.steps = steps = list(all_steps(top))
        self.contexts = [targets[step.operation.origin.device].context for step in steps]
        self.awaited_elsewhere = {
            wait
            for step in steps
            for wait in (*step.waits, *step.later_waits)
            if step.lane is None or step.lane != steps[wait].lane
        }

    def commands(self) -> Commands:
        steps = self.steps
        followed = {wait for step in steps if step.lane is not None for wait in step.waits if wait < step.number}
        return Commands(
            tuple(self._command(step, step.waits) for step in self.top),
            {step.number: _fill_pieces(step.operation) for step in steps if isinstance(step.operation, op.Fill)},
            tuple(step.number for step in steps if step.lane is None and not isinstance(step.operation, op.Loop)),
            tuple(step.number for step in steps if step.number not in followed),
            _CHECKPOINT_INTERVAL,
        )

    def _command(self, step: Step, waits: tuple[int, ...]) -> Command:
        if isinstance(step.operation, op.Loop):
            return self._loop(step)
        if step.lane is None:
            return ThreadCommand(step.number, waits, step.number in self.awaited_elsewhere)
        return self._on_lane(step.number, step.lane, waits)

    def _on_lane(self, number: int, lane: int, waits: tuple[int, ...]) -> LaneCommand:
        steps, contexts, in_order = self.steps, self.contexts, self.lanes[lane].in_order
        # A thread has no event, and an event of another context cannot go into a wait list.
        apart = {wait for wait in waits if steps[wait].lane is None or contexts[wait] != contexts[number]}
        on_host = tuple(wait for wait in waits if wait in apart)
        on_device = tuple(wait for wait in waits if wait not in apart)
        listed = tuple(wait for wait in on_device if not (in_order and steps[wait].lane == lane))
        return LaneCommand(
            number, lane, on_host, on_device, listed, in_order and bool(listed), number in self.awaited_elsewhere
        )

    def _loop(self, step: Step) -> LoopCommand:
        first = tuple(self._command(inner, inner.waits) for inner in step.body)
        later = tuple(
            command if inner.body or inner.later_waits == inner.waits else self._command(inner, inner.later_waits)
            for inner, command in zip(step.body, first, strict=True)
        )
        inside = range(step.number, step.number + sum(1 for _ in all_steps([step])))
        look_ahead = LookAhead(step.body[-1].number, step.ahead, _FIRST_PASS_AHEAD) if step.ahead else None
        return LoopCommand(step.number, first, later, inside, max(1, len(first)), look_ahead)


def _fill_pieces(fill: op.Fill) -> tuple[FillPiece, ...]:
    """A large fill is cut where its end would keep the pattern narrow."""
    start, stop = fill.view.span
    cut = stop - stop % _WIDE_PATTERN if stop - start >= _WORTH_TWO_FILLS else stop
    return tuple(
        FillPiece((fill.pattern * _WIDE_PATTERN)[: gcd(low, high, _WIDE_PATTERN)], low, high - low)
        for low, high in ((start, cut), (cut, stop))
        if low < high
    )
