"""Rectangles of cells, as the first and the last along x and along y."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import TypeAlias

Box: TypeAlias = tuple[tuple[int, int], ...]
Pair: TypeAlias = tuple[int, int]  # x, then y

ORIGIN: Box = ((0, 0), (0, 0))


def whole(extents: Sequence[int]) -> Box:
    return tuple((0, extent - 1) for extent in extents)


def cells_in(box: Box) -> int:
    return prod(max(0, last - first + 1) for first, last in box)


def hull(boxes: Iterable[Box]) -> Box:
    return tuple(
        (min(first for first, _ in spans), max(last for _, last in spans)) for spans in zip(*boxes, strict=True)
    )


def common(one: Box, other: Box) -> Box:
    return tuple((max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(one, other, strict=True))


def holds(outer: Box, inner: Box) -> bool:
    return common(outer, inner) == inner


def moved(box: Box, by: Sequence[int]) -> Box:
    return tuple((first + step, last + step) for (first, last), step in zip(box, by, strict=True))


def summed(boxes: Iterable[Box]) -> Box:
    """The reach of several stencils, one after another."""
    return tuple(
        (sum(first for first, _ in spans), sum(last for _, last in spans)) for spans in zip(ORIGIN, *boxes, strict=True)
    )
