"""Moving plain bytes between files and arrays."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from io import FileIO
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import IO, Literal

import numpy as np

from pipeline.formats.base import DataPath, Extent, check_length
from pipeline.formats.convert import convert_into, index_text
from pipeline.support.dtypes import Array, as_bytes
from pipeline.support.files import LONGEST_WRITE

_BLOCK_BYTES = 1 << 22
# macOS refuses a single transfer of 2 GiB or more.
_LONGEST_TRANSFER = 1 << 30


class SharedFile:
    """A file that threads use at once. Each borrows a handle, and so a position, of its own."""

    def __init__(self, file: Path, mode: Literal["r", "r+"]) -> None:
        self._handles = [FileIO(file.absolute(), mode)]
        self._idle: SimpleQueue[FileIO] = SimpleQueue()
        self._idle.put(self._handles[0])

    def borrow(self) -> FileIO:
        try:
            return self._idle.get_nowait()
        except Empty:
            return self._another() or self._idle.get()

    def give_back(self, handle: FileIO) -> None:
        self._idle.put(handle)

    def _another(self) -> FileIO | None:
        """None if no more files can be opened, or if the name has passed to another file."""
        first = self._handles[0]
        with suppress(OSError):
            handle = FileIO(first.name, first.mode)
            if os.path.sameopenfile(handle.fileno(), first.fileno()):
                self._handles.append(handle)
                return handle
            handle.close()
        return None

    def close(self) -> None:
        for handle in self._handles:
            handle.close()


def read_extent(path: DataPath, extent: Extent) -> Array:
    out = np.empty(extent.shape, extent.dtype)
    with path.file.open("rb", buffering=0) as file:
        _read_bytes(path, file, extent.offset, out)
    return out


def map_extent(path: DataPath, extent: Extent) -> Array:
    """The array, read from the file only as it is used."""
    if extent.end == extent.offset:
        return np.empty(extent.shape, extent.dtype)
    return np.memmap(path.file, extent.dtype, "r", extent.offset, extent.shape)


def read_extent_into(path: DataPath, file: FileIO, extent: Extent, out: Array, origin: str) -> None:
    """Fill `out`, which has the extent's size: directly if the bytes are right, else block by block."""
    if extent.dtype == out.dtype and out.flags.c_contiguous:
        _read_bytes(path, file, extent.offset, out)
        return
    rows = out.reshape(-1) if out.flags.c_contiguous else out
    row_size = math.prod(rows.shape[1:])
    # An error in a field names its index among the records converted, so records go in one block.
    step = len(rows) if out.dtype.names else _BLOCK_BYTES // max(1, row_size * extent.dtype.itemsize)
    step = max(1, step)
    block = np.empty((min(step, len(rows)), *rows.shape[1:]), extent.dtype)
    done = 0

    def place(flat: int) -> str:
        return index_text(done + flat, extent.shape)

    for start in range(0, len(rows), step):
        target = rows[start : start + step]
        source = block[: len(target)]
        _read_bytes(path, file, extent.offset + done * extent.dtype.itemsize, source)
        convert_into(source, target, origin, place)
        done += source.size


def write_extent(file: FileIO, offset: int, array: Array) -> None:
    remaining = as_bytes(np.ascontiguousarray(array)).data
    file.seek(offset)
    while remaining:
        remaining = remaining[file.write(remaining[:_LONGEST_TRANSFER]) :]


def write_elements(file: IO[bytes], array: Array) -> None:
    """Append the elements in C order. Unlike `tofile`, this says why a write failed."""
    content = as_bytes(np.ascontiguousarray(array)).data
    for start in range(0, len(content), LONGEST_WRITE):
        file.write(content[start : start + LONGEST_WRITE])


def _read_bytes(path: DataPath, file: FileIO, offset: int, out: Array) -> None:
    remaining = as_bytes(out).data
    file.seek(offset)
    while remaining:
        count = file.readinto(remaining[:_LONGEST_TRANSFER]) or 0
        if count == 0:
            check_length(path, offset + len(remaining), offset)
        remaining, offset = remaining[count:], offset + count
