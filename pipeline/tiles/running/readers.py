"""Contents that are not stored as they are read."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import cast

import numpy as np

from pipeline.formats.boxes import Box, BoxReader
from pipeline.formats.cutting import SLAB_BYTES, part_of, sizes_of
from pipeline.ir.graph import Buffer
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Shape, host_layout, host_view, stored_layout
from pipeline.tiles.tasks.placements import placed_in, placement_of


class PaddedReader(BoxReader):
    """An array's first elements along each axis, and zeros beyond them."""

    def __init__(self, shape: Shape, known: Array | None = None) -> None:
        self.shape, self._known = shape, known

    def _fill(self, box: Box, out: Array) -> None:
        out[...] = np.zeros((), out.dtype)
        if self._known is not None:
            part = part_of(self._known, box)
            out[tuple(map(slice, part.shape))] = part

    def close(self) -> None:
        self._known = None


class ViewReader(BoxReader):
    """A fixed view of what another reader has. It reads the boxes round small pieces of the view."""

    def __init__(self, inner: BoxReader, buffer: Buffer, view: View) -> None:
        self._inner, self._buffer, self._view = inner, buffer, view
        self.shape = host_layout(view.element, cast(Shape, view.shape))[1]

    def _fill(self, box: Box, out: Array) -> None:
        strides = cast(Shape, self._view.strides)
        box, sizes = box[: len(strides)], sizes_of(box[: len(strides)])
        offset = cast(int, self._view.offset) + sum(part.start * step for part, step in zip(box, strides, strict=True))
        around, view = _box_around(replace(self._view, shape=sizes, offset=offset), self._buffer)
        part = replace(self._buffer, shape=sizes_of(around)).view
        if (view.element, view.shape) == (part.element, part.shape) and view.contiguous and len(box) == out.ndim:
            self._inner.read_into(around, out)
            return
        if prod(sizes_of(around)) * self._buffer.element.itemsize > SLAB_BYTES and prod(sizes) > 1:
            axis = max(range(len(sizes)), key=lambda axis: abs(strides[axis]) * (sizes[axis] > 1))
            middle = box[axis].start + sizes[axis] // 2
            for half in (slice(box[axis].start, middle), slice(middle, box[axis].stop)):
                piece = (*box[:axis], half, *box[axis + 1 :])
                self._fill(piece, part_of(out, piece, box))
            return
        stored = np.zeros(*stored_layout(self._buffer.element, sizes_of(around))[::-1])
        host = host_view(stored, self._buffer.element)
        self._inner.read_into((*around, *(slice(0, lanes) for lanes in host.shape[len(around) :])), host)
        dtype, shape = stored_layout(view.element, sizes)
        steps = (*cast(Shape, view.strides), dtype.itemsize)[: len(shape)]
        out[...] = host_view(np.ndarray(shape, dtype, stored, cast(int, view.offset), steps), view.element)

    def close(self) -> None:
        return


def _box_around(view: View, buffer: Buffer) -> tuple[Box, View]:
    """With the view as it lies in just that box."""
    if placement := placement_of(view, buffer):
        around = tuple(slice(extent.start, extent.stop) for extent in placement.extents)
        starts = tuple(start - part.start for start, part in zip(placement.starts, around, strict=True))
        part = replace(buffer, shape=sizes_of(around))
        return around, placed_in(view, placement._replace(starts=starts), part, cast(Shape, view.shape))
    itemsize, (start, stop) = buffer.element.itemsize, view.narrowed().span
    first, last = (np.unravel_index(byte // itemsize, buffer.shape) for byte in (start, stop - 1))
    axis = next((axis for axis in range(len(first)) if first[axis] != last[axis]), len(first))
    around = tuple(
        slice(int(first[n]), int(last[n]) + 1) if n <= axis else slice(0, length)
        for n, length in enumerate(buffer.shape)
    )
    corner = int(np.ravel_multi_index([part.start for part in around], buffer.shape)) * itemsize
    return around, replace(view, offset=cast(int, view.offset) - corner)
