"""What transfers need and is slow to make, kept for the next one. Any thread may borrow."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyopencl as cl

from pipeline.runtime.memory.mapping import pinned_bytes
from pipeline.support.dtypes import Array

_LEAST_PINNED = 64 << 10


class QueuePool:
    """NVIDIA takes milliseconds to open a queue."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self._context = context
        self._device = device
        self._idle: list[cl.CommandQueue] = []
        self.give_back = self._idle.append

    def take(self) -> cl.CommandQueue:
        try:
            return self._idle.pop()
        except IndexError:
            return cl.CommandQueue(self._context, self._device)

    @contextmanager
    def borrowed(self) -> Iterator[cl.CommandQueue]:
        queue = self.take()
        try:
            yield queue
        finally:
            self.give_back(queue)


class PinnedPool:
    """Pinning is slow and stalls all else, so a few stretches serve every size: as many as were in use at once."""

    def __init__(self, queues: QueuePool) -> None:
        self._queues = queues
        self._idle: list[Array] = []  # the shortest first
        self._lock = threading.Lock()

    @contextmanager
    def borrowed(self, nbytes: int) -> Iterator[Array]:
        """The block must see its transfers to their end."""
        with self._lock:
            first_fit = next((number for number, idle in enumerate(self._idle) if idle.size >= nbytes), 0)
            memory = self._idle.pop(first_fit) if self._idle else None
        if memory is None or memory.size < nbytes:
            with self._queues.borrowed() as queue:
                memory = pinned_bytes(queue, _rounded_up(nbytes))
        is_reusable = True
        try:
            yield memory[:nbytes]
        except cl.Error:
            is_reusable = False  # a transfer may still be using it
            raise
        finally:
            if is_reusable:
                with self._lock:
                    self._idle.append(memory)
                    self._idle.sort(key=len)


def _rounded_up(nbytes: int) -> int:
    """By a quarter at most, so that items which grow little by little do not each pin anew."""
    step = 1 << max(0, nbytes.bit_length() - 3)
    return max(_LEAST_PINNED, nbytes + -nbytes % step)
