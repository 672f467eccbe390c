"""Boxes of an array, and cutting them into pieces of bounded size."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import TypeAlias

from pipeline.support.dtypes import Array, Shape

Box: TypeAlias = tuple[slice, ...]  # a range along each of the first axes; the functions here need all axes

SLAB_BYTES = 16 << 20


def whole_box(shape: Shape) -> Box:
    return tuple(slice(0, size) for size in shape)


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
    ranges = []
    for part, length, grid in zip(box, step, unit or (1,) * len(box), strict=True):
        is_cut = length < part.stop - part.start
        cuts = range(part.start - part.start % grid + length, part.stop, length) if is_cut else ()
        ranges.append(list(map(slice, (part.start, *cuts), (*cuts, part.stop))))
    return product(*ranges) if all(sizes_of(box)) else iter(())


def slabs(shape: Shape, itemsize: int, unit: Shape | None = None) -> Iterator[Box]:
    """A whole array, in pieces that are small enough to hold."""
    return pieces(whole_box(shape), slab_shape(shape, itemsize, SLAB_BYTES, unit))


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
