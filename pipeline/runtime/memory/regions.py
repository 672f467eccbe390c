"""The bytes that a transfer touches: one range of a device buffer, or the rows of a box in it."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import prod
from typing import Any, NamedTuple, TypeAlias

from pipeline.ir.graph import Buffer
from pipeline.support.dtypes import Shape

Box: TypeAlias = tuple[slice, ...]  # for each axis of an array, a start and a stop


class Axis(NamedTuple):
    size: int
    stride: int  # in bytes


class Region(NamedTuple):
    """Rows of `row_bytes`, one for each index of `axes`. On the host's side of a transfer, they have no gaps."""

    memory: Any  # a device buffer
    offset: int
    row_bytes: int
    axes: tuple[Axis, ...] = ()  # the outermost first; none for a single range

    @staticmethod
    def of_box(memory: Any, buffer: Buffer, box: Box, offset: int = 0) -> Region:
        """A box of the array that is laid out as `buffer`, from `offset` on. Rows that touch are joined."""
        sizes = box_shape(buffer.shape, box)
        if 0 in sizes:
            return Region(memory, offset, 0)
        row_bytes = stride = buffer.element.itemsize
        axes: list[Axis] = []
        for part, size, whole in reversed(list(zip(box, sizes, buffer.shape, strict=True))):
            offset += part.start * stride
            if row_bytes == stride:
                row_bytes *= size
            elif axes and axes[0].size * axes[0].stride == stride:
                axes[0] = Axis(axes[0].size * size, axes[0].stride)
            elif size > 1:
                axes.insert(0, Axis(size, stride))
            stride *= whole
        return Region(memory, offset, row_bytes, tuple(axes))

    @property
    def nbytes(self) -> int:
        return self.row_bytes * prod(axis.size for axis in self.axes) if self.axes else self.row_bytes

    def blocks(self, rank: int) -> Iterator[Region]:
        """The region in order, in parts that have at most `rank` axes."""
        outer = max(0, len(self.axes) - rank)
        for steps in product(*(range(0, size * stride, stride) for size, stride in self.axes[:outer])):
            yield Region(self.memory, self.offset + sum(steps), self.row_bytes, self.axes[outer:])

    def chunks(self, most: int) -> Iterator[Region]:
        """The region in order, in parts of at most so many bytes. A row is cut only at multiples of that."""
        if self.nbytes <= most:
            yield self
        elif not self.axes:
            for start in range(0, self.row_bytes, most):
                yield Region(self.memory, self.offset + start, min(most, self.row_bytes - start))
        else:
            (size, stride), inner = self.axes[0], self.axes[1:]
            step = max(1, most // (self.nbytes // size))
            for first in range(0, size, step):
                taken = min(step, size - first)
                axes = (Axis(taken, stride), *inner) if taken > 1 else inner
                yield from Region(self.memory, self.offset + first * stride, self.row_bytes, axes).chunks(most)


def box_shape(shape: Shape, box: Box) -> Shape:
    """NumPy would clip a box that reaches outside, and a transfer would then move other bytes than were meant."""
    if len(box) != len(shape) or not all(
        part.step is None and 0 <= part.start <= part.stop <= size for part, size in zip(box, shape, strict=True)
    ):
        raise ValueError(f"{box} is no box of an array of shape {shape}")
    return tuple(part.stop - part.start for part in box)
