"""Letting a library lay a file out in memory, so that it never meets a full disk.

After a failed write HDF5 cannot close its file, and may crash at exit. tifffile hides a failure of its last write.
"""

from __future__ import annotations

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

import numpy as np

from pipeline.formats.extents import write_extent
from pipeline.support.files import write_errors


@contextmanager
def drafting(file: Path) -> Iterator[IO[bytes]]:
    """Yield `file`, open for update. What is written is held back until the block has succeeded."""
    with io.FileIO(file, "r+") as real, _Draft(real) as draft:
        yield cast(IO[bytes], draft)
        draft.commit()


def write_out(draft: IO[bytes], path: Path) -> None:
    """Free the memory of a large draft, between two of the library's writes. A failure is one to write `path`."""
    assert isinstance(draft, _Draft)
    with write_errors(path):
        draft.commit()


class _Draft(io.RawIOBase):
    """Only the parts written take memory, however far apart they are."""

    def __init__(self, real: io.FileIO) -> None:
        self._real = real
        self._length = real.seek(0, os.SEEK_END)
        self._position = 0
        self._writes: list[tuple[int, bytes]] = []

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._length}[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        self._length = self._position if size is None else size
        return self._length

    def write(self, buffer: Any) -> int:
        content = bytes(buffer)
        self._writes.append((self._position, content))
        self._position += len(content)
        self._length = max(self._length, self._position)
        return len(content)

    def readinto(self, buffer: Any) -> int:
        out, start = memoryview(buffer).cast("B"), self._position
        count = max(0, min(len(out), self._length - start))
        self._real.seek(start)
        out[:count] = self._real.read(count).ljust(count, b"\0")
        for offset, content in self._writes:
            low, high = max(start, offset), min(start + count, offset + len(content))
            if low < high:
                out[low - start : high - start] = content[low - offset : high - offset]
        self._position += count
        return count

    def commit(self) -> None:
        for offset, content in self._writes:
            write_extent(self._real, offset, np.frombuffer(content, np.uint8))
        if os.path.isfile(self._real.name):  # a device has no length to set
            self._real.truncate(self._length)
        self._writes.clear()
