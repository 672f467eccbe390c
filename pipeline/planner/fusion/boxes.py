"""Boxes of global ids, with the first and the last on each of three axes."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeAlias

Box: TypeAlias = tuple[tuple[int, int], ...]
Shift: TypeAlias = tuple[int, ...]
NO_SHIFT: Shift = (0, 0, 0)


def box_of(sizes: Sequence[int], offset: Sequence[int]) -> Box:
    spans = [(first, first + size - 1) for first, size in zip(offset, sizes, strict=True)]
    return (*spans, (0, 0), (0, 0))[:3]


def hull(boxes: Iterable[Box]) -> Box:
    return tuple((min(low for low, _ in axis), max(high for _, high in axis)) for axis in zip(*boxes, strict=True))


def common(*boxes: Box) -> Box:
    return tuple((max(low for low, _ in axis), min(high for _, high in axis)) for axis in zip(*boxes, strict=True))


def volume(box: Box) -> int:
    return prod(max(0, high - low + 1) for low, high in box)


def before(box: Box, shift: Shift) -> Box:
    """The ids that `shift` takes into the box."""
    return tuple((low - step, high - step) for (low, high), step in zip(box, shift, strict=True))


def added(first: Shift, second: Shift) -> Shift:
    return tuple(map(sum, zip(first, second, strict=True)))


def without(box: Box, other: Box) -> Box:
    """The largest box within `box` that lies to one side of `other`."""
    if not volume(common(box, other)):
        return box
    sides = [
        (*box[:axis], side, *box[axis + 1 :])
        for axis, ((low, high), (first, last)) in enumerate(zip(box, other, strict=True))
        for side in ((low, first - 1), (last + 1, high))
    ]
    return max(sides, key=volume)


def extremes(strides: Sequence[int], box: Box) -> tuple[int, int]:
    ends = [sorted((stride * low, stride * high)) for stride, (low, high) in zip(strides, box, strict=True)]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


def coarsest_first(strides: Sequence[int], box: Box) -> list[int]:
    """The axes along which an address moves."""
    moving = [axis for axis, (low, high) in enumerate(box) if high > low and strides[axis]]
    return sorted(moving, key=lambda axis: -abs(strides[axis]))


def nearest_shift(strides: Sequence[int], box: Box, distance: int) -> tuple[Shift, int]:
    """A short shift that moves an address by about `distance`, and what is left over."""
    shift = [0, 0, 0]
    for axis in coarsest_first(strides, box):
        shift[axis] = (2 * distance + strides[axis]) // (2 * strides[axis])
        distance -= shift[axis] * strides[axis]
    return tuple(shift), distance
