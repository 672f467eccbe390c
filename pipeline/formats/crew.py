"""Threads for the pieces of one array, such as chunks to decode."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing
from itertools import chain, islice
from typing import TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")

MOST_THREADS = 16


class Crew:
    """Any number of threads may share one. Its own start only when there is work for them."""

    def __init__(self, is_threaded: bool = True) -> None:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self._size = min(cores, MOST_THREADS) if is_threaded else 1
        self._pool = ThreadPoolExecutor(self._size, "pipeline-pieces")

    def do(self, work: Callable[[Piece], object], pieces: Iterable[Piece]) -> None:
        deque(self._results(work, pieces), maxlen=0)

    def results(
        self, work: Callable[[Piece], Result], pieces: Iterable[Piece]
    ) -> closing[Generator[Result, None, None]]:
        """In order, with only a few made ahead. However the block ends, no thread is still at work."""
        return closing(self._results(work, pieces))

    def _results(self, work: Callable[[Piece], Result], pieces: Iterable[Piece]) -> Generator[Result, None, None]:
        rest = iter(pieces)
        first = list(islice(rest, 2))
        if len(first) < 2 or self._size == 1:
            yield from map(work, chain(first, rest))
            return
        started: deque[Future[Result]] = deque()
        try:
            for piece in chain(first, rest):
                started.append(self._pool.submit(work, piece))
                if len(started) > self._size:
                    yield started[0].result()
                    started.popleft()
            while started:
                yield started[0].result()
                started.popleft()
        finally:
            wait([future for future in started if not future.cancel()])

    def close(self) -> None:
        self._pool.shutdown()
