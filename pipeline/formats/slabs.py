"""Slices of a file that is stored in chunks. A chunk is decoded whole, so the slices in it are read together."""

from __future__ import annotations

import math
import threading

import numpy as np

from pipeline.formats.base import Header, OpenArray
from pipeline.support.dtypes import Array

LARGEST_SLAB_BYTES = 1 << 30
# Each thread may be at a slab of its own. One whose slices have all been taken is let go at once.
_FEWEST_KEPT, _MOST_KEPT, _BYTES_KEPT = 2, 64, 256 << 20


class Slabs:
    """For any number of threads."""

    def __init__(self, array: OpenArray, header: Header, axis: int) -> None:
        self._array = array
        self._axis = axis
        self._length = header.shape[axis]
        slice_bytes = math.prod(header.shape) // max(1, self._length) * header.dtype.itemsize
        self._chunk = max(1, array.chunks[axis]) if array.chunks else 1
        self._depth = max(1, min(self._chunk, LARGEST_SLAB_BYTES // max(1, slice_bytes)))
        self._kept = min(_MOST_KEPT, max(_FEWEST_KEPT, _BYTES_KEPT // max(1, self._depth * slice_bytes)))
        self._held: dict[int, tuple[Array, set[int]]] = {}  # by its start: a slab, and its slices still to be taken
        self._lock = threading.Lock()

    def slice(self, index: int) -> Array:
        before = (slice(None),) * self._axis
        if self._depth == 1:
            return np.asarray(self._array.read((*before, slice(index, index + 1)))).squeeze(self._axis)
        chunk_start = index - index % self._chunk
        start = index - (index - chunk_start) % self._depth
        stop = min(start + self._depth, chunk_start + self._chunk, self._length)
        with self._lock:
            if start not in self._held:
                if len(self._held) >= self._kept:
                    del self._held[next(iter(self._held))]
                self._held[start] = self._array.read((*before, slice(start, stop))), set(range(start, stop))
            slab, left = self._held[start]
            left.discard(index)
            if not left:
                del self._held[start]
        return np.asarray(np.moveaxis(slab, self._axis, 0)[index - start])

    def close(self) -> None:
        self._held.clear()
        self._array.close()
