"""Whether a file still holds what was read from it, told without reading it again."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_SECOND = 1_000_000_000
_FINE_TICK = _SECOND // 50
_COARSE_TICK = 2 * _SECOND  # FAT's


def will_show_changes(files: Iterable[Path]) -> bool:
    """A file keeps its times if it is written twice in one tick of the clock, or through an open memory map."""
    try:
        statuses = [os.stat(file) for file in files]
    except OSError:
        return False
    if not statuses:
        return True
    return not any(map(_is_just_written, statuses)) and _mapped_inodes().isdisjoint(one.st_ino for one in statuses)


def _is_just_written(status: os.stat_result) -> bool:
    tick = _FINE_TICK if status.st_mtime_ns % _SECOND else _COARSE_TICK
    return abs(time.time_ns() - status.st_mtime_ns) < tick


def _mapped_inodes() -> set[int]:
    """The files that this process can write through a map, as a `numpy.memmap` does. Only Linux lists them."""
    with suppress(OSError), open("/proc/self/maps", "rb") as maps:
        return {int(line.split()[4]) for line in maps if b"w-s " in line[:40]}
    return set()
