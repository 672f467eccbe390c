"""What the steps of one executor share."""

from __future__ import annotations

import threading
from collections.abc import Callable, Container
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import pyopencl as cl

from pipeline.expr.values import Variables
from pipeline.ir.plan import Plan, Step
from pipeline.ir.views import View
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory.feeds import Feed
from pipeline.runtime.memory.regions import Region
from pipeline.runtime.memory.slots import SlotMemory
from pipeline.runtime.memory.transfers import Transfers
from pipeline.support.dtypes import Array

WaitList: TypeAlias = list[cl.Event] | None
# Submits a step behind the events. It gives the step's own event, None if the step has already ended,
# or NOTHING if there was nothing to submit.
Submit: TypeAlias = Callable[[WaitList], Any]
# Gives the work that is left for the host once the step's waits have ended, or None if there is none.
Prepare: TypeAlias = Callable[[], Callable[[], None] | None]
NOTHING = object()


class Watcher(Protocol):
    """Sees each step as it happens. With a watcher, the queues keep timestamps."""

    def enqueued(self, step: Step, event: cl.Event) -> None: ...

    def worked(self, step: Step, start: float, stop: float) -> None:
        """Called on the thread that did a step's host work, with times from `time.perf_counter`."""


@dataclass
class Counts:
    launches: int = 0
    to_device: int = 0
    to_host: int = 0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def moved(self, to_device: int = 0, to_host: int = 0) -> None:
        with self._lock:
            self.to_device += to_device
            self.to_host += to_host

    def reset(self) -> None:
        self.launches = self.to_device = self.to_host = 0


@dataclass
class State:
    plan: Plan
    machine: OpenCLMachine
    memory: SlotMemory
    queues: list[cl.CommandQueue]
    transfers: dict[str, Transfers]  # by device
    watcher: Watcher | None
    variables: Variables = field(default_factory=dict)
    counts: Counts = field(default_factory=Counts)
    feeds: dict[str, Feed | Region] = field(default_factory=dict)  # what is still to be uploaded, by data key
    fetched: dict[str, Array] = field(default_factory=dict)  # outputs that came back while the run went on
    lent_host: list[Array] = field(default_factory=list)  # the caller's arrays that the device reads in place
    meanwhile: dict[int, Callable[[], None]] = field(default_factory=dict)  # to do while a step waits for its reads
    staying: Container[str] = ()  # the outputs that stay on the device
    _host_queues: dict[str, cl.CommandQueue] = field(default_factory=dict)

    def slot(self, view: View) -> int:
        return self.plan.slot_of[view.buffer]

    def queue(self, step: Step) -> cl.CommandQueue:
        assert step.lane is not None
        return self.queues[step.lane]

    def flush(self) -> None:
        for queue in self.queues:
            queue.flush()

    def new_queue(self, device: str) -> cl.CommandQueue:
        return cl.CommandQueue(self.machine.context(device), self.machine.devices[device].handle)

    def host_queue(self, device: str) -> cl.CommandQueue:
        """An in-order queue for small transfers, which need not wait for all that is on a lane."""
        if device not in self._host_queues:
            self._host_queues[device] = self.new_queue(device)
        return self._host_queues[device]

    def watched(self, step: Step, enqueue: Callable[..., cl.Event]) -> Callable[..., cl.Event]:
        """`enqueue` itself, unless a watcher wants to see its events."""
        watcher = self.watcher
        if watcher is None:
            return enqueue

        def enqueue_and_tell(*arguments: Any, **options: Any) -> cl.Event:
            event = enqueue(*arguments, **options)
            watcher.enqueued(step, event)
            return event

        return enqueue_and_tell
