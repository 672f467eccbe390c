"""Three stages that overlap: load, compute, store. Items come out in order, with bounded look-ahead."""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

from pipeline.diagnostics import PipelineError

FILE_THREADS = max(2, min(8, (os.cpu_count() or 1) // 2))
# Quicker work than this is all Python, and would only fight the other threads for the interpreter.
_WORTH_A_THREAD = 1e-3
_RECENT = 8


class Done(NamedTuple):
    item: Any
    result: Any
    error: PipelineError | None


@dataclass
class StageTime:
    """`seconds` is the stage's work divided by the threads that shared it: the time it would take alone."""

    name: str
    seconds: float = 0.0


class _Ready(NamedTuple):
    """What a future would give, for work that was done on the spot."""

    outcome: Done

    def result(self) -> Done:
        return self.outcome

    def done(self) -> bool:
        return True


class _Stage:
    def __init__(self, work: Callable[[Any, Any], Any], clock: StageTime, threads: int) -> None:
        self._work = work
        self._clock = clock
        self._threads = threads
        self._pool = ThreadPoolExecutor(threads, f"pipeline-{clock.name}")
        self._recent: deque[float] = deque([1.0], _RECENT)
        self._lock = threading.Lock()

    def start(self, before: Done) -> Future[Done] | _Ready:
        with self._lock:
            is_slow = min(self._recent) > _WORTH_A_THREAD
        if is_slow and self._threads > 1 and not before.error:
            return self._pool.submit(self.run, before, self._threads)
        return _Ready(self.run(before))

    def run(self, before: Done, sharers: int = 1) -> Done:
        if before.error:
            return before
        started = time.perf_counter()
        try:
            return Done(before.item, self._work(before.item, before.result), None)
        except PipelineError as error:
            return Done(before.item, None, error)
        finally:
            seconds = time.perf_counter() - started
            with self._lock:
                self._recent.append(seconds)
                self._clock.seconds += seconds / sharers

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class Flow:
    """Each stage is given an item and what the stage before made of it. Only `compute` sees items in order."""

    def __init__(
        self, load: Callable[[Any, Any], Any], compute: Callable[[Any, Any], Any], store: Callable[[Any, Any], Any]
    ) -> None:
        self.times = (StageTime("reading"), StageTime("computing"), StageTime("writing"))
        self._works = (load, compute, store)

    def run(
        self,
        items: Iterable[Any],
        depth: Callable[[], int],
        keep_going: bool = False,
        borrows: Callable[[Any], bool] = lambda item: False,
    ) -> Generator[Done, None, None]:
        """`depth` says how many items each file stage may hold. An item that `borrows` the caller's memory is
        loaded before the next is asked for. Unless `keep_going`, no item is computed after one has failed."""
        threads = (FILE_THREADS, 1, FILE_THREADS)
        load, compute, store = (_Stage(*parts) for parts in zip(self._works, self.times, threads, strict=True))
        loading: deque[Future[Done] | _Ready] = deque()
        storing: deque[Future[Done] | _Ready] = deque()
        supply, exhausted, failed = iter(items), False, False
        try:
            while not failed and (loading or not exhausted):
                # What is ready goes on at once, so that a quick stage is never far ahead of a slow supply.
                while not exhausted and len(loading) < depth() and not (loading and isinstance(loading[0], _Ready)):
                    item = next(supply, _END)
                    if exhausted := item is _END:
                        break
                    first = Done(item, None, None)
                    loading.append(_Ready(load.run(first)) if borrows(item) else load.start(first))
                if loading:
                    computed = compute.run(loading.popleft().result())
                    failed = bool(computed.error) and not keep_going
                    storing.append(store.start(computed))
                    del computed
                while storing and (storing[0].done() or len(storing) > depth()):
                    done = storing.popleft().result()
                    failed = failed or (bool(done.error) and not keep_going)
                    yield done
            while storing:
                yield storing.popleft().result()
        finally:
            for stage in (load, compute, store):
                stage.close()


_END = object()
