"""Boxes of an array that lies in a file as plain bytes."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import FileIO
from pathlib import Path
from typing import Literal

import numpy as np

from pipeline.formats.base import DataPath, Extent, check_length, unreadable
from pipeline.formats.boxes import mapped
from pipeline.formats.boxes.readers import PIECE_BYTES, BoxReader, FlatBox
from pipeline.formats.boxes.runs import WIDEST_GAP, Runs, Span
from pipeline.formats.convert import convert_into
from pipeline.formats.cutting import Box, corner_of, part_of, sizes_of, whole_box
from pipeline.formats.extents import SharedFile
from pipeline.support.dtypes import Array, DType, as_bytes
from pipeline.support.files import LONGEST_WRITE, flush_to_disk, write_errors

_HAS_POSITIONED_CALLS = hasattr(os, "preadv")
_SHORT_RUN = 16 << 10
_LONG_RUN = 64 << 10


class PlainBoxes(BoxReader):
    """The `extent` of `file`, in C order. Messages name `path`."""

    def __init__(self, path: DataPath, file: Path, extent: Extent, mode: Literal["r", "r+"] = "r") -> None:
        self.shape = extent.shape
        self._path, self._name, self._extent = path, file, extent
        self._file = SharedFile(file, mode)
        self._can_map = mode == "r+" and mapped.is_in_memory(file)
        self._turn = threading.Lock()

    def _fill(self, box: Box, out: Array) -> None:
        whole, dtype = Runs(self._extent, box, WIDEST_GAP), self._extent.dtype
        is_direct = out.dtype == dtype and out.flags.c_contiguous and whole.padded == whole.sizes
        with self._handle() as file:
            for block in whole.blocks(LONGEST_WRITE if is_direct else PIECE_BYTES):
                runs, target = Runs(self._extent, block, WIDEST_GAP), part_of(out, block, box)
                if target.dtype == dtype and target.flags.c_contiguous and runs.count * runs.length == target.nbytes:
                    self._read_runs(file, runs, target, runs.length)
                    continue
                scratch = np.empty(runs.padded, dtype)
                self._read_runs(file, runs, scratch, runs.pitch)
                convert_into(part_of(scratch, whole_box(runs.sizes)), target, str(self._path), None, corner_of(block))

    def _read_runs(self, file: FileIO, runs: Runs, out: Array, pitch: int) -> None:
        content = as_bytes(out).data
        for number, offset in enumerate(runs.offsets()):
            self._read_run(file, content[number * pitch : number * pitch + runs.length], offset)

    def _read_run(self, file: FileIO, rest: memoryview, offset: int) -> None:
        try:
            while rest:
                count = _read_at(file, rest, offset)
                if not count:
                    check_length(self._path, self._extent.end, min(offset, os.fstat(file.fileno()).st_size))
                rest, offset = rest[count:], offset + count
        except OSError as error:
            raise unreadable(self._path, error.strerror or str(error), "check the file and its disk") from error

    def write(self, box: Box, array: Array) -> None:
        """Only the box's own bytes are written, as its neighbours may be another process's."""
        runs = Runs(self._extent, box)
        has_few_runs = runs.length >= _SHORT_RUN or runs.count == 1  # each needs a plain write of its own
        with write_errors(self._path.file), self._handle() as file, self._plain_turn(has_few_runs) as has_turn:
            if has_turn or not self._write_mapped(file, box, array):
                self._write_runs(file, box, array, runs)

    @contextmanager
    def _plain_turn(self, is_wanted: bool = True) -> Iterator[bool]:
        """A plain write is the quickest, but a file takes only one at a time. This never waits."""
        has_turn = is_wanted and self._turn.acquire(blocking=False)
        try:
            yield has_turn
        finally:
            if has_turn:
                self._turn.release()

    def _write_mapped(self, file: FileIO, box: Box, array: Array) -> bool:
        if not self._can_map or Runs(self._extent, box, WIDEST_GAP).length < _LONG_RUN:
            return False
        return mapped.write(file, self._extent, box, array, self._as_stored)

    def _write_runs(self, file: FileIO, box: Box, array: Array, whole: Runs) -> None:
        is_direct = self._is_stored(array) and array.flags.c_contiguous
        for block in whole.blocks(LONGEST_WRITE if is_direct else PIECE_BYTES):
            runs = Runs(self._extent, block)
            content = as_bytes(np.ascontiguousarray(self._as_stored(part_of(array, block, box), block))).data
            for number, offset in enumerate(runs.offsets()):
                _write_run(file, content[number * runs.length : (number + 1) * runs.length], offset)

    def flat(self, box: Box, dtype: DType) -> FlatBox | None:
        if dtype != self._extent.dtype or dtype.names or 0 in sizes_of(box):
            return None
        runs = Runs(self._extent, box)
        return _LongRuns(self, runs) if runs.length >= _LONG_RUN else None

    def read_spans(self, spans: Sequence[Span]) -> None:
        with self._handle() as file:
            for offset, out in spans:
                self._read_run(file, out.data, offset)

    def write_spans(self, spans: Sequence[Span]) -> None:
        with write_errors(self._path.file), self._handle() as file, self._plain_turn() as has_turn:
            if has_turn or not (self._can_map and mapped.write_spans(file, spans)):
                for offset, data in spans:
                    _write_run(file, data.data, offset)

    def _is_stored(self, array: Array) -> bool:
        return array.dtype == self._extent.dtype and array.dtype.names is None

    def _as_stored(self, array: Array, box: Box) -> Array:
        """Records are copied onto zeros, so that their padding is the same every time."""
        if self._is_stored(array):
            return array
        stored = np.zeros(array.shape, self._extent.dtype)
        convert_into(array, stored, f"the array for {self._path}", None, corner_of(box))
        return stored

    @contextmanager
    def _handle(self) -> Iterator[FileIO]:
        file = self._file.borrow()
        try:
            yield file
        finally:
            self._file.give_back(file)

    def flush(self) -> None:
        flush_to_disk(self._name)

    def close(self) -> None:
        self._file.close()


class _LongRuns:
    def __init__(self, file: PlainBoxes, runs: Runs) -> None:
        self._file, self._length, self._starts = file, runs.length, list(runs.offsets())

    def read(self, offset: int, out: Array) -> None:
        self._file.read_spans(self._spans(offset, out))

    def write(self, offset: int, data: Array) -> None:
        self._file.write_spans(self._spans(offset, data))

    def _spans(self, offset: int, rest: Array) -> list[Span]:
        spans = []
        number, skipped = divmod(offset, self._length)
        while rest.size:
            spans.append((self._starts[number] + skipped, rest[: self._length - skipped]))
            number, skipped, rest = number + 1, 0, rest[self._length - skipped :]
        return spans


def _write_run(file: FileIO, rest: memoryview, offset: int) -> None:
    while rest:
        count = _write_at(file, rest, offset)
        rest, offset = rest[count:], offset + count


def _read_at(file: FileIO, out: memoryview, offset: int) -> int:
    if _HAS_POSITIONED_CALLS:
        return os.preadv(file.fileno(), [out], offset)
    file.seek(offset)
    return file.readinto(out) or 0


def _write_at(file: FileIO, content: memoryview, offset: int) -> int:
    if _HAS_POSITIONED_CALLS:
        return os.pwrite(file.fileno(), content, offset)
    file.seek(offset)
    return file.write(content)
