"""What a Dask worker does. It plans for its own device once, and streams each chunk that it is given.

Dask finds `run_chunk` and `forget` by name. Keep them here: a worker of another release then takes the task, and
its failure reaches the user with a remedy.
"""

from __future__ import annotations

import asyncio
import os
import pickle
import signal
import socket
import tempfile
import threading
from collections import Counter, deque
from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.local import LocalCrew, machines_for
from pipeline.batch.worker.marks import TaskProgress
from pipeline.batch.worker.parcel import ShippedBatch
from pipeline.diagnostics import PipelineError, RunError
from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.ir.batch import Item
from pipeline.support.notices import sent_to

_BATCHES_KEPT = 2  # a client that was killed never says that it has finished
_TOKENS_KEPT = 64


class ChunkResult(NamedTuple):
    worker: str
    done: list[ItemOutcome]
    effort: DeviceWork  # all that this worker has done for the batch so far
    warnings: list[str]


class _WorkerBatch:
    def __init__(self, parcel: ShippedBatch, name: object, scratch: str) -> None:
        self.name = f"{name} on {socket.gethostname()}"
        for landmark in parcel.landmarks:
            if not os.path.exists(landmark):
                raise RunError(
                    f'the worker {self.name} cannot see "{landmark}"\n'
                    "  help: keep the inputs and outputs on a file system that every worker has at the same path"
                )
        self.folder = tempfile.TemporaryDirectory(prefix="pipeline-", dir=scratch)
        machines = machines_for(parcel.choices)
        # Local workers are numbered, and take the devices in turn. Any other has its machine to itself.
        self.machines = [machines[name % len(machines)]] if isinstance(name, int) else machines
        self.crew = LocalCrew(parcel.unpack(Path(self.folder.name)), self.machines, parcel.options)

    def run(self, items: Iterable[Item], keep_going: bool) -> ChunkResult:
        heard: list[str] = []
        with sent_to(heard.append), closing(StackWriters(None)) as writers:
            done = [
                ItemOutcome(item, written, error and self._as_sender_sees(error))
                for item, written, error in self.crew.run(items, writers, {}, keep_going)
            ]
        effort = self.crew.effort()
        effort.devices = Counter({f"{device} (worker {self.name})": count for device, count in effort.devices.items()})
        warnings = [text.replace(self.folder.name, "") for text in heard]
        return ChunkResult(f"{self.name} {os.getpid()}", done, effort, warnings)

    def _as_sender_sees(self, error: PipelineError) -> PipelineError:
        root = self.folder.name
        diagnostics = [
            replace(found, file=found.file.replace(root, ""), message=found.message.replace(root, ""), notes=())
            for found in error.diagnostics
        ]
        return type(error)(diagnostics or str(error).replace(root, ""))

    def close(self) -> None:
        self.crew.close()
        for machine in self.machines:
            machine.close()
        self.folder.cleanup()


_stations: dict[str, _WorkerBatch] = {}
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
            if token not in _stations:
                while len(_stations) >= _BATCHES_KEPT:
                    _stations.pop(next(iter(_stations))).close()
                _stations[token] = _WorkerBatch(pickle.loads(parcel), get_worker().name, get_worker().local_directory)
            return _stations[token].run(takewhile(lambda _: token not in _forgotten, pickle.loads(items)), keep_going)
        except PipelineError as error:
            return error  # raised, it would be logged with a traceback
        finally:
            marks.ended.set()


async def forget(token: str) -> None:
    """Stop the batch, and free what it holds. This runs on the event loop, which must stay free for heartbeats."""
    _forgotten.append(token)
    await asyncio.to_thread(_close, token)


def _close(token: str) -> None:
    with _lock:
        if token in _stations:
            _stations.pop(token).close()


def die_quietly_on_interrupt() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
