"""Arrays that stay on the device from one run to another, and the recycled memory that holds them."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pyopencl as cl

from pipeline.diagnostics import Problem, size_text
from pipeline.dtypes import Array, host_view
from pipeline.ir.graph import Buffer
from pipeline.runtime.feeds import Feed, as_stored
from pipeline.runtime.memory import Allocation
from pipeline.runtime.transfers import mapped

if TYPE_CHECKING:
    from pipeline.runtime.machine import OpenCLMachine


@dataclass(frozen=True, eq=False)
class Held:
    """A buffer's contents on a device. No run changes them."""

    allocation: Allocation
    buffer: Buffer
    ring: Ring
    device: str
    rows: int | None = None

    @contextmanager
    def opened(self) -> Iterator[Array]:
        """The contents as a mapped array, which must not outlive the block."""
        queue, nbytes = self.ring.queue(self.device), self.buffer.nbytes
        with transfer_errors(), mapped(queue, self.allocation.handle, cl.map_flags.READ, 0, nbytes) as data:
            yield self.array_over(data)

    def array_over(self, data: Array) -> Array:
        """The contents as the user sees them, given their bytes."""
        array = host_view(as_stored(data, self.buffer), self.buffer.element)
        return array if self.rows is None else array[: self.rows]


def on_host(value: Held | Array) -> Array:
    if not isinstance(value, Held):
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


class Ring:
    """Device memory that goes round. NVIDIA pins a buffer's host side once, so mapping it again is fast.

    Any thread may use it. It holds as many buffers of a size as were ever in use at once.
    """

    _SIZES_KEPT = 16

    def __init__(self, machine: OpenCLMachine) -> None:
        self._machine = machine
        self._idle: dict[tuple[str, int], list[cl.Buffer]] = {}  # the latest size last
        self._lock = threading.Lock()
        self._of_thread = threading.local()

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

    def queue(self, device: str) -> cl.CommandQueue:
        queues: dict[str, cl.CommandQueue] = vars(self._of_thread)
        if device not in queues:
            queues[device] = cl.CommandQueue(self._machine.context(device), self._machine.devices[device].handle)
        return queues[device]

    def upload(self, feed: Feed, device: str) -> Held:
        """Read a feed straight into mapped device memory."""
        nbytes = feed.buffer.nbytes
        allocation = self.allocate(device, nbytes)
        with transfer_errors(), mapped(self.queue(device), allocation.handle, _OVERWRITE, 0, nbytes) as data:
            feed.read_whole(data)
        return Held(allocation, feed.buffer, self, device)

    def close(self) -> None:
        self._of_thread = threading.local()
        with self._lock:
            while self._idle:
                self._idle.popitem()[1].clear()


_OVERWRITE = cl.map_flags.WRITE_INVALIDATE_REGION


@contextmanager
def transfer_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise Problem("device-error", f"a transfer failed ({error})", "run `pipeline doctor`") from None
