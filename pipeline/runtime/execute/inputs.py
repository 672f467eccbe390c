"""A run's inputs. Where the device can read the caller's memory as it is, nothing is copied."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.ir import operations as op
from pipeline.ir.account import files_of
from pipeline.ir.graph import Input, is_device_array
from pipeline.planner.analysis.costs import THREADED_BYTES
from pipeline.runtime.execute.state import State
from pipeline.runtime.memory.feeds import ArrayFeed, Feed, feed_for
from pipeline.runtime.memory.freshness import will_show_changes
from pipeline.runtime.memory.held import HeldArray
from pipeline.runtime.memory.regions import Region
from pipeline.runtime.memory.slots import Allocation, over_host_array
from pipeline.support.dtypes import host_layout
from pipeline.support.files import file_version

_WIDEST_VECTOR = 128


class Inputs:
    def __init__(self, state: State) -> None:
        operations = list(op.flatten(state.plan.graph.operations))
        given_to_kernels = {
            argument.view.buffer
            for launch in operations
            if isinstance(launch, op.Launch) and not launch.statements
            for argument in launch.arguments
            if isinstance(argument, op.Memory)
        }
        self._state = state
        self._each = [
            _Input(state, upload, upload.view.buffer in given_to_kernels)
            for upload in operations
            if isinstance(upload, op.Upload)
        ]

    def supply(self, given: Mapping[str, Any]) -> list[cl.Event]:
        """Lend each slot its data, or leave a feed for its upload. Gives the events that the data waits for."""
        events: list[cl.Event] = []
        for one in self._each:
            try:
                one.supply(given.get(one.name), events)
            except Problem as problem:
                problem.place = problem.place or one.buffer.place
                raise
        return events

    def release(self, succeeded: bool) -> None:
        """Let go of all that is the caller's."""
        for one in self._each:
            one.release(succeeded)
        self._state.feeds.clear()
        self._state.lent_host.clear()


class _Input:
    def __init__(self, state: State, upload: op.Upload, given_to_kernel: bool) -> None:
        self.state = state
        self.name = upload.data
        self.slot = state.slot(upload.view)
        self.buffer = state.plan.graph.buffers[upload.view.buffer]
        self.dtype, self.nbytes = host_layout(self.buffer.element, self.buffer.shape)[0], self.buffer.nbytes
        self.context = state.machine.context(upload.origin.device)
        self.constant = state.plan.slots[self.slot].constant
        # A user's kernel may cast its pointer to the widest vector. Generated ones assume only a scalar's alignment.
        self.alignment = _WIDEST_VECTOR if given_to_kernel else 8
        self.resident: object = None  # the key of the feed that a constant slot holds
        self.arriving: object = None
        self.lent = False
        self._files: tuple[Path, ...] = ()  # that the latest feed reads

    def supply(self, given: Any, events: list[cl.Event]) -> None:
        state = self.state
        feed: Feed | Region
        lent: Allocation | None
        key = None
        if isinstance(given, HeldArray):
            feed, lent = given.region, given.allocation
        elif is_device_array(given):
            feed, lent = Region(given.base_data, given.offset, self.nbytes), self._borrowed(given, events)
        else:
            feed = given if isinstance(given, Feed) else feed_for(self.buffer, state.plan.graph.data[self.name], given)
            key = self._key(feed, given)
            if key is not None and key == self.resident:
                return
            lent = self._over_host_memory(feed)
            if lent is not None:
                state.counts.moved(to_device=1)
        self.resident = None
        if self.constant and lent is not None:
            state.memory.place(self.slot, lent)
            self.lent = True
        else:
            state.feeds[self.name] = feed
            self.arriving = key if key is not None and will_show_changes(self._files) else None

    def _key(self, feed: Feed, given: Any) -> object:
        """Equal only for the same contents. None where they are not to be kept for a later run."""
        if feed.key is None or not self.constant or given is feed:
            return None
        data = self.state.plan.graph.data[self.name]
        path = given or (data.path if isinstance(data, Input) else None)
        self._files = files_of(path) if path else ()
        return feed.key, [(file, file_version(file)) for file in self._files]

    def release(self, succeeded: bool) -> None:
        if self.lent:
            self.state.memory.take(self.slot)
        if succeeded and self.arriving is not None:
            self.resident = self.arriving
        self.lent, self.arriving = False, None

    def _over_host_memory(self, feed: Feed) -> Allocation | None:
        on_cpu = self.state.plan.slots[self.slot].context in self.state.memory.on_cpu
        if not (self.constant and on_cpu and self.nbytes >= THREADED_BYTES):
            return None
        data = feed.exact_bytes() if isinstance(feed, ArrayFeed) and feed.key is None else None
        if data is None or data.ctypes.data % self.alignment:
            return None
        # Two memory objects must not lie over the same bytes.
        if any(np.may_share_memory(data, other) for other in self.state.lent_host):
            return None
        self.state.lent_host.append(data)
        return over_host_array(self.context, data, writable=False)

    def _borrowed(self, array: Any, events: list[cl.Event]) -> Allocation | None:
        """A caller's pyopencl array as a slot's memory; None if it needs a copy."""
        if array.context != self.context:
            message = f'the device array for "{self.name}" belongs to another context'
            raise Problem("input-format", message, "load the pipeline with queue= set to the array's queue")
        if array.dtype != self.dtype or array.nbytes != self.nbytes or not array.flags.c_contiguous:
            wanted = f"{self.buffer.element} {list(self.buffer.shape)}"
            message = f'the device array for "{self.name}" is not a contiguous array of {wanted}'
            raise Problem("input-format", message, "convert it first, or pass a NumPy array")
        if array.queue is not None and array.queue != self.state.machine.queue:
            array.queue.finish()
        events += array.events
        return None if array.offset or array.base_data is None else Allocation(array.base_data, owner=array)
