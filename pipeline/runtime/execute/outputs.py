"""A run's outputs. They belong to the caller, who is given the slot's own memory wherever that is of use."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import Any

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.ir import operations as op
from pipeline.ir.graph import checked_rows
from pipeline.ir.plan import Step
from pipeline.runtime.execute.boundaries import fetch_output
from pipeline.runtime.execute.state import State
from pipeline.runtime.memory.feeds import as_stored, leading_bytes
from pipeline.runtime.memory.held import BufferPool, HeldArray
from pipeline.runtime.memory.mapping import Mapped
from pipeline.runtime.memory.slots import Allocation
from pipeline.support.dtypes import host_layout, host_view


class Outputs:
    """What `state.staying` names stays on the device: held, if there is a `pool`, or as a pyopencl array."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._pools = _DeviceArrayPools(state)
        self._each = [
            _Output(state, step, step.operation, self._pools)
            for step in state.plan.steps
            if isinstance(step.operation, op.Download)
        ]
        declared = {name: position for position, name in enumerate(state.plan.graph.outputs)}
        self._each.sort(key=lambda one: declared.get(one.name, len(declared)))
        self.names = frozenset(one.name for one in self._each)

    def prepare(self, pool: BufferPool | None) -> None:
        for one in self._each:
            if one.name in self._state.staying and one.can_hand_over and self._state.memory.slots[one.slot] is None:
                self._state.memory.place(one.slot, one.allocate(pool))

    def collect(self, pool: BufferPool | None, cells: Sequence[Any] = ()) -> dict[str, Any]:
        """`cells` are the steps' events, if the run is still going."""
        return {one.name: one.collect(pool, cells) for one in self._each}

    def close(self) -> None:
        self._pools.close()


class _DeviceArrayPools:
    """Memory for the caller's pyopencl arrays. Once dropped it serves a later run, which saves an allocation."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._pools: dict[str, Any] = {}
        self._queues: dict[str, cl.CommandQueue] = {}

    def queue(self, device: str) -> cl.CommandQueue:
        if device not in self._queues:
            callers = self._state.machine.queue
            is_callers = callers is not None and callers.context == self._state.machine.context(device)
            self._queues[device] = callers if callers and is_callers else self._state.new_queue(device)
        return self._queues[device]

    def allocate(self, device: str, nbytes: int) -> Allocation:
        if device not in self._pools:
            from pyopencl.tools import ImmediateAllocator, MemoryPool

            self._pools[device] = MemoryPool(ImmediateAllocator(self.queue(device)))
        return Allocation(self._pools[device].allocate(nbytes))

    def close(self) -> None:
        for pool in self._pools.values():
            pool.stop_holding()
        self._pools.clear()
        self._queues.clear()


class _Output:
    def __init__(self, state: State, step: Step, download: op.Download, pools: _DeviceArrayPools) -> None:
        self.state = state
        self.step = step
        self.download = download
        self.pools = pools
        self.name, self.device, self.slot = download.output, download.origin.device, state.slot(download.view)
        self.buffer = state.plan.graph.buffers[download.view.buffer]
        planned = state.plan.slots[self.slot]
        self.can_hand_over = planned.nbytes > 0 and not planned.constant
        self._pattern: Any = None

    def allocate(self, pool: BufferPool | None) -> Allocation:
        return (pool or self.pools).allocate(self.device, self.state.plan.slots[self.slot].nbytes)

    def collect(self, pool: BufferPool | None, cells: Sequence[Any]) -> Any:
        rows = self._rows()
        if self.name not in self.state.staying:
            return self._on_host(rows)
        if pool:
            return HeldArray(self._own_memory(pool), self.buffer, pool, self.device, rows)
        events = [event for wait in self.step.waits if (event := cells[wait]) is not None] if cells else []
        array = self._as_device_array(self._own_memory(None).handle if self.buffer.nbytes else None, events)
        return array if rows is None else array[:rows]

    def _rows(self) -> int | None:
        if self.download.rows is None:
            return None
        try:
            return checked_rows(self.state.variables[self.download.rows], self.buffer.shape[0], self.name)
        except Problem as problem:
            problem.place = self.buffer.place
            raise

    def _on_host(self, rows: int | None) -> Any:
        state, started = self.state, time.perf_counter()
        if self.name not in state.fetched:
            self._fetch(leading_bytes(self.buffer, rows))
            if state.watcher:
                state.watcher.worked(self.step, started, time.perf_counter())
        array = host_view(as_stored(state.fetched.pop(self.name), self.buffer, rows), self.buffer.element)
        return array if array.flags.c_contiguous else array.copy()

    def _fetch(self, nbytes: int) -> None:
        """A few rows are copied, so that they do not keep the whole buffer's memory alive."""
        state, allocation = self.state, self.state.memory.slots[self.slot]
        if allocation.host is None or not self.can_hand_over or 2 * nbytes < self.buffer.nbytes:
            fetch_output(state, self.download, allocation.handle, nbytes)
            return
        # Mapping brings the host's bytes up to date; on a CPU they are the only ones there are.
        with Mapped(self.pools.queue(self.device), allocation.handle, cl.map_flags.READ, 0, self.buffer.nbytes):
            state.fetched[self.name] = allocation.host
        state.memory.take(self.slot)
        state.counts.moved(to_host=1)

    def _own_memory(self, pool: BufferPool | None) -> Allocation:
        if self.can_hand_over:
            return self.state.memory.take(self.slot)
        copy, nbytes = self.allocate(pool), self.buffer.nbytes
        if nbytes:
            source = self.state.memory.slots[self.slot].handle
            cl.enqueue_copy(self.pools.queue(self.device), copy.handle, source, byte_count=nbytes).wait()
        return copy

    def _as_device_array(self, handle: Any, events: list[cl.Event]) -> Any:
        if self._pattern is None:
            from pyopencl.array import Array as DeviceArray

            dtype, shape = host_layout(self.buffer.element, self.buffer.shape)
            strides: Any = self.buffer.view.as_scalars().strides
            queue = self.pools.queue(self.device)
            stand_in = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE, 1)
            self._pattern = DeviceArray(queue, shape, dtype, data=stand_in, strides=strides)
        # A copy of an array is made in a fraction of the time that the constructor's checks take.
        array = self._pattern.with_queue(self._pattern.queue)
        array.base_data, array.events = handle, events
        return array
