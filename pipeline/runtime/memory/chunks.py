"""Share a large transfer among threads."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache
from itertools import accumulate
from typing import TypeAlias

from pipeline.runtime.memory.regions import Region

CHUNK_BYTES = 4 << 20
COPY_THREADS = min(8, os.cpu_count() or 1)

# Parts of a region, each with its place among the bytes on the host's side.
Chunks: TypeAlias = Iterator[tuple[slice, Region]]


@cache
def _copiers() -> ThreadPoolExecutor:
    """Enough for two tiles on their way to the device, and one on its way back."""
    return ThreadPoolExecutor(3 * COPY_THREADS, "pipeline-copy")


def in_chunks(region: Region, work: Callable[[Chunks], None], threads: int = COPY_THREADS) -> None:
    """Call `work` on several threads, which draw their chunks from one supply."""
    parts = list(region.chunks(CHUNK_BYTES))
    stops = accumulate(part.nbytes for part in parts)
    chunks = iter([(slice(stop - part.nbytes, stop), part) for stop, part in zip(stops, parts, strict=True)])
    helpers = [_copiers().submit(work, chunks) for _ in range(min(threads, len(parts)) - 1)]
    try:
        work(chunks)
    finally:
        # They write into memory that the caller is about to unmap.
        wait([helper for helper in helpers if not helper.cancel()])
    for helper in helpers:
        if not helper.cancelled():
            helper.result()
