"""What a Dask worker does. It plans for its own device once, and streams each chunk that it is given.

Dask finds the public functions by name. Keep them here: a worker of another release then takes the task, and
its failure reaches the user with a remedy.
"""

from __future__ import annotations

import asyncio
import pickle
import signal
import threading
from collections import deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from typing import TypeVar, cast

from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.local import LocalCrew
from pipeline.batch.worker.marks import TaskProgress
from pipeline.batch.worker.parcel import ShippedBatch, under
from pipeline.batch.worker.stations import ChunkResult, Station, machines_of
from pipeline.diagnostics import PipelineError, Problem
from pipeline.ir.batch import Item
from pipeline.ir.target import Target

_RUNS_KEPT = 2  # a client that was killed never says that it has finished
_TOKENS_KEPT = 64


class _BatchStation(Station):
    def __init__(self, parcel: ShippedBatch, name: object, scratch: str) -> None:
        super().__init__(parcel, name, scratch)
        assignment = replace(parcel.assignment, spec=under(self.root, parcel.assignment.spec))
        self.crew = LocalCrew(assignment, self.machines, parcel.options)

    def run(self, items: Iterable[Item], keep_going: bool) -> ChunkResult:
        with self.at_work(), closing(StackWriters(None)) as writers:
            done = list(self.crew.run(items, writers, {}, keep_going))
        return self.report(done, self.crew.effort())

    def close(self) -> None:
        self.crew.close()
        super().close()


_Kind = TypeVar("_Kind", bound=Station)
_stations: dict[str, Station] = {}
_forgotten: deque[str] = deque(maxlen=_TOKENS_KEPT)
_lock = threading.Lock()


def run_chunk(token: str, parcel: bytes, items: bytes, keep_going: bool) -> ChunkResult | PipelineError | None:
    """None if this task was begun before, by a worker that has died.

    Items travel pickled, since Dask would take a name or a tuple among their values for one of its keys.
    """
    from distributed import get_client, get_worker

    with _lock:
        marks = TaskProgress(get_client(), str(get_worker().get_current_task()))
        if token in _forgotten or marks.begun.is_set():
            return None
        marks.begun.set()
        try:
            station = _station(token, _BatchStation, parcel)
            return station.run(takewhile(lambda _: token not in _forgotten, pickle.loads(items)), keep_going)
        except PipelineError as error:
            return error  # raised, it would be logged with a traceback
        finally:
            marks.ended.set()


def run_tiles(token: str, parcel: bytes, lot: bytes) -> ChunkResult | PipelineError | None:
    from pipeline.batch.worker.tiles import TileStation

    with _lock:
        if token in _forgotten:
            return None
        try:
            return _station(token, TileStation, parcel).run(pickle.loads(lot), lambda: token not in _forgotten)
        except PipelineError as error:
            return error


def targets(question: bytes) -> list[Target] | tuple[str, str, str]:
    """This worker's devices for one of a spec's, or else the parts of a Problem."""
    from distributed import get_worker

    choices, memory_limit, name, wanted = pickle.loads(question)
    try:
        return [machine.target(name, wanted) for machine in machines_of(get_worker().name, choices, memory_limit)]
    except Problem as problem:
        return problem.code, f"on the worker {get_worker().name}, {problem.message}", problem.help


def _station(token: str, kind: type[_Kind], parcel: bytes) -> _Kind:
    from distributed import get_worker

    if token not in _stations:
        while len(_stations) >= _RUNS_KEPT:
            _stations.pop(next(iter(_stations))).close()
        _stations[token] = kind(pickle.loads(parcel), get_worker().name, get_worker().local_directory)
    return cast(_Kind, _stations[token])


async def forget(token: str) -> None:
    """Stop the run, and free what it holds. This runs on the event loop, which must stay free for heartbeats."""
    _forgotten.append(token)
    await asyncio.to_thread(_close, token)


def _close(token: str) -> None:
    with _lock:
        if token in _stations:
            _stations.pop(token).close()


def die_quietly_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
