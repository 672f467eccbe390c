"""Items on this machine's devices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import Any

from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.items.runner import ItemRunner
from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.engine.job import Job
from pipeline.engine.machines import device_label
from pipeline.engine.sharing import shared_among
from pipeline.engine.stages import Engine
from pipeline.ir.batch import Item
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine


class LocalCrew:
    def __init__(
        self, assignment: Assignment, machines: Sequence[OpenCLMachine], options: Options, job_type: type[Job] = Job
    ) -> None:
        self._runners = [
            ItemRunner(assignment, Engine(machine, options, assignment.batch.carried, job_type)) for machine in machines
        ]
        self._items_done = [0] * len(machines)

    def run(
        self, items: Iterable[Item], writers: StackWriters | None, states: dict[StateKey, Any], keep_going: bool
    ) -> Generator[ItemOutcome, None, None]:
        def on_device(number: int, share: Iterable[Item]) -> Generator[ItemOutcome, None, None]:
            with closing(self._runners[number].run(share, writers, states, keep_going)) as results:
                for done in results:
                    self._items_done[number] += not done.error
                    yield done

        return shared_among(len(self._runners), on_device, items, keep_going)

    def effort(self) -> DeviceWork:
        total = DeviceWork()
        for runner, count in zip(self._runners, self._items_done, strict=True):
            engine = runner.engine
            name = DEFAULT_DEVICE in engine.machine.devices and device_label(engine.machine, len(self._runners))
            stages = {stage.name: stage.seconds for stage in runner.flow.times}
            stages["computing"] -= engine.build_seconds
            counts = engine.counts
            own = DeviceWork(
                Counter({name: count} if name else {}),
                stages,
                counts.launches,
                counts.to_device,
                counts.to_host,
                engine.device_bytes,
                engine.plans_made,
                engine.build_seconds,
                list(runner.flow.spans),
            )
            if runner.tiled:
                own.add_later(runner.tiled.effort)
            total.add(own)
        return total

    def close(self) -> None:
        for runner in self._runners:
            runner.close()
