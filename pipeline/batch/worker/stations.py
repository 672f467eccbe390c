"""What a worker sets up for one run, and keeps from task to task."""

from __future__ import annotations

import os
import socket
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pipeline.batch.worker.parcel import Shipment
from pipeline.diagnostics import PipelineError, RunError
from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.engine.machines import machines_for
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.notices import sent_to


class ChunkResult(NamedTuple):
    worker: str
    done: list[ItemOutcome]
    effort: DeviceWork  # all that this worker has done so far for the batch, or for the visit
    warnings: list[str]


def machines_of(worker: object, choices: Sequence[str], memory_limit: int | None) -> list[OpenCLMachine]:
    """Local workers are numbered, and take the devices in turn. Any other has its machine to itself."""
    machines = machines_for(choices, memory_limit)
    return [machines[worker % len(machines)]] if isinstance(worker, int) else machines


class Station:
    def __init__(self, parcel: Shipment, name: object, scratch: str) -> None:
        self.name = f"{name} on {socket.gethostname()}"
        for landmark in parcel.landmarks:
            if not os.path.exists(landmark):
                raise RunError(
                    f'the worker {self.name} cannot see "{landmark}"\n'
                    "  help: keep the inputs and outputs on a file system that every worker has at the same path"
                )
        self._folder = tempfile.TemporaryDirectory(prefix="pipeline-", dir=scratch)
        self.root = Path(self._folder.name)
        self.machines = machines_of(name, parcel.choices, parcel.memory_limit)
        self._heard: list[str] = []
        parcel.lay_out(self.root)

    @contextmanager
    def at_work(self) -> Iterator[None]:
        try:
            with sent_to(self._heard.append):
                yield
        except PipelineError as error:
            raise self._as_sender_sees(error) from None

    def report(self, done: Sequence[ItemOutcome], effort: DeviceWork) -> ChunkResult:
        effort.devices = Counter({f"{device} (worker {self.name})": count for device, count in effort.devices.items()})
        warnings, self._heard = [text.replace(str(self.root), "") for text in self._heard], []
        told = [each._replace(error=each.error and self._as_sender_sees(each.error)) for each in done]
        return ChunkResult(f"{self.name} {os.getpid()}", told, effort, warnings)

    def _as_sender_sees(self, error: PipelineError) -> PipelineError:
        root = str(self.root)
        diagnostics = [
            replace(found, file=found.file.replace(root, ""), message=found.message.replace(root, ""), notes=())
            for found in error.diagnostics
        ]
        return type(error)(diagnostics or str(error).replace(root, ""))

    def close(self) -> None:
        for machine in self.machines:
            machine.close()
        self._folder.cleanup()
