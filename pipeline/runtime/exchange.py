"""A run's inputs and outputs. Where the device can use the caller's memory as it is, nothing is copied."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.dtypes import host_layout, host_view
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, checked_rows
from pipeline.ir.plan import Step
from pipeline.planner.costs import THREADED_BYTES
from pipeline.runtime.boundaries import fetch_output
from pipeline.runtime.feeds import ArrayFeed, Feed, as_stored, feed_for
from pipeline.runtime.memory import Allocation, over_host_array
from pipeline.runtime.state import State
from pipeline.runtime.transfers import mapped


def is_device_array(value: Any) -> bool:
    return hasattr(value, "base_data") and hasattr(value, "events")


class Exchange:
    def __init__(self, state: State) -> None:
        self.state = state
        operations = list(op.flatten(state.plan.graph.operations))
        self.uploads = [operation for operation in operations if isinstance(operation, op.Upload)]
        self._downloads = [
            (step, step.operation) for step in state.plan.steps if isinstance(step.operation, op.Download)
        ]
        self.output_slots = {state.slot(download.view): download for _, download in self._downloads}
        self._given_to_kernels = _given_to_kernels(operations)
        self._resident: dict[int, object] = {}  # the key of the feed that each constant slot holds
        self._arriving: dict[int, object] = {}
        self._lent: list[int] = []
        self._pools: dict[str, Any] = {}
        self._queues: dict[str, cl.CommandQueue] = {}

    def before_run(self, inputs: Mapping[str, Any]) -> None:
        state = self.state
        if state.machine.queue is not None:
            state.machine.queue.finish()
        self._arriving.clear()
        for upload in self.uploads:
            slot, given = state.slot(upload.view), inputs.get(upload.data)
            buffer = state.plan.graph.buffers[upload.view.buffer]
            try:
                self._supply(upload, slot, buffer, given)
            except Problem as problem:
                problem.place = problem.place or buffer.place
                raise
        for slot, download in self.output_slots.items():
            if not state.to_host and state.memory.slots[slot] is None and self._can_hand_over(slot):
                state.memory.place(slot, self._from_pool(download.origin.device, state.plan.slots[slot].nbytes))
        state.memory.fill_empty_slots()

    def _supply(self, upload: op.Upload, slot: int, buffer: Buffer, given: Any) -> None:
        state, constant = self.state, self.state.plan.slots[slot].constant
        context = state.machine.context(upload.origin.device)
        if is_device_array(given):
            feed, lent = given, _borrow(given, buffer, context)
        else:
            feed = feed_for(buffer, state.plan.graph.data[upload.data], given)
            lent = self._over_host_memory(feed, slot, context) if constant else None
        if constant and isinstance(feed, Feed) and feed.key is not None and self._resident.get(slot) == feed.key:
            return
        self._resident.pop(slot, None)
        if constant and lent is not None:
            state.memory.place(slot, lent)
            state.counts.moved(to_device=isinstance(feed, Feed))
            self._lent.append(slot)
            return
        state.feeds[upload.data] = feed
        if constant and isinstance(feed, Feed):
            self._arriving[slot] = feed.key

    def _over_host_memory(self, feed: Feed, slot: int, context: cl.Context) -> Allocation | None:
        data = feed.exact_bytes() if isinstance(feed, ArrayFeed) and feed.key is None else None
        if (
            data is None
            or data.size < THREADED_BYTES
            or self.state.plan.slots[slot].context not in self.state.memory.on_cpu
        ):
            return None
        # A user's kernel may cast its pointer to the widest vector. Generated ones assume only a scalar's alignment.
        aligned = data.ctypes.data % (128 if feed.buffer.name in self._given_to_kernels else 8) == 0
        return over_host_array(context, data, writable=False) if aligned else None

    def _can_hand_over(self, slot: int) -> bool:
        planned = self.state.plan.slots[slot]
        return planned.nbytes > 0 and not planned.constant

    def _queue(self, device: str) -> cl.CommandQueue:
        callers = self.state.machine.queue
        if callers is not None and callers.context == self.state.machine.context(device):
            return callers
        if device not in self._queues:
            self._queues[device] = self.state.new_queue(device)
        return self._queues[device]

    def _from_pool(self, device: str, nbytes: int) -> Allocation:
        """Memory for the caller to keep. Once dropped it serves a later run, which saves the driver's allocation."""
        from pyopencl.tools import ImmediateAllocator, MemoryPool

        if device not in self._pools:
            self._pools[device] = MemoryPool(ImmediateAllocator(self._queue(device)))
        pooled = self._pools[device].allocate(nbytes)
        return Allocation(cl.Buffer.from_int_ptr(pooled.int_ptr), owner=pooled)

    def outputs(self) -> dict[str, Any]:
        """The outputs of a run that has ended well. They belong to the caller."""
        self._resident |= self._arriving
        return {download.output: self._collect(step, download) for step, download in self._downloads}

    def _collect(self, step: Step, download: op.Download) -> Any:
        state, started = self.state, time.perf_counter()
        buffer, came_early = state.plan.graph.buffers[download.view.buffer], download.output in state.fetched
        array = self._on_host(download, buffer) if state.to_host else self._on_device(download, buffer)
        if state.watcher and state.to_host and not came_early:
            state.watcher.worked(step, started, time.perf_counter())
        if download.rows is None:
            return array
        try:
            return array[: checked_rows(state.variables[download.rows], buffer.shape[0], download.output)]
        except Problem as problem:
            problem.place = buffer.place
            raise

    def _on_host(self, download: op.Download, buffer: Buffer) -> Any:
        state, slot = self.state, self.state.slot(download.view)
        allocation = state.memory.slots[slot]
        if download.output in state.fetched:
            pass
        elif allocation.host is not None and self._can_hand_over(slot):
            # Mapping brings the host's bytes up to date; on a CPU they are the only ones there are.
            with mapped(self._queue(download.origin.device), allocation.handle, cl.map_flags.READ, 0, buffer.nbytes):
                state.fetched[download.output] = state.memory.take(slot).host  # type: ignore[assignment]
            state.counts.moved(to_host=1)
        else:
            fetch_output(state, download, allocation.handle)
        array = host_view(as_stored(state.fetched[download.output], buffer), buffer.element)
        return array if array.flags.c_contiguous else array.copy()

    def _on_device(self, download: op.Download, buffer: Buffer) -> Any:
        from pyopencl.array import Array as DeviceArray

        slot, queue = self.state.slot(download.view), self._queue(download.origin.device)
        dtype, shape = host_layout(buffer.element, buffer.shape)
        strides: Any = buffer.view.as_scalars().strides
        if self._can_hand_over(slot):
            allocation = self.state.memory.take(slot)
            return DeviceArray(queue, shape, dtype, data=allocation.owner or allocation.handle, strides=strides)
        if buffer.nbytes == 0:
            return DeviceArray(queue, shape, dtype)
        copy = self._from_pool(download.origin.device, buffer.nbytes)
        cl.enqueue_copy(queue, copy.handle, self.state.memory.slots[slot].handle, byte_count=buffer.nbytes).wait()
        return DeviceArray(queue, shape, dtype, data=copy.owner, strides=strides)

    def after_run(self) -> None:
        """Let go of all that is the caller's."""
        for slot in self._lent:
            self.state.memory.take(slot)
        self._lent.clear()
        self.state.feeds.clear()
        self.state.fetched.clear()

    def close(self) -> None:
        for pool in self._pools.values():
            pool.stop_holding()
        self._pools.clear()
        self._queues.clear()


