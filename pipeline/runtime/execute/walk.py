"""The walk over bound commands, and over the passes of loops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.expr.functions import shown
from pipeline.expr.values import evaluator
from pipeline.ir import operations as op
from pipeline.ir.commands import LoopCommand
from pipeline.ir.plan import Step
from pipeline.runtime.execute.cells import BoundCommand, StepFailure, await_cells
from pipeline.runtime.execute.state import NOTHING, State, WaitList
from pipeline.runtime.execute.until import UntilTest


class Walk:
    def __init__(self, state: State, steps: Sequence[Step]) -> None:
        self.state = state
        self.steps = steps
        self.cells: list[Any] = [None] * len(steps)
        self.checkpoint: list[Any] = []
        self.credit = state.plan.commands.checkpoint_interval

    def submit(self, commands: Iterable[BoundCommand]) -> None:
        cells = self.cells
        try:
            for number, submit, waits, skip in commands:
                event = submit([cell for wait in waits if (cell := cells[wait]) is not None] if waits else None)
                cells[number] = skip() if event is NOTHING else event
        except (Problem, cl.Error, KeyError, MemoryError) as error:
            raise StepFailure(self.steps[number], error) from None

    def hold_back(self, latest: range) -> None:
        """Wait for the checkpoint before, and make these steps the next, so that a long loop takes constant memory."""
        self.state.flush()
        await_cells(self.checkpoint)
        self.checkpoint = self.cells[latest.start : latest.stop]
        self.credit = self.state.plan.commands.checkpoint_interval

    def reset(self) -> None:
        self.cells[:] = [None] * len(self.cells)
        self.checkpoint, self.credit = [], self.state.plan.commands.checkpoint_interval
        self.state.meanwhile.clear()


class BoundLoop:
    def __init__(
        self, walk: Walk, command: LoopCommand, loop: op.Loop, first: list[BoundCommand], later: list[BoundCommand]
    ) -> None:
        self.walk = walk
        self.command = command
        self.loop = loop
        self.values_of = evaluator(loop.values)
        self.first, self.later = first, later
        ahead = command.look_ahead.commands if command.look_ahead else 0
        self.early, self.rest = later[:ahead], later[ahead:]
        self.next_pass = first  # what is left to submit of it
        self.folded: Callable[[Sequence[Any]], None] | None = None  # runs it on the device instead

    def skip(self) -> None:
        for command in self.first:
            self.walk.cells[command.step] = command.skip()

    def submit(self, wait_for: WaitList) -> Any:
        variables = self.walk.state.variables
        values = self.values_of(variables)
        if not isinstance(values, range | tuple):
            raise Problem("wrong-type", f"a loop cannot run over {shown(values)}", "write range(n), or a list")
        (self.folded or self.run)(values)
        return None if values else NOTHING

    def run(self, values: Sequence[Any], position: int = 0, every: int | None = None) -> None:
        """Submit the passes from `position` on."""
        if test := self.test_for(values, position, every):
            self._converge(test)
        else:
            self._repeat(values[position:])

    def test_for(self, values: Sequence[Any], position: int, every: int | None) -> UntilTest | None:
        until = self.loop.until
        return UntilTest(until, values, self.walk.state.variables, position, every) if until else None

    def _repeat(self, values: Iterable[Any]) -> None:
        walk, variables, index, cost = self.walk, self.walk.state.variables, self.loop.index, self.command.cost
        this_pass = self.first
        for value in values:
            variables[index] = value
            walk.submit(this_pass)
            this_pass = self.later
            walk.credit -= cost
            if walk.credit < 0:
                walk.hold_back(self.command.inside)

    def _converge(self, test: UntilTest) -> None:
        walk, state, look_ahead = self.walk, self.walk.state, self.command.look_ahead
        variables, index, cost = state.variables, self.loop.index, self.command.cost
        self.next_pass = self.first
        for value in test.values[test.passes :]:
            variables[index] = value
            has_next = test.before_pass()
            if look_ahead and has_next and test.passes >= look_ahead.from_pass:
                state.meanwhile[look_ahead.test] = self._run_ahead
            this_pass, self.next_pass = self.next_pass, self.later
            walk.submit(this_pass)
            if test.holds():
                if self.next_pass is self.rest:  # what follows the loop does not wait for a pass that never was
                    await_cells([walk.cells[command.step] for command in self.early])
                return
            walk.credit -= cost
            if walk.credit < 0:
                walk.hold_back(self.command.inside)
        test.give_up()

    def _run_ahead(self) -> None:
        self.walk.submit(self.early)
        self.walk.state.flush()
        self.next_pass = self.rest
