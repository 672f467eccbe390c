"""Boxes of an array, and cutting them into pieces of bounded size."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Protocol, TypeAlias

import numpy as np

from pipeline.support.dtypes import Array, DType, Shape

Box: TypeAlias = tuple[slice, ...]  # a range along each of the first axes; the functions here need all axes

SLAB_BYTES = 4 << 20


class Sliceable(Protocol):
    """An array that need not be in memory."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> Shape: ...

    def __getitem__(self, box: Box, /) -> Array: ...


def whole_box(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


def along_all_axes(box: Box, shape: Shape) -> Box:
    ranges = [range(size)[part] for part, size in zip((*box, *whole_box(shape)[len(box) :]), shape, strict=True)]
    return tuple(slice(each.start, max(each.start, each.stop)) for each in ranges)


def sizes_of(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def corner_of(box: Box) -> Shape:
    return tuple(part.start for part in box)


def part_of(array: Array, piece: Box, box: Box | None = None) -> Array:
    """A view of `piece`, in an array that holds just `box` or else everything."""
    if box is not None:
        piece = tuple(slice(own.start - at, own.stop - at) for own, at in zip(piece, corner_of(box), strict=True))
    return array[piece] if piece else array


def slab_shape(sizes: Shape, itemsize: int, most_bytes: int, unit: Shape | None = None) -> Shape:
    """Whole units, at least one, and the last axes filled first. With no unit, such a slab is one run in C order."""
    unit = unit or (1,) * len(sizes)
    slab = [max(1, min(step, size)) for step, size in zip(unit, sizes, strict=True)]
    for axis in reversed(range(len(sizes))):
        count = max(1, most_bytes // max(1, math.prod(slab) * itemsize))
        if slab[axis] * count < sizes[axis]:
            slab[axis] *= count
            break
        slab[axis] = max(1, sizes[axis])
    return tuple(slab)


def pieces(box: Box, step: Shape, unit: Shape | None = None) -> Iterator[Box]:
    """The box in C order. A `step` that is less than the box is whole units, and cuts only between the array's."""
    cuts = [
        range(part.start - part.start % grid + length, part.stop, length) if length < size else ()
        for part, size, length, grid in zip(box, sizes_of(box), step, unit or (1,) * len(box), strict=True)
    ]
    return _cut_at(box, cuts)


def by_chunk(box: Box, chunks: Shape) -> Iterator[Box]:
    """The part of the box in each chunk that it touches."""
    first = chunk_around(box, chunks)
    return _cut_at(box, [range(own.stop, part.stop, size) for own, part, size in zip(first, box, chunks, strict=True)])


def _cut_at(box: Box, cuts: Sequence[Sequence[int]]) -> Iterator[Box]:
    ranges = [map(slice, (part.start, *at), (*at, part.stop)) for part, at in zip(box, cuts, strict=True)]
    return product(*ranges) if all(sizes_of(box)) else iter(())


def slabs(shape: Shape, itemsize: int, unit: Shape | None = None) -> Iterator[Box]:
    """A whole array, in pieces that are small enough to hold."""
    return pieces(whole_box(shape), slab_shape(shape, itemsize, SLAB_BYTES, unit))


def slabs_of(array: Sliceable) -> Iterator[tuple[int, Array]]:
    """The elements in C order, each slab after the flat index of its first. An array in memory is one slab."""
    if isinstance(array, np.ndarray):
        yield 0, array
        return
    done = 0
    for box in slabs(array.shape, array.dtype.itemsize):
        yield done, array[box]
        done += math.prod(sizes_of(box))


def chunk_shape(shape: Shape, itemsize: int, most_bytes: int) -> Shape:
    """Blocks in the last three axes, which suit slices along any of them."""
    chunks = [max(1, size) if axis >= len(shape) - 3 else 1 for axis, size in enumerate(shape)]
    while math.prod(chunks) * itemsize > max(most_bytes, itemsize):
        longest = chunks.index(max(chunks))
        chunks[longest] = -(-chunks[longest] // 2)
    return tuple(chunks)


def chunk_around(piece: Box, chunks: Shape) -> Box:
    """The chunk in which a piece starts, with any part of it that is beyond the array's end."""
    starts = [part.start - part.start % size for part, size in zip(piece, chunks, strict=True)]
    return tuple(slice(start, start + size) for start, size in zip(starts, chunks, strict=True))


def padded_chunk(part: Array, chunks: Shape) -> Array:
    """Chunks are stored whole, even at the array's end."""
    if part.shape == chunks:
        return np.ascontiguousarray(part)
    chunk = np.zeros(chunks, part.dtype)
    chunk[whole_box(part.shape)] = part
    return chunk


def long_axes(shape: Shape) -> Shape:
    return tuple(size for size in shape if size != 1)


class SameElements:
    """Two shapes of one array, which differ only by axes of size 1."""

    def __init__(self, outer: Shape, inner: Shape) -> None:
        self._outer = outer
        longer = (axis for axis, size in enumerate(outer) if size != 1)
        self._axes = [None if size == 1 else next(longer) for size in inner]

    def inner_box(self, box: Box) -> Box:
        return tuple(slice(0, 1) if axis is None else box[axis] for axis in self._axes)

    def outer_sizes(self, sizes: Shape) -> Shape:
        by_axis = dict(zip(self._axes, sizes, strict=True))
        return tuple(max(1, min(size, by_axis.get(axis, 1))) for axis, size in enumerate(self._outer))
