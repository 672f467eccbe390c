"""Deflating and inflating chunks outside HDF5, which lets in only one thread at a time."""

from __future__ import annotations

import math

import h5py
import imagecodecs
import numpy as np

from pipeline.formats.cutting import (
    Box,
    along_all_axes,
    by_chunk,
    chunk_around,
    corner_of,
    padded_chunk,
    part_of,
    sizes_of,
)
from pipeline.formats.hdf5.filters import DEFLATE, SHUFFLE, filters_of
from pipeline.support.dtypes import Array, Shape, as_bytes

LEAST_CHUNK_BYTES = 32 << 10  # smaller ones take longer to ask for than to inflate


class DeflatedChunks:
    """For any number of threads."""

    def __init__(self, dataset: h5py.Dataset, is_shuffled: bool, level: int) -> None:
        self._dataset = dataset
        self._dtype, self._shape, self._chunks = dataset.dtype, dataset.shape, dataset.chunks
        self._is_shuffled = is_shuffled and self._dtype.itemsize > 1
        self._level = level

    @classmethod
    def of(cls, dataset: h5py.Dataset) -> DeflatedChunks | None:
        """None unless its chunks are NumPy's numbers, deflated and at most shuffled."""
        filters, dtype = filters_of(dataset), dataset.dtype
        if [code for code, _ in filters] not in ([DEFLATE], [SHUFFLE, DEFLATE]) or len(filters[-1][1]) != 1:
            return None
        if dtype.names or dataset.id.get_type() != h5py.h5t.py_create(dtype, logical=True):
            return None
        is_shuffled = len(filters) == 2
        if math.prod(dataset.chunks) * dtype.itemsize < LEAST_CHUNK_BYTES:
            return None
        if is_shuffled and tuple(filters[0][1]) != (dtype.itemsize,):
            return None
        return cls(dataset, is_shuffled, filters[-1][1][0])

    def read(self, box: Box) -> Array:
        box = along_all_axes(box, self._shape)
        out = np.empty(sizes_of(box), self._dtype)
        for piece in by_chunk(box, self._chunks):
            around = chunk_around(piece, self._chunks)
            chunk = self._inflated(corner_of(around))
            part_of(out, piece, box)[...] = self._dataset[piece] if chunk is None else part_of(chunk, piece, around)
        return out

    def _inflated(self, corner: Shape) -> Array | None:
        """None for a chunk that is absent, unfiltered or damaged: HDF5 knows what that means."""
        content: Array = np.empty(math.prod(self._chunks) * self._dtype.itemsize, np.uint8)
        try:
            skipped_filters, stored = self._dataset.id.read_direct_chunk(corner)
            if skipped_filters or len(imagecodecs.deflate_decode(stored, out=content.data)) != content.size:
                return None
        except (RuntimeError, OSError, ValueError):
            return None
        if self._is_shuffled:
            content = np.stack(list(content.reshape(self._dtype.itemsize, -1)), axis=1)
        return np.ndarray(self._chunks, self._dtype, content)

    def encoded(self, box: Box, values: Array) -> list[tuple[Shape, bytes]]:
        """The corner and the stored bytes of each chunk, for a box of whole chunks."""
        chunks = []
        for piece in by_chunk(box, self._chunks):
            content = as_bytes(padded_chunk(part_of(values, piece, box).astype(self._dtype, copy=False), self._chunks))
            if self._is_shuffled:
                content = np.ascontiguousarray(content.reshape(-1, self._dtype.itemsize).T)
            chunks.append((corner_of(piece), bytes(imagecodecs.deflate_encode(content.tobytes(), self._level))))
        return chunks
