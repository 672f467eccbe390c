"""Submit a plan's steps in order, each behind the events that the plan names.

Each step has a cell with its latest submission: an event, a future for work on a host thread, or None once
it is known to have ended. No user events are made, since a pending one stalls whole queues on some drivers.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, NamedTuple

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.expr.functions import shown
from pipeline.expr.values import evaluator
from pipeline.ir import operations as op
from pipeline.ir.plan import Step, all_steps
from pipeline.runtime.execute.state import NOTHING, Prepare, State, Submit, WaitList
from pipeline.runtime.execute.until import UntilTest

_IN_FLIGHT = 1024  # steps between two checkpoints; the host runs at most two checkpoints ahead
_LONGEST_WAIT_LIST = 64  # PoCL takes quadratic time over a long one
_HOST_THREADS = 4
_PASSES_BEFORE_RUNNING_AHEAD = 4  # a short loop would lose more on its wasted pass than it gains


class StepFailure(Exception):
    def __init__(self, step: Step, cause: BaseException) -> None:
        self.step = step
        self.cause = cause


class _Entry(NamedTuple):
    """A step, ready for one kind of pass. `skip` passes its waits on without doing its work."""

    number: int
    submit: Submit
    waits: tuple[int, ...]  # the cells whose events go into its wait list
    skip: Callable[[], Any]


class Submission:
    def __init__(self, state: State, device_work: dict[int, Submit], host_work: dict[int, Prepare]) -> None:
        self.state = state
        self.steps = list(all_steps(state.plan.steps))
        self.cells: list[Any] = [None] * len(self.steps)
        self.position = 0  # the top-level step that is being submitted
        self._device_work = device_work
        self._host_work = host_work
        self._threads = ThreadPoolExecutor(_HOST_THREADS, "pipeline-host")
        self._awaited_elsewhere = {
            wait
            for step in self.steps
            for wait in (*step.waits, *step.later_waits)
            if step.lane is None or step.lane != self.steps[wait].lane
        }
        out_of_order = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
        self._in_order = [not queue.properties & out_of_order for queue in state.queues]
        self._on_threads = [step.number for step in self.steps if step.lane is None]
        awaited = {wait for step in self.steps for wait in step.waits if wait < step.number and step.lane is not None}
        self._ends = [step.number for step in self.steps if step.number not in awaited]
        self._credit = _IN_FLIGHT
        self._checkpoint: list[Any] = []
        self._entries = [self._entry(step, step.waits) for step in state.plan.steps]

    # Running

    def submit(self) -> None:
        """Submit every step. After a failure nothing more is submitted, and `abandon` must follow."""
        self._credit = _IN_FLIGHT
        for entry in self._entries:
            self.position = entry.number
            self._submit_all((entry,))
        self._flush()

    def complete(self) -> None:
        for number in self._on_threads:
            self._settle(number)
        self._finish()

    def forget(self) -> None:
        self.cells[:] = [None] * len(self.cells)
        self._checkpoint = []
        self.state.meanwhile.clear()

    def _submit_all(self, entries: Iterable[_Entry]) -> None:
        cells = self.cells
        try:
            for number, submit, waits, skip in entries:
                event = submit([cell for wait in waits if (cell := cells[wait]) is not None] if waits else None)
                cells[number] = skip() if event is NOTHING else event
        except (Problem, cl.Error, KeyError, MemoryError) as error:
            raise StepFailure(self.steps[number], error) from None

    def _flush(self) -> None:
        for queue in self.state.queues:
            queue.flush()

    def _finish(self) -> None:
        try:
            for queue in self.state.queues:
                queue.finish()
        except cl.Error as error:
            raise StepFailure((self.in_flight() or self.steps)[0], error) from None
        # finish() need not say that a command failed, but the events do.
        for last in self._ends:
            self._settle(last)

    def _settle(self, number: int) -> None:
        try:
            _await([self.cells[number]])
        except cl.Error as error:
            raise StepFailure((self.in_flight() or [self.steps[number]])[0], error) from None

    def abandon(self) -> None:
        """Let what has started end, since it still uses the memory."""
        futures = [cell for cell in (*self.cells, *self._checkpoint) if isinstance(cell, Future)]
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
                does_work = isinstance(step.operation, op.Launch | op.Fill | op.Copy)
                status = _status(cell) if cell is not None and does_work else 0
            if status != cl.command_execution_status.COMPLETE:
                unfinished.append((status, step.number))
        return [self.steps[number] for _, number in sorted(unfinished)]

    def close(self) -> None:
        self._threads.shutdown()
        self._entries.clear()
        self._device_work.clear()
        self._host_work.clear()

    # Binding

    def _entry(self, step: Step, waits: tuple[int, ...]) -> _Entry:
        if isinstance(step.operation, op.Loop):
            entry = self._loop_entry(step, step.operation)
        else:
            entry = self._thread_entry(step, waits) if step.lane is None else self._lane_entry(step, step.lane, waits)
        if step.operation.origin.when is True:
            return entry
        runs, variables, submit = evaluator(step.operation.origin.when), self.state.variables, entry.submit
        return entry._replace(submit=lambda wait_for: submit(wait_for) if runs(variables) else NOTHING)

    def _lane_entry(self, step: Step, lane: int, waits: tuple[int, ...]) -> _Entry:
        cells, queue, in_order = self.cells, self.state.queues[lane], self._in_order[lane]
        # An event of another context cannot go into a wait list.
        on_host = [
            wait
            for wait in waits
            if self.steps[wait].lane is None or self._context(self.steps[wait]) != self._context(step)
        ]
        on_device = [wait for wait in waits if wait not in on_host] if on_host else list(waits)
        listed = [wait for wait in on_device if not (in_order and self.steps[wait].lane == lane)]
        flushes = step.number in self._awaited_elsewhere
        submit = self._device_work.get(step.number) or self._inline(step, on_device)

        def wait_on_host() -> None:
            for number in on_host:
                if cells[number] is not None:
                    self._flush()
                    _await([cells[number]])

        def skip() -> Any:
            if on_host:
                wait_on_host()
            events = [cell for wait in on_device if (cell := cells[wait]) is not None]
            # Later steps of an in-order lane do not look at this cell, so the lane itself has to wait.
            if len(events) > 1 or (events and in_order and listed):
                events = [cl.enqueue_marker(queue, _shortened(queue, events))]
            if flushes:
                queue.flush()
            return events[0] if events else None

        def careful_submit(wait_for: WaitList) -> Any:
            if on_host:
                wait_on_host()
            event = submit(wait_for and _shortened(queue, wait_for))
            if flushes:
                queue.flush()
            return event

        careful = on_host or flushes or len(listed) > _LONGEST_WAIT_LIST
        return _Entry(step.number, careful_submit if careful else submit, tuple(listed), skip)

    def _context(self, step: Step) -> int:
        return self.state.plan.graph.targets[step.operation.origin.device].context

    def _inline(self, step: Step, waits: Sequence[int]) -> Submit:
        """Host work that is too small for a thread."""
        prepare = self._host_work[step.number]

        def submit(wait_for: WaitList) -> Any:
            work = prepare()
            return NOTHING if work is None else self._work(step, [self.cells[wait] for wait in waits], work)

        return submit

    def _thread_entry(self, step: Step, waits: tuple[int, ...]) -> _Entry:
        prepare, cells = self._host_work[step.number], self.cells

        def start(work: Callable[[], None]) -> Future[None]:
            return self._threads.submit(self._work, step, [cells[wait] for wait in waits], work)

        def submit(wait_for: WaitList) -> Any:
            work = prepare()
            return NOTHING if work is None else start(work)

        def skip() -> Any:
            # Its last submission may have failed, and must not be forgotten.
            matters = step.number in self._awaited_elsewhere and any(cells[wait] is not None for wait in waits)
            return start(lambda: None) if matters else cells[step.number]

        return _Entry(step.number, submit, (), skip)

    def _work(self, step: Step, earlier: list[Any], work: Callable[[], None]) -> None:
        """Threads take their jobs in order and wait only for earlier ones, so they cannot deadlock."""
        try:
            _await(earlier)
            earlier.clear()  # or each future would keep the one before it alive
            started = time.perf_counter()
            work()
        except (Problem, cl.Error, MemoryError) as error:
            raise StepFailure(step, error) from None
        if self.state.watcher:
            self.state.watcher.worked(step, started, time.perf_counter())

    def _loop_entry(self, step: Step, loop: op.Loop) -> _Entry:
        first = [self._entry(inner, inner.waits) for inner in step.body]
        later = [
            entry if inner.body or inner.later_waits == inner.waits else self._entry(inner, inner.later_waits)
            for inner, entry in zip(step.body, first, strict=True)
        ]
        cells, variables, values_of = self.cells, self.state.variables, evaluator(loop.values)
        index, submit_all, weight = loop.index, self._submit_all, max(1, len(first))
        early, rest = later[: step.ahead], later[step.ahead :]
        inside = slice(step.number, step.number + sum(1 for _ in all_steps([step])))

        def skip() -> None:
            for entry in first:
                cells[entry.number] = entry.skip()

        def submit(wait_for: WaitList) -> Any:
            values = values_of(variables)
            if not isinstance(values, range | tuple):
                raise Problem("wrong-type", f"a loop cannot run over {shown(values)}", "write range(n), or a list")
            if loop.until:
                return converge(UntilTest(loop.until, values, variables))
            entries = first
            for value in values:
                variables[index] = value
                submit_all(entries)
                entries = later
                self._credit -= weight
                if self._credit < 0:
                    self._hold_back(cells[inside])
            return None if values else NOTHING

        def converge(test: UntilTest) -> Any:
            entries = first

            def run_ahead() -> None:
                nonlocal entries
                submit_all(early)
                self._flush()
                entries = rest

            for value in test.values:
                variables[index] = value
                has_next = test.before_pass()
                if early and has_next and test.passes > _PASSES_BEFORE_RUNNING_AHEAD:
                    self.state.meanwhile[first[-1].number] = run_ahead
                this_pass, entries = entries, later
                submit_all(this_pass)
                if test.holds():
                    # What follows the loop does not wait for a pass that never was.
                    _await([cells[entry.number] for entry in early] if entries is rest else ())
                    return None
                self._credit -= weight
                if self._credit < 0:
                    self._hold_back(cells[inside])
            test.give_up()
            return None if test.values else NOTHING

        return _Entry(step.number, submit, (), skip)

    def _hold_back(self, latest: list[Any]) -> None:
        """Wait for the checkpoint before, so that a long loop takes constant memory."""
        self._flush()
        _await(self._checkpoint)
        self._checkpoint, self._credit = latest, _IN_FLIGHT


def _await(cells: Iterable[Any]) -> None:
    for cell in cells:
        if isinstance(cell, Future):
            cell.result()
        elif cell is not None:
            cell.wait()


def _status(event: cl.Event) -> int:
    try:
        return int(event.command_execution_status)
    except cl.Error:
        return -1


def _shortened(queue: cl.CommandQueue, events: list[cl.Event]) -> list[cl.Event]:
    while len(events) > _LONGEST_WAIT_LIST:
        starts = range(0, len(events), _LONGEST_WAIT_LIST)
        events = [cl.enqueue_marker(queue, events[start : start + _LONGEST_WAIT_LIST]) for start in starts]
    return events