def _borrow(array: Any, buffer: Buffer, context: cl.Context) -> Allocation | None:
    """A caller's device array as a slot's memory, once its events have ended. None if it needs a copy."""
    dtype, _ = host_layout(buffer.element, buffer.shape)
    name = buffer.name.lstrip("$").split()[0]
    if array.context != context:
        message = f'the device array for "{name}" belongs to another context'
        raise Problem("input-format", message, "load the pipeline with queue= set to the array's queue")
    if array.dtype != dtype or array.nbytes != buffer.nbytes or not array.flags.c_contiguous:
        message = f'the device array for "{name}" is not a contiguous array of {buffer.element} {list(buffer.shape)}'
        raise Problem("input-format", message, "convert it first, or pass a NumPy array")
    array.finish()
    if array.queue is not None:
        array.queue.finish()
    if array.offset or array.base_data is None:
        return None
    handle: Any = cl.Buffer.from_int_ptr(array.base_data.int_ptr)
    is_sub_buffer = handle.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) is not None
    return None if is_sub_buffer else Allocation(handle, owner=array)


def _given_to_kernels(operations: list[op.Operation]) -> set[str]:
    return {
        argument.view.buffer
        for launch in operations
        if isinstance(launch, op.Launch) and not launch.statements
        for argument in launch.arguments
        if isinstance(argument, op.Memory)
    }
