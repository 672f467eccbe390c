"""What reads boxes, and the kinds of reader that no one format has to itself."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Protocol

from pipeline.diagnostics import Problem
from pipeline.formats.base import Header, OpenArray
from pipeline.formats.convert import convert_into
from pipeline.formats.crew import Crew
from pipeline.formats.cutting import Box, SameElements, corner_of, part_of, pieces, sizes_of, slab_shape
from pipeline.support.dtypes import Array, DType, Shape

PIECE_BYTES = 2 << 20


class FlatBox(Protocol):
    """A box as one row of bytes, in C order. A part of that costs the interpreter far less than a box of its own."""

    def read(self, offset: int, out: Array) -> None: ...

    def write(self, offset: int, data: Array) -> None: ...


class BoxReader(ABC):
    """Any number of threads may call it at once.

    `chunks` is what it must decode at once. With None, any box costs only its own bytes.
    """

    shape: Shape
    chunks: Shape | None = None

    def read_into(self, box: Box, out: Array) -> None:
        """Fill `out`, which may be strided, converting the values. Raises Problem."""
        check_box(box, self.shape, out)
        if out.size:
            self._fill(box, out)

    def flat(self, box: Box, dtype: DType) -> FlatBox | None:
        """None unless the box lies in a file as long runs of `dtype`."""
        return None

    @abstractmethod
    def _fill(self, box: Box, out: Array) -> None: ...

    @abstractmethod
    def close(self) -> None: ...


def check_box(box: Box, shape: Shape, array: Array) -> None:
    """In a file, a box that crosses an edge would quietly wrap to the next row."""
    is_inside = len(box) == len(shape) and all(
        0 <= part.start <= part.stop <= size and part.step in (None, 1) for part, size in zip(box, shape, strict=True)
    )
    if not is_inside or sizes_of(box) != array.shape:
        raise ValueError(f"{box} is not a box of shape {array.shape} within {shape}")


class Reshaped(BoxReader):
    """Another reader's array, or the slice of it at `index`, give or take axes of size 1."""

    def __init__(self, inner: BoxReader, shape: Shape, index: int | None = None, axis: int = 0) -> None:
        self.shape = shape
        self._inner = inner
        self._index, self._axis = index, axis
        taken = inner.shape if index is None else (*inner.shape[:axis], 1, *inner.shape[axis + 1 :])
        self._same = SameElements(shape, taken)
        self.chunks = self._same.outer_sizes(inner.chunks) if inner.chunks else None

    def _fill(self, box: Box, out: Array) -> None:
        box = self._same.inner_box(box)
        if self._index is not None:
            box = (*box[: self._axis], slice(self._index, self._index + 1), *box[self._axis + 1 :])
        self._inner.read_into(box, out.reshape(sizes_of(box)))  # axes of size 1 never need a copy

    def close(self) -> None:
        self._inner.close()


class Decoded(BoxReader):
    """An array that a library gives. A box is taken in pieces of whole chunks, on several threads."""

    piece_bytes = PIECE_BYTES

    def __init__(self, array: OpenArray, header: Header, origin: str, is_threaded: bool = True) -> None:
        self.shape, self.chunks = header.shape, array.chunks
        self._array = array
        self._itemsize = header.dtype.itemsize
        self._origin = origin
        self._crew = Crew(is_threaded)

    def _fill(self, box: Box, out: Array) -> None:
        def take(piece: Box) -> None:
            try:
                found = self._array.read(piece)
            except Problem as problem:
                problem.message += f", within [{', '.join(f'{part.start}:{part.stop}' for part in piece)}]"
                raise
            convert_into(found, part_of(out, piece, box), self._origin, None, corner_of(piece))

        self._crew.do(take, self._pieces(box))

    def _pieces(self, box: Box) -> Iterator[Box]:
        return pieces(box, slab_shape(sizes_of(box), self._itemsize, self.piece_bytes, self.chunks), self.chunks)

    def close(self) -> None:
        self._crew.close()
        self._array.close()


class Deferred(BoxReader):
    """A reader that is costly to open, and so is opened by the first read. `opener` may leave things to be closed."""

    def __init__(self, opener: Callable[[ExitStack], BoxReader], shape: Shape, chunks: Shape | None = None) -> None:
        self.shape, self.chunks = shape, chunks
        self._opener = opener
        self._opened: BoxReader | Problem | None = None
        self._closing = ExitStack()
        self._lock = threading.Lock()

    def _fill(self, box: Box, out: Array) -> None:
        with self._lock:
            if self._opened is None:
                try:
                    self._opened = self._opener(self._closing)
                    self._closing.callback(self._opened.close)
                except Problem as problem:
                    self._opened = problem  # or each waiting thread would take as long to fail
                    self._closing.close()
            opened = self._opened
        if isinstance(opened, Problem):
            raise opened
        opened.read_into(box, out)

    def close(self) -> None:
        self._opened = None
        self._closing.close()
