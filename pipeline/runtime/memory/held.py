"""Arrays that stay on the device from one run to another, and the recycled memory that holds them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import pyopencl as cl

from pipeline.diagnostics import Problem, size_text
from pipeline.ir.graph import Buffer
from pipeline.runtime.memory.feeds import Feed, as_stored, leading_bytes
from pipeline.runtime.memory.regions import Region
from pipeline.runtime.memory.slots import Allocation
from pipeline.runtime.memory.transfers import Transfers, transfer_errors
from pipeline.support.dtypes import Array, host_view


class DeviceAccess(Protocol):
    """A spec's devices, by name."""

    def context(self, name: str) -> cl.Context: ...

    def transfers(self, name: str) -> Transfers: ...


@dataclass(frozen=True, eq=False)
class HeldArray:
    """A buffer's contents on a device. No run changes them."""

    allocation: Allocation
    buffer: Buffer
    pool: BufferPool
    device: str
    rows: int | None = None

    @property
    def region(self) -> Region:
        return Region(self.allocation.handle, 0, self.buffer.nbytes)

    @contextmanager
    def opened(self) -> Iterator[Array]:
        """The contents as a mapped array, which must not outlive the block."""
        wanted = Region(self.allocation.handle, 0, leading_bytes(self.buffer, self.rows))
        with transfer_errors(), self.pool.transfers(self.device).reading(wanted) as data:
            yield self.array_over(data)

    def array_over(self, data: Array) -> Array:
        """The contents as the user sees them, given their bytes."""
        return host_view(as_stored(data, self.buffer, self.rows), self.buffer.element)


def on_host(value: HeldArray | Array) -> Array:
    if not isinstance(value, HeldArray):
        return value
    with value.opened() as array:
        return array.copy()


class _Lease:
    """Puts its memory back when the last reference to it goes."""

    def __init__(self, handle: cl.Buffer, idle: list[cl.Buffer]) -> None:
        self.handle = handle
        self.idle = idle

    def __del__(self) -> None:
        self.idle.append(self.handle)


class BufferPool:
    """Device memory that is used again.

    Any thread may use it. It holds as many buffers of a size as were ever in use at once.
    """

    _SIZES_KEPT = 16

    def __init__(self, machine: DeviceAccess) -> None:
        self._machine = machine
        self._idle: dict[tuple[str, int], list[cl.Buffer]] = {}  # the latest size last
        self.transfers = machine.transfers
        self._lock = threading.Lock()

    def allocate(self, device: str, nbytes: int) -> Allocation:
        if nbytes == 0:
            return Allocation(None)
        with self._lock:
            idle = self._idle[device, nbytes] = self._idle.pop((device, nbytes), [])
            if len(self._idle) > self._SIZES_KEPT:
                self._idle.pop(next(iter(self._idle))).clear()
            handle = idle.pop() if idle else None
        try:
            handle = handle or cl.Buffer(self._machine.context(device), cl.mem_flags.READ_WRITE, nbytes)
        except cl.Error as error:
            message = f"cannot allocate {size_text(nbytes)}: {error}"
            raise Problem("device-memory", message, "free some memory, or use smaller items") from None
        return Allocation(handle, owner=_Lease(handle, idle))

    def upload(self, feed: Feed, device: str) -> HeldArray:
        """Read a feed straight into mapped memory."""
        held = HeldArray(self.allocate(device, feed.buffer.nbytes), feed.buffer, self, device)
        with transfer_errors(), self.transfers(device).writing(held.region) as data:
            feed.read_whole(data)
        return held

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.popitem()[1].clear()
