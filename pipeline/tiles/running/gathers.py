"""Read a rolled, padded or repeated array from where the plain one is stored."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple, cast

import numpy as np

from pipeline.formats.boxes import Box, BoxReader
from pipeline.formats.cutting import part_of, pieces, sizes_of, slab_shape, whole_box
from pipeline.ir.graph import Buffer
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Shape
from pipeline.tiles.running.readers import ViewReader
from pipeline.tiles.tasks.gathers import GatheredView, places_in

_MOST_INDICES = 1 << 18  # of one bundle at a time


class _Run(NamedTuple):
    """Offsets that rise evenly."""

    part: slice
    offset: int
    stride: int


class GatherReader(BoxReader):
    """It reads each element that a box needs once, as a few plain views, and then puts them in their places."""

    def __init__(self, inner: BoxReader, buffer: Buffer, view: GatheredView) -> None:
        self._inner, self._buffer, self._view = inner, buffer, view
        self.shape = cast(Shape, view.shape)

    def _fill(self, box: Box, out: Array) -> None:
        step: dict[int, int] = {}
        for axes, _, _ in self._view.bundles:
            step |= zip(axes, slab_shape(sizes_of(tuple(box[axis] for axis in axes)), 1, _MOST_INDICES), strict=True)
        for piece in pieces(box, tuple(step[axis] for axis in range(len(box)))):
            self._fill_piece(piece, part_of(out, piece, box))

    def _fill_piece(self, box: Box, out: Array) -> None:
        distinct, picks = [], {}
        for number, bundle in enumerate(self._view.bundles):
            offsets, is_valid = places_in(self._view, bundle, dict(enumerate(box)))
            if not is_valid.any():
                out[...] = 0
                return
            if not is_valid.all() or (offsets[1:] <= offsets[:-1]).any():
                offsets, picks[number] = np.unique(
                    np.where(is_valid, offsets, offsets[is_valid.argmax()]), return_inverse=True
                )
            distinct.append(offsets)
        ordered = out.transpose([axis for bundle in self._view.bundles for axis in bundle.axes])
        if not picks and len(distinct) == out.ndim:
            self._read(distinct, ordered)
            return
        self._read(distinct, block := np.empty(list(map(len, distinct)), out.dtype))
        for number, pick in picks.items():
            block = block.take(pick, number)
        ordered[...] = block.reshape(ordered.shape)

    def _read(self, distinct: list[Array], block: Array) -> None:
        for runs in product(*map(_runs_of, distinct)):
            parts, offsets, strides = zip(*runs, strict=True)
            offset, sizes = cast(int, self._view.offset) + sum(offsets), sizes_of(parts)
            view = View(self._view.buffer, self._view.element, sizes, strides, offset, self._view.span)
            ViewReader(self._inner, self._buffer, view).read_into(whole_box(sizes), block[parts])

    def close(self) -> None:
        return


def _runs_of(offsets: Array) -> Iterator[_Run]:
    gaps = np.diff(offsets)
    bends = np.append(np.flatnonzero(gaps[1:] != gaps[:-1]) + 1, len(gaps))
    start = 0
    while start < len(offsets):
        last = int(bends[bends[:-1].searchsorted(start, "right")])
        # A jump is no run of two, or the rows that it parts would be read together with all between them.
        if last == start + 1 < len(gaps) and gaps[last] < gaps[start]:
            last = start
        yield _Run(slice(start, last + 1), int(offsets[start]), int(gaps[start]) if last > start else 0)
        start = last + 1
