"""Move a tile's windows from their stores to the device, and its cores back."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import product
from math import prod

import numpy as np

from pipeline.formats.boxes import Box, BoxReader, BoxWriter, FlatBox
from pipeline.formats.cutting import part_of, sizes_of
from pipeline.ir.graph import Buffer
from pipeline.runtime.memory.chunks import Chunks, in_chunks
from pipeline.runtime.memory.feeds import Feed
from pipeline.runtime.memory.held import HeldArray
from pipeline.runtime.memory.regions import Region
from pipeline.runtime.memory.transfers import transfer_errors
from pipeline.support.dtypes import Array, Shape, host_layout
from pipeline.tiles.running.stores import Writer


class WindowFeed(Feed):
    """`window` has true indices for each axis of the buffer. Those outside the data go on round its ends."""

    def __init__(self, buffer: Buffer, reader: BoxReader, window: Sequence[range]) -> None:
        super().__init__(buffer)
        self._reader = reader
        self._window = [*window, *map(range, self.shape[len(window) :])]
        is_inside = all(
            0 <= own.start <= own.stop <= size for own, size in zip(self._window, reader.shape, strict=True)
        )
        box = tuple(slice(own.start, own.stop) for own in self._window)
        self._flat = reader.flat(box, self.dtype) if is_inside else None

    def has_parts(self) -> bool:
        return self._reader.chunks is None and not self.padded

    def read_part(self, offset: int, out: Array) -> None:
        if self._flat:
            self._flat.read(offset, out)
            return
        for box, part in _boxes_in(self.shape, offset // self.dtype.itemsize, out.view(self.dtype)):
            self._read([whole[own] for whole, own in zip(self._window, box, strict=True)], part)

    def _fill(self, host: Array) -> None:
        self._read(self._window, host)

    def _read(self, window: Sequence[range], out: Array) -> None:
        for runs in product(*map(_unwrapped, window, self._reader.shape)):
            self._reader.read_into(tuple(true for true, _ in runs), part_of(out, tuple(own for _, own in runs)))


def _unwrapped(indices: range, length: int) -> Iterator[tuple[slice, slice]]:
    """Each run of indices within the data, with its place in the window."""
    done = 0
    while done < len(indices):
        start = indices[done] % length
        count = min(len(indices) - done, length - start)
        yield slice(start, start + count), slice(done, done + count)
        done += count


def _boxes_in(shape: Shape, first: int, elements: Array) -> Iterator[tuple[Box, Array]]:
    """The boxes that make up a run of an array's elements from `first`, each with its part of them."""
    while elements.size:
        corner = [int(index) for index in np.unravel_index(first, shape)]
        axis = next(n for n in range(len(shape)) if not any(corner[n + 1 :]) and prod(shape[n + 1 :]) <= elements.size)
        count = min(shape[axis] - corner[axis], elements.size // prod(shape[axis + 1 :]))
        sizes = (*[1] * axis, count, *shape[axis + 1 :])
        box = tuple(slice(start, start + size) for start, size in zip(corner, sizes, strict=True))
        yield box, elements[: prod(sizes)].reshape(sizes)
        first, elements = first + prod(sizes), elements[prod(sizes) :]


def write_core(result: HeldArray | Array, within: Box, writer: Writer, box: Box) -> None:
    """Write the part `within` a window to `box` of its store."""
    if 0 in sizes_of(box):
        return
    if not isinstance(result, HeldArray):
        _write(writer, box, part_of(result, within))
        return
    buffer, transfers = result.buffer, result.pool.transfers(result.device)
    dtype, shape = host_layout(buffer.element, sizes_of(box))
    if prod(shape) * dtype.itemsize != prod(sizes_of(box)) * buffer.element.itemsize or dtype.names or not shape:
        with result.opened() as window:
            _write(writer, box, part_of(window, within))
        return
    region = Region.of_box(result.allocation.handle, buffer, within)
    with transfer_errors():
        if writer.chunks:
            transfers.download(region, core := np.empty(shape, dtype))
            _write(writer, box, core)
        elif isinstance(writer, BoxWriter) and (flat := writer.flat(_with_lanes(box, shape), dtype)):
            in_chunks(region, partial(_write_flat, result, flat))
        else:
            in_chunks(region, partial(_write_chunks, result, writer, box))


def _write_flat(result: HeldArray, flat: FlatBox, chunks: Chunks) -> None:
    for place, part in chunks:
        with result.pool.transfers(result.device).reading(part) as data:
            flat.write(place.start, data)


def _write_chunks(result: HeldArray, writer: Writer, box: Box, chunks: Chunks) -> None:
    dtype, shape = host_layout(result.buffer.element, sizes_of(box))
    corner = [*(part.start for part in box), 0][: len(shape)]
    for place, part in chunks:
        with result.pool.transfers(result.device).reading(part) as data:
            for own, elements in _boxes_in(shape, place.start // dtype.itemsize, data.view(dtype)):
                writer.write(
                    tuple(slice(at + n.start, at + n.stop) for at, n in zip(corner, own, strict=True)), elements
                )


def _write(writer: Writer, box: Box, core: Array) -> None:
    writer.write(_with_lanes(box, core.shape), core)


def _with_lanes(box: Box, shape: Shape) -> Box:
    return (*box, *(slice(0, lanes) for lanes in shape[len(box) :]))
