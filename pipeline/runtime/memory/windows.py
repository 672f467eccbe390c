"""A device buffer as host memory, for the length of a block. Any number of threads may open windows at once."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyopencl as cl

from pipeline.runtime.device.private_calls import enqueue_read, enqueue_write
from pipeline.runtime.memory.transfers import mapped, pinned_bytes
from pipeline.support.dtypes import Array

_LARGEST_PINNED = 256 << 20


class Windows:
    """Maps the buffer itself, which costs nothing on a device that shares the host's memory."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context = context
        self._device = device
        self._idle_queues: list[cl.CommandQueue] = []

    @contextmanager
    def queue(self) -> Iterator[cl.CommandQueue]:
        """A queue that no other thread is using. NVIDIA takes milliseconds to open one, so they go round."""
        try:
            queue = self._idle_queues.pop()
        except IndexError:
            queue = cl.CommandQueue(self._context, self._device)
        try:
            yield queue
        finally:
            self._idle_queues.append(queue)

    @contextmanager
    def writing(self, handle: Any, nbytes: int) -> Iterator[Array]:
        """Bytes to fill, which are the start of the buffer once the block has ended."""
        with self.queue() as queue, mapped(queue, handle, cl.map_flags.WRITE_INVALIDATE_REGION, 0, nbytes) as data:
            yield data

    @contextmanager
    def reading(self, handle: Any, nbytes: int) -> Iterator[Array]:
        with self.queue() as queue, mapped(queue, handle, cl.map_flags.READ, 0, nbytes) as data:
            yield data


class PinnedWindows(Windows):
    """For a discrete GPU, whose driver pins memory for each buffer that is mapped, and stalls all else meanwhile.

    Here a few stretches of mapped memory serve buffers of every size. There are as many as were ever open at once.
    """

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        super().__init__(context, device)
        self._idle: list[Array] = []  # the shortest first
        self._lock = threading.Lock()

    @contextmanager
    def writing(self, handle: Any, nbytes: int) -> Iterator[Array]:
        if not 0 < nbytes <= _LARGEST_PINNED:
            with super().writing(handle, nbytes) as data:
                yield data
            return
        with self._borrowed(nbytes) as data:
            yield data
            with self.queue() as queue:
                enqueue_write(queue, handle, data, 0, None, False).wait()

    @contextmanager
    def reading(self, handle: Any, nbytes: int) -> Iterator[Array]:
        if not 0 < nbytes <= _LARGEST_PINNED:
            with super().reading(handle, nbytes) as data:
                yield data
            return
        with self._borrowed(nbytes) as data:
            with self.queue() as queue:
                enqueue_read(queue, handle, data, 0, None, True)
            yield data

    @contextmanager
    def _borrowed(self, nbytes: int) -> Iterator[Array]:
        with self._lock:
            first_fit = next((number for number, idle in enumerate(self._idle) if idle.size >= nbytes), 0)
            memory = self._idle.pop(first_fit) if self._idle else None
        if memory is None or memory.size < nbytes:
            with self.queue() as queue:
                memory = pinned_bytes(queue, _rounded_up(nbytes))
        try:
            yield memory[:nbytes]
        finally:
            with self._lock:
                self._idle.append(memory)
                self._idle.sort(key=len)


def _rounded_up(nbytes: int) -> int:
    """By a quarter at most, so that items which grow little by little do not each pin anew."""
    step = 1 << max(0, nbytes.bit_length() - 3)
    return nbytes + -nbytes % step
