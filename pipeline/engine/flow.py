"""Three stages that overlap: load, compute, store. Items come out in order, with bounded look-ahead.

Quick items are loaded and stored in bundles, which share the waits for the device and for the disk.
"""

from __future__ import annotations

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

from pipeline.diagnostics import PipelineError
from pipeline.ir.batch import StageSpan

HOST_THREADS = max(2, min(8, (os.cpu_count() or 1) // 2))
# Quicker work than this is all Python, and would only fight the other threads for the interpreter.
_WORTH_A_THREAD = 1e-3
# The longest that a bundle should take in a stage: other devices cannot help with it, and a kill loses it.
_BUNDLE_SECONDS = 0.04
_RECENT = 8


class ItemOutcome(NamedTuple):
    item: Any
    result: Any
    error: PipelineError | None


Bundle: TypeAlias = list[ItemOutcome]
Work: TypeAlias = Callable[[Bundle], Bundle]
ItemWork: TypeAlias = Callable[[Any, Any], Any]


def attempt(work: ItemWork, before: ItemOutcome) -> ItemOutcome:
    """Give `work` an item and what has been made of it so far, unless it has failed."""
    if before.error:
        return before
    try:
        return ItemOutcome(before.item, work(before.item, before.result), None)
    except PipelineError as error:
        return ItemOutcome(before.item, None, error)


def one_by_one(work: ItemWork) -> Work:
    return lambda bundle: [attempt(work, before) for before in bundle]


class StageTime:
    """`seconds` is the stage's work divided by the threads that shared it: the time it would take alone."""

    def __init__(self, name: str, spans: list[StageSpan] | None = None) -> None:
        self.name = name
        self._spans = spans
        self.seconds = 0.0
        self.pace = _BUNDLE_SECONDS  # a moving mean of the seconds that an item takes
        self.is_slow = True
        self._recent: deque[float] = deque(maxlen=_RECENT)
        self._lock = threading.Lock()

    def add(self, seconds: float, items: Sequence[Any], sharers: int = 1) -> None:
        with self._lock:
            if self._spans is not None:
                thread = f"{os.getpid()} {threading.current_thread().name}"
                self._spans.append(StageSpan(self.name, thread, time.time() - seconds, seconds, items[0], len(items)))
            self.seconds += seconds / sharers
            self.pace += (seconds / len(items) - self.pace) / 4
            self._recent.append(seconds / len(items))
            self.is_slow = min(self._recent) > _WORTH_A_THREAD


class _Ready(NamedTuple):
    """What a future would give, for work that was done on the spot."""

    outcome: Bundle

    def result(self) -> Bundle:
        return self.outcome

    def done(self) -> bool:
        return True


class _HostStage:
    def __init__(self, work: Work, clock: StageTime) -> None:
        self.pending: deque[Future[Bundle] | _Ready] = deque()
        self._work = work
        self._clock = clock
        self._pool = ThreadPoolExecutor(HOST_THREADS, f"pipeline-{clock.name}")

    def start(self, bundle: Bundle, on_the_spot: bool = False) -> None:
        if self._clock.is_slow and not on_the_spot:
            self.pending.append(self._pool.submit(self._run, bundle, HOST_THREADS))
        else:
            self.pending.append(_Ready(self._run(bundle, 1)))

    def _run(self, bundle: Bundle, sharers: int) -> Bundle:
        items = [before.item for before in bundle if not before.error]
        if not items:
            return bundle
        started = time.perf_counter()
        try:
            return self._work(bundle)
        except PipelineError as error:
            return [ItemOutcome(before.item, None, before.error or error) for before in bundle]
        finally:
            self._clock.add(time.perf_counter() - started, items, sharers)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
        self.pending.clear()


@dataclass
class FlowLimits:
    """How much may be on its way. It can change at any time, as larger items turn up."""

    depth: int = 1  # bundles being loaded, and as many being stored
    width: int = 1  # items in a bundle
    storing: int | None = None  # bundles being stored, if not `depth`


class Flow:
    """Each stage is given what the stage before made of its items. Only `compute` sees them singly and in order."""

    def __init__(self, load: Work, compute: ItemWork, store: Work, traced: bool = False) -> None:
        self.spans: list[StageSpan] = []
        stages = ("reading", "computing", "writing")
        self.times = tuple(StageTime(stage, self.spans if traced else None) for stage in stages)
        self.load, self.compute, self.store = load, compute, store

    def run(
        self,
        items: Iterable[Any],
        limits: FlowLimits,
        keep_going: bool = False,
        borrows: Callable[[Any], bool] = lambda item: False,
    ) -> Generator[ItemOutcome, None, None]:
        """An item that `borrows` the caller's memory is loaded before the next is asked for; that needs a width of 1.

        Unless `keep_going`, no item is computed after one has failed, and only the first failure comes out.
        """
        with closing(_FlowRun(self, limits, keep_going)) as passage:
            yield from passage.run(iter(items), borrows)


class _FlowRun:
    """One run of a flow."""

    def __init__(self, flow: Flow, limits: FlowLimits, keep_going: bool) -> None:
        self._flow = flow
        self._load, self._store = _HostStage(flow.load, flow.times[0]), _HostStage(flow.store, flow.times[2])
        self._limits = limits
        self._keep_going = keep_going
        self._stopped = self._failure_told = False

    def run(self, supply: Iterator[Any], borrows: Callable[[Any], bool]) -> Iterator[ItemOutcome]:
        loading, storing = self._load.pending, self._store.pending
        loaded: deque[ItemOutcome] = deque()
        while not self._stopped:
            if not loaded:
                self._look_ahead(supply, borrows)
                if not loading:
                    break
                loaded.extend(loading.popleft().result())
            self._store.start(self._computed(loaded))
            while storing and (storing[0].done() or len(storing) > (self._limits.storing or self._limits.depth)):
                yield from self._told(storing.popleft().result())
        while storing:
            yield from self._told(storing.popleft().result())

    def _width(self) -> int:
        pace = max(*(clock.pace for clock in self._flow.times), 1e-9)
        return max(1, min(self._limits.width, int(_BUNDLE_SECONDS / pace)))

    def _look_ahead(self, supply: Iterator[Any], borrows: Callable[[Any], bool]) -> None:
        loading = self._load.pending
        # What is ready goes on at once, so that a quick stage is never far ahead of a slow supply.
        while len(loading) < self._limits.depth and not (loading and isinstance(loading[0], _Ready)):
            bundle = [ItemOutcome(item, None, None) for item in islice(supply, self._width())]
            if not bundle:
                return
            self._load.start(bundle, on_the_spot=borrows(bundle[0].item))

    def _computed(self, loaded: deque[ItemOutcome]) -> Bundle:
        """The next bundle to store. It is cut short where the items turn out to be large or slow."""
        bundle: Bundle = []
        started, seconds = time.perf_counter(), 0.0
        while loaded and not self._stopped and len(bundle) < self._limits.width and seconds < _BUNDLE_SECONDS:
            bundle.append(attempt(self._flow.compute, loaded.popleft()))
            self._stopped = bool(bundle[-1].error) and not self._keep_going
            seconds = time.perf_counter() - started
        self._flow.times[1].add(seconds, [done.item for done in bundle])
        return bundle

    def _told(self, bundle: Bundle) -> Iterator[ItemOutcome]:
        for done in bundle:
            if done.error and not self._keep_going:
                if self._failure_told:
                    continue
                self._stopped = self._failure_told = True
            yield done

    def close(self) -> None:
        self._load.close()
        self._store.close()
