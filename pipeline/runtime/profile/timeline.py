"""Record when each step ran, from the devices' own timestamps."""

from __future__ import annotations

import threading
import time
from collections import deque
from contextlib import suppress
from typing import Any, NamedTuple

import pyopencl as cl

from pipeline.ir.plan import Step
from pipeline.ir.timeline import Span, Timeline, Track
from pipeline.runtime.profile.tally import Tally

_UNREAD = 8192  # a run with fewer commands is not disturbed by reading them
_BATCH = 128  # few enough that the device has work left when the reading ends
_PROBES = 4

_QUEUED, _START, _END = cl.profiling_info.QUEUED, cl.profiling_info.START, cl.profiling_info.END


def _nanoseconds(event: Any, moment: int) -> int:
    return int(event.get_profiling_info(moment))


class _Command(NamedTuple):
    step: Step
    event: cl.Event
    seen: float  # the host's time just after it was enqueued


class _Clock(NamedTuple):
    """One instant on a device's clock, in nanoseconds, and on the host's, in seconds."""

    device: int
    host: float


class Recorder:
    """A watcher for the runs of one executor. Call `take` after each of them."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._threads = {threading.get_ident(): 0}
        self._forget()

    def _forget(self) -> None:
        self._unread: deque[_Command] = deque()
        self._read_at = _UNREAD
        self._clocks: dict[str, _Clock] = {}  # set again for each run, since clocks drift apart
        self._zero: float | None = None
        self._tally = Tally()

    def enqueued(self, step: Step, event: cl.Event) -> None:
        unread = self._unread
        unread.append(_Command(step, event, time.perf_counter()))
        if len(unread) >= self._read_at:
            with self._lock:
                self._read(_BATCH)
            self._read_at = max(_UNREAD, len(unread) + _BATCH // 2)

    def worked(self, step: Step, start: float, stop: float) -> None:
        with self._lock:
            thread = self._threads.setdefault(threading.get_ident(), len(self._threads))
            zero = self._zero_or(start)
            self._tally.add(Span(start - zero, stop - zero, step.number, Track("thread", thread)))

    def take(self) -> Timeline:
        """All that has ended since the last call, which is then forgotten."""
        with self._lock:
            self._read(len(self._unread))
            timeline = self._tally.timeline()
            self._forget()
        return timeline

    def _zero_or(self, now: float) -> float:
        if self._zero is None:
            self._zero = min(now, self._unread[0].seen) if self._unread else now
        return self._zero

    def _read(self, count: int) -> None:
        """Tally the oldest commands, and let go of their events. One that has not ended goes to the back."""
        for _ in range(count):
            command = self._unread.popleft()
            step, event, seen = command
            # A failed command has no times, and the executor reports it.
            with suppress(cl.Error):
                if event.command_execution_status > cl.command_execution_status.COMPLETE:
                    self._unread.append(command)
                    continue
                start, stop = _nanoseconds(event, _START), _nanoseconds(event, _END)
                clock = self._clocks.get(step.operation.origin.device) or self._align(command)
                began = (start - clock.device) * 1e-9 + (clock.host - self._zero_or(seen))
                track = Track("lane", step.lane or 0)
                self._tally.add(Span(began, began + max(0, stop - start) * 1e-9, step.number, track))

    def _align(self, first: _Command) -> _Clock:
        """A command is stamped as queued a little before the host sees it: the smallest gap is the truest."""
        device = first.step.operation.origin.device
        readings = [_Clock(_nanoseconds(first.event, _QUEUED), first.seen)]
        # A first launch can be slow to return, and a marker is not. Some drivers give markers no times.
        with suppress(cl.Error):
            lane = first.event.command_queue
            queue = cl.CommandQueue(lane.context, lane.device, cl.command_queue_properties.PROFILING_ENABLE)
            for step, event, seen in list(self._unread)[:_BATCH]:
                if step.operation.origin.device == device and event.command_execution_status == 0:
                    readings.append(_Clock(_nanoseconds(event, _QUEUED), seen))
            for _ in range(_PROBES if len(readings) < _BATCH // 2 else 0):
                marker, seen = cl.enqueue_marker(queue), time.perf_counter()
                marker.wait()
                readings.append(_Clock(_nanoseconds(marker, _QUEUED), seen))
        base = readings[0].device  # nanoseconds since 1970 are too many for a float
        self._clocks[device] = min(readings, key=lambda clock: clock.host - (clock.device - base) * 1e-9)
        return self._clocks[device]
