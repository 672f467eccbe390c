"""Submit a plan's commands in order, and see them to their end.

No user events are made, since a pending one stalls whole queues on some drivers.
"""

from __future__ import annotations

from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait

import pyopencl as cl

from pipeline.expr.values import evaluator
from pipeline.ir import operations as op
from pipeline.ir.commands import Command, LaneCommand, LoopCommand, ThreadCommand
from pipeline.ir.plan import Step, all_steps
from pipeline.runtime.execute.cells import BoundCommand, StepFailure, await_cells, status_of
from pipeline.runtime.execute.state import NOTHING, Prepare, State, Submit
from pipeline.runtime.execute.waiting import OnHost, OnLane
from pipeline.runtime.execute.walk import BoundLoop, Walk

_HOST_THREADS = 4


class Submission:
    def __init__(
        self,
        state: State,
        device_work: dict[int, Submit],
        host_work: dict[int, Prepare],
        kernels: Mapping[int, cl.Kernel],
    ) -> None:
        self.state = state
        self.steps = list(all_steps(state.plan.steps))
        self.position = 0  # the top-level step that is being submitted
        self._walk = Walk(state, self.steps)
        self.cells = self._walk.cells
        self._device_work = device_work
        self._host_work = host_work
        self._threads = ThreadPoolExecutor(_HOST_THREADS, "pipeline-host")
        self._kernels = kernels
        self._loops: dict[int, BoundLoop] = {}
        self._top = [self._bind(command) for command in state.plan.commands.top]

    def _bind(self, command: Command) -> BoundCommand:
        state, cells, number = self.state, self.cells, command.step
        step = self.steps[number]
        match command:
            case LaneCommand():
                work = self._device_work.get(number)
                work = work or OnHost(state, cells, step, command.device_waits, self._host_work[number]).inline
                bound = OnLane(state, cells, command, work).bound()
            case ThreadCommand():
                on_host = OnHost(state, cells, step, command.waits, self._host_work[number])
                bound = on_host.on_thread(self._threads, command)
            case LoopCommand():
                bound = self._bind_loop(command)
        if step.operation.origin.when is True:
            return bound
        runs, variables, submit = evaluator(step.operation.origin.when), state.variables, bound.submit
        return bound._replace(submit=lambda wait_for: submit(wait_for) if runs(variables) else NOTHING)

    def _bind_loop(self, command: LoopCommand) -> BoundCommand:
        operation = self.steps[command.step].operation
        assert isinstance(operation, op.Loop)
        first = [self._bind(inner) for inner in command.first_pass]
        later = [
            bound if inner is on_first else self._bind(inner)
            for inner, on_first, bound in zip(command.later_passes, command.first_pass, first, strict=True)
        ]
        self._loops[command.step] = loop = BoundLoop(self._walk, command, operation, first, later)
        if fold := self.state.plan.folds.get(command.step):
            from pipeline.runtime.execute.folds import FoldedLoop  # most plans have none

            within = {number: inner for number, inner in self._loops.items() if number in command.inside}
            loop.folded = FoldedLoop(fold, self._kernels[command.step], loop, within).run
        return BoundCommand(command.step, loop.submit, (), loop.skip)

    def submit(self) -> None:
        """Submit every step. After a failure nothing more is submitted, and `abandon` must follow."""
        submit = self._walk.submit
        for command in self._top:
            self.position = command.step
            submit((command,))
        self.state.flush()

    def complete(self) -> None:
        for number in self.state.plan.commands.on_threads:
            self._settle(number)
        self._finish()

    def forget(self) -> None:
        self._walk.reset()

    def _finish(self) -> None:
        try:
            for queue in self.state.queues:
                queue.finish()
        except cl.Error as error:
            raise StepFailure((self.in_flight() or self.steps)[0], error) from None
        # finish() need not say that a command failed, but the events do.
        for last in self.state.plan.commands.ends:
            self._settle(last)

    def _settle(self, number: int) -> None:
        try:
            await_cells([self.cells[number]])
        except cl.Error as error:
            raise StepFailure((self.in_flight() or [self.steps[number]])[0], error) from None

    def abandon(self) -> None:
        """Let what has started end, since it still uses the memory."""
        futures = [cell for cell in (*self.cells, *self._walk.checkpoint) if isinstance(cell, Future)]
        for queue in self.state.queues:
            try:
                queue.flush()
                wait(futures)
                queue.finish()
            except cl.Error:
                continue
        wait(futures)

    def in_flight(self) -> list[Step]:
        """The steps that have been submitted and have not ended well, those that have started first."""
        unfinished = []
        for step, cell in zip(self.steps, list(self.cells), strict=True):
            if isinstance(cell, Future):
                status = 0 if cell.done() else 1 if cell.running() else 3
            else:
                does_work = isinstance(step.operation, op.Launch | op.Fill | op.Copy | op.Loop)
                status = status_of(cell) if cell is not None and does_work else 0
            if status != cl.command_execution_status.COMPLETE:
                unfinished.append((status, step.number))
        return [self.steps[number] for _, number in sorted(unfinished)]

    def close(self) -> None:
        self._threads.shutdown()
        self._top.clear()
        for loop in self._loops.values():
            loop.folded = None
        self._loops.clear()
        self._device_work.clear()
        self._host_work.clear()
