"""Device memory as host memory."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.support.dtypes import Array

_MAP_LOCKS = [threading.Lock() for _ in range(251)]  # a prime, so that aligned handles seldom share one


def _map_bytes(queue: cl.CommandQueue, handle: Any, flags: Any, start: int, nbytes: int) -> Any:
    return cl.enqueue_map_buffer(queue, handle, flags, start, (nbytes,), np.dtype(np.uint8))[0]


@contextmanager
def mapped(queue: cl.CommandQueue, handle: Any, flags: int, start: int, nbytes: int) -> Iterator[Array]:
    if nbytes == 0:
        yield np.empty(0, np.uint8)
        return
    # PoCL crashes if one thread unmaps an address while another's map of it is under way.
    lock = _MAP_LOCKS[handle.int_ptr % len(_MAP_LOCKS)]
    with lock:
        data = _map_bytes(queue, handle, flags, start, nbytes)
    try:
        yield data
    finally:
        with lock:
            unmapping = data.base.release(queue)
        unmapping.wait()


def pinned_bytes(queue: cl.CommandQueue, nbytes: int) -> Array:
    """Host memory that a discrete GPU reaches directly. It stays mapped for as long as the array lives."""
    handle = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
    return _map_bytes(queue, handle, cl.map_flags.READ | cl.map_flags.WRITE, 0, nbytes)  # type: ignore[no-any-return]
