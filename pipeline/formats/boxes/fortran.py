"""Boxes of an array that lies in a file in Fortran order, with its first axis changing fastest."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.formats.base import DataPath, Extent, Header, OpenArray
from pipeline.formats.boxes.plain import PlainBoxes
from pipeline.formats.boxes.readers import Decoded
from pipeline.formats.boxes.runs import WIDEST_GAP
from pipeline.formats.convert import convert_into
from pipeline.formats.cutting import Box, corner_of, part_of, pieces, sizes_of, slab_shape
from pipeline.support.dtypes import Array, Shape

_CACHED_RUN = 128  # bytes of a transposition's run in memory: whole cache lines, but few enough to stay cached


def crosswise(box: Box, itemsize: int, run_bytes: int, most_bytes: int) -> Iterator[Box]:
    """Pieces that have runs of `run_bytes` in C order, and in Fortran order the longest that `most_bytes` allows."""
    sizes = sizes_of(box)
    run = slab_shape(sizes, itemsize, run_bytes)
    return pieces(box, slab_shape(sizes[::-1], itemsize, most_bytes, run[::-1])[::-1])


def read_together(header: Header) -> Shape:
    """A box that cuts the first axes costs nearly as much as one that does not."""
    return slab_shape(header.shape[::-1], header.dtype.itemsize, WIDEST_GAP)[::-1]


class InFortranOrder(Decoded):
    def _pieces(self, box: Box) -> Iterator[Box]:
        return crosswise(box, self._itemsize, _CACHED_RUN, self.piece_bytes)


class FortranBoxes(InFortranOrder):
    """`extent` is the transpose of the array."""

    def __init__(
        self, path: DataPath, file: Path, extent: Extent, mode: Literal["r", "r+"] = "r", is_threaded: bool = True
    ) -> None:
        self._plain, self._dtype = PlainBoxes(path, file, extent, mode), extent.dtype
        header = Header(extent.dtype, extent.shape[::-1])
        opened = OpenArray(self._read, self._plain.close, read_together(header))
        super().__init__(opened, header, str(path), is_threaded)

    def _read(self, box: Box) -> Array:
        transposed = np.empty(sizes_of(box)[::-1], self._dtype)
        self._plain.read_into(box[::-1], transposed)
        return transposed.T

    def write(self, box: Box, array: Array) -> None:
        def put(piece: Box) -> None:
            transposed = np.empty(sizes_of(piece)[::-1], self._dtype)
            origin = f"the array for {self._origin}"
            convert_into(part_of(array, piece, box), transposed.T, origin, None, corner_of(piece))
            self._plain.write(piece[::-1], transposed)

        self._crew.do(put, self._pieces(box))

    def flush(self) -> None:
        self._plain.flush()
