"""Put a step's work behind its waits, on a queue or on the host, as its command says."""

from __future__ import annotations

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.ir.commands import LaneCommand, ThreadCommand
from pipeline.ir.plan import Step
from pipeline.runtime.execute.cells import BoundCommand, StepFailure, await_cells
from pipeline.runtime.execute.state import NOTHING, Prepare, State, Submit, WaitList

_LONGEST_WAIT_LIST = 64  # PoCL takes quadratic time over a long one


class OnLane:
    def __init__(self, state: State, cells: list[Any], command: LaneCommand, work: Submit) -> None:
        self.state = state
        self.cells = cells
        self.command = command
        self.work = work
        self.queue = state.queues[command.lane]
        self.host_waits, self.flushes = command.host_waits, command.flushes

    def bound(self) -> BoundCommand:
        """Most commands have nothing to do around their work, and are spared the call."""
        command = self.command
        is_plain = not (command.host_waits or command.flushes)
        submit = self.work if is_plain and len(command.wait_list) <= _LONGEST_WAIT_LIST else self.submit
        passes_one_on = is_plain and len(command.device_waits) == 1 and not command.marks_skip
        skip = partial(self.cells.__getitem__, command.device_waits[0]) if passes_one_on else self.skip
        return BoundCommand(command.step, submit, command.wait_list, skip)

    def submit(self, wait_for: WaitList) -> Any:
        if self.host_waits:
            self._wait_on_host()
        event = self.work(wait_for and _shortened(self.queue, wait_for))
        if self.flushes:
            self.queue.flush()
        return event

    def skip(self) -> Any:
        if self.host_waits:
            self._wait_on_host()
        cells = self.cells
        events = [cell for wait in self.command.device_waits if (cell := cells[wait]) is not None]
        if len(events) > 1 or (events and self.command.marks_skip):
            events = [cl.enqueue_marker(self.queue, _shortened(self.queue, events))]
        if self.flushes:
            self.queue.flush()
        return events[0] if events else None

    def _wait_on_host(self) -> None:
        for number in self.host_waits:
            if self.cells[number] is not None:
                self.state.flush()
                await_cells([self.cells[number]])


class OnHost:
    """A step's work for the host."""

    def __init__(self, state: State, cells: list[Any], step: Step, waits: tuple[int, ...], prepare: Prepare) -> None:
        self.state = state
        self.cells = cells
        self.step = step
        self.waits = waits
        self.prepare = prepare

    def inline(self, wait_for: WaitList) -> Any:
        """For work that is too small for a thread."""
        work = self.prepare()
        return NOTHING if work is None else self._carry_out([self.cells[wait] for wait in self.waits], work)

    def on_thread(self, threads: ThreadPoolExecutor, command: ThreadCommand) -> BoundCommand:
        return BoundCommand(command.step, partial(self._submit, threads), (), partial(self._skip, threads, command))

    def _submit(self, threads: ThreadPoolExecutor, wait_for: WaitList) -> Any:
        work = self.prepare()
        return NOTHING if work is None else self._start(threads, work)

    def _skip(self, threads: ThreadPoolExecutor, command: ThreadCommand) -> Any:
        if command.is_awaited and any(self.cells[wait] is not None for wait in self.waits):
            return self._start(threads, lambda: None)
        return self.cells[command.step]  # its last submission may have failed, and must not be forgotten

    def _start(self, threads: ThreadPoolExecutor, work: Callable[[], None]) -> Future[None]:
        """Threads take their jobs in order and wait only for earlier ones, so they cannot deadlock."""
        return threads.submit(self._carry_out, [self.cells[wait] for wait in self.waits], work)

    def _carry_out(self, earlier: list[Any], work: Callable[[], None]) -> None:
        try:
            await_cells(earlier)
            earlier.clear()  # or each future would keep the one before it alive
            started = time.perf_counter()
            work()
        except (Problem, cl.Error, MemoryError) as error:
            raise StepFailure(self.step, error) from None
        if self.state.watcher:
            self.state.watcher.worked(self.step, started, time.perf_counter())


def _shortened(queue: cl.CommandQueue, events: list[cl.Event]) -> list[cl.Event]:
    while len(events) > _LONGEST_WAIT_LIST:
        starts = range(0, len(events), _LONGEST_WAIT_LIST)
        events = [cl.enqueue_marker(queue, events[start : start + _LONGEST_WAIT_LIST]) for start in starts]
    return events
