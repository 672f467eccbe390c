"""Boxes of a folder of slices. Only the files in a box are opened, and each is read by region if it can be."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing

from pipeline.formats.base import DataPath, Header
from pipeline.formats.boxes.readers import BoxReader, Deferred
from pipeline.formats.crew import Crew
from pipeline.formats.cutting import Box
from pipeline.formats.slice_folder import check_alike, slice_files
from pipeline.support.dtypes import Array


class Slices(BoxReader):
    """`open_file` is told whether the file may have threads of its own."""

    def __init__(self, path: DataPath, open_file: Callable[[DataPath, bool], tuple[BoxReader, Header]]) -> None:
        self._files, self._open_file = slice_files(path), open_file
        first, self._first = open_file(self._files[0], False)
        first.close()
        self.shape = (len(self._files), *first.shape)
        # What is unpacked or held at the first read is so again for each box.
        chunks = first.shape if isinstance(first, Deferred) else first.chunks
        self.chunks = None if chunks is None else (1, *chunks)
        self._crew = Crew()

    def _fill(self, box: Box, out: Array) -> None:
        def take(number: int) -> None:
            file = self._files[box[0].start + number]
            reader, found = self._open_file(file, len(out) == 1)
            with closing(reader):
                check_alike(file, found, self._files[0], self._first)
                reader.read_into(box[1:], out[number, ...])

        self._crew.do(take, range(len(out)))

    def close(self) -> None:
        self._crew.close()
