"""Writing to a file in memory, such as one in /dev/shm, from several threads at once.

Linux lets one `write` at a time into a file, but any number of threads into its mapped pages. To touch a page for which
there is no room is a SIGBUS, so each is asked for first, which fails with an error. Files on disks are never mapped:
there a page can lose its room again, and over a network it is sent whole, with a neighbour's stale bytes.
"""

from __future__ import annotations

import ctypes
import mmap
import os
import sys
from collections.abc import Callable, Sequence
from functools import cache
from io import FileIO
from pathlib import Path

import numpy as np

from pipeline.formats.base import Extent
from pipeline.formats.boxes.runs import WIDEST_GAP, Runs, Span
from pipeline.formats.cutting import Box, part_of
from pipeline.support.dtypes import Array

WINDOW_BYTES = 2 << 20  # mapped pages count as the process's memory
_DONT_NEED, _POPULATE_WRITE = 4, 23  # as Linux numbers them; the second came with 5.14


def is_in_memory(file: Path) -> bool:
    if sys.platform != "linux":
        return False
    try:
        device = file.stat().st_dev
        mounts = Path("/proc/self/mountinfo").read_bytes().splitlines()
    except OSError:
        return False
    number = f"{os.major(device)}:{os.minor(device)}".encode()
    return any(line.split()[2] == number and b" - tmpfs " in line for line in mounts)


def write(file: FileIO, extent: Extent, box: Box, array: Array, as_stored: Callable[[Array, Box], Array]) -> bool:
    """False if the pages cannot be had. A plain write then does the work, or says what is wrong."""
    whole = Runs(extent, box, WIDEST_GAP)
    first = whole.start
    if (pages := _pages(file, first, whole.stop)) is None:
        return False
    address = pages.ctypes.data - first
    # NumPy would copy a record's fields, and leave its padding.
    dtype = np.dtype((np.void, extent.dtype.itemsize)) if extent.dtype.names else extent.dtype
    for block in whole.blocks(WINDOW_BYTES):
        runs = Runs(extent, block, WIDEST_GAP)
        if not all(_advise(address + offset, runs.length, _POPULATE_WRITE) for offset in runs.offsets()):
            return False
        target: Array = np.ndarray(runs.sizes, dtype, pages, runs.start - first, runs.strides)
        np.copyto(target, as_stored(part_of(array, block, box), block).view(dtype))
        _advise(address + runs.start, runs.stop - runs.start, _DONT_NEED)
    return True


def write_spans(file: FileIO, spans: Sequence[Span]) -> bool:
    """As `write`, for a few megabytes in the file's order."""
    first, stop = spans[0][0], spans[-1][0] + spans[-1][1].size
    if (pages := _pages(file, first, stop)) is None:
        return False
    address = pages.ctypes.data - first
    for offset, data in spans:
        if not _advise(address + offset, data.size, _POPULATE_WRITE):
            return False
        pages[offset - first :][: data.size] = data
    _advise(address + first, stop - first, _DONT_NEED)  # or unmapping would do it, and hold up every other map
    return True


def _pages(file: FileIO, start: int, stop: int) -> Array | None:
    """They are unmapped when the last array on them goes."""
    spare = start % mmap.ALLOCATIONGRANULARITY
    try:
        return np.frombuffer(mmap.mmap(file.fileno(), stop - start + spare, offset=start - spare), np.uint8)[spare:]
    except (OSError, ValueError):
        return None


def let_go(array: Array) -> None:
    """Stop counting the pages of part of a shared map as the process's memory. Their contents stay."""
    if sys.platform == "linux":
        low, high = np.lib.array_utils.byte_bounds(array)
        _advise(low, high - low, _DONT_NEED)


def _advise(address: int, length: int, advice: int) -> bool:
    spare = address % mmap.PAGESIZE
    return _madvise()(address - spare, length + spare, advice) == 0


@cache
def _madvise() -> Callable[[int, int, int], int]:
    """Python's own holds the interpreter's lock."""
    prototype = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
    return prototype(("madvise", ctypes.CDLL(None)))
