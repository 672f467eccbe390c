"""Where a box lies among the plain bytes of a file."""

from __future__ import annotations

import math
from collections.abc import Iterator
from itertools import product
from typing import TypeAlias

from pipeline.formats.base import Extent
from pipeline.formats.cutting import Box, pieces, sizes_of, slab_shape
from pipeline.support.dtypes import Array

Span: TypeAlias = tuple[int, Array]  # bytes, after their place in a file

# To pass over this many bytes costs about as much as another system call, with its wait for the interpreter.
WIDEST_GAP = 32 << 10


class Runs:
    """A box as runs of `length` bytes. Rows that lie at most `widest_gap` apart are one run, with what is between them.

    An array of the shape `padded` has a run at every `pitch` bytes, and the box at its start.
    """

    def __init__(self, extent: Extent, box: Box, widest_gap: int = 0) -> None:
        self._box, self._itemsize = box, extent.dtype.itemsize
        self.sizes = sizes_of(box)
        self.strides = tuple(math.prod(extent.shape[axis + 1 :]) * self._itemsize for axis in range(len(box)))
        self.start = extent.offset + sum(part.start * stride for part, stride in zip(box, self.strides, strict=True))
        self.stop = self.start + self._itemsize
        self.stop += sum((size - 1) * stride for size, stride in zip(self.sizes, self.strides, strict=True))
        self.length, outer = self._itemsize, len(box)
        while outer and self.strides[outer - 1] - self.length <= widest_gap:
            outer -= 1
            self.length += (self.sizes[outer] - 1) * self.strides[outer]
        self._outer = outer
        self.count = math.prod(self.sizes[:outer])
        self.padded = self.sizes[: outer + 1] + extent.shape[outer + 1 :]
        self.pitch = math.prod(self.padded[outer:]) * self._itemsize

    def offsets(self) -> Iterator[int]:
        steps = [range(0, self.sizes[axis] * self.strides[axis], self.strides[axis]) for axis in range(self._outer)]
        last = steps.pop() if steps else range(1)
        for before in product(*steps):
            first = self.start + sum(before)
            yield from range(first, first + last.stop, last.step)

    def blocks(self, most_bytes: int) -> Iterator[Box]:
        """The box in pieces whose runs take about so many bytes."""
        return pieces(self._box, slab_shape(self.padded, self._itemsize, most_bytes))
