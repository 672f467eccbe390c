"""Device memory as host memory."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.support.dtypes import Array

_MAP_LOCKS = [threading.Lock() for _ in range(251)]  # a prime, so that aligned handles seldom share one


def _map_bytes(queue: cl.CommandQueue, handle: Any, flags: Any, start: int, nbytes: int) -> Any:
    return cl.enqueue_map_buffer(queue, handle, flags, start, (nbytes,), np.dtype(np.uint8))[0]


class Mapped:
    """A range of a buffer as bytes, for the length of a block. `give_back` is then given the queue.

    A class, since a tiny run would feel the cost of a generator.
    """

    __slots__ = ("_data", "_give_back", "_handle", "_lock", "_queue", "_range")

    def __init__(
        self,
        queue: cl.CommandQueue,
        handle: Any,
        flags: int,
        start: int,
        nbytes: int,
        give_back: Callable[[cl.CommandQueue], None] | None = None,
    ) -> None:
        self._queue, self._handle, self._range, self._give_back = queue, handle, (flags, start, nbytes), give_back
        self._data: Any = None

    def __enter__(self) -> Array:
        flags, start, nbytes = self._range
        if nbytes == 0:
            return np.empty(0, np.uint8)
        # PoCL crashes if one thread unmaps an address while another's map of it is under way.
        self._lock = _MAP_LOCKS[self._handle.int_ptr % len(_MAP_LOCKS)]
        with self._lock:
            data: Array = _map_bytes(self._queue, self._handle, flags, start, nbytes)
        self._data = data
        return data

    def __exit__(self, *exception: object) -> None:
        if self._data is not None:
            with self._lock:
                unmapping = self._data.base.release(self._queue)
            unmapping.wait()
        if self._give_back:
            self._give_back(self._queue)


def pinned_bytes(queue: cl.CommandQueue, nbytes: int) -> Array:
    """Host memory that a discrete GPU reaches directly. It stays mapped for as long as the array lives."""
    handle = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
    return _map_bytes(queue, handle, cl.map_flags.READ | cl.map_flags.WRITE, 0, nbytes)  # type: ignore[no-any-return]
