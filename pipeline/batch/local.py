"""Items on this machine's devices. Each device takes the next item as it becomes free."""

from __future__ import annotations

import queue
import threading
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing
from typing import Any

from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.items.runner import ItemRunner
from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.engine.job import Job
from pipeline.engine.stages import Engine
from pipeline.ir.batch import Item
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.planner import Options
from pipeline.runtime.device.selection import every_working, parse_choices
from pipeline.runtime.machine import OpenCLMachine

EVERY_DEVICE = "all"


def machines_for(choices: Sequence[str], memory_limit: int | None = None) -> list[OpenCLMachine]:
    """A machine for each default device among the `--device` values. The spec's other devices are shared."""
    defaults = [choice for choice in choices if DEFAULT_DEVICE in parse_choices([choice])]
    others = [choice for choice in choices if choice not in defaults]
    if any(parse_choices([choice])[DEFAULT_DEVICE].lower() == EVERY_DEVICE for choice in defaults):
        defaults = [device.address for device in every_working()]
    chosen = [[*others, choice] for choice in defaults] or [others]
    return [OpenCLMachine(each, memory_limit=memory_limit) for each in chosen]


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

        return on_device(0, items) if len(self._runners) == 1 else self._on_all(on_device, iter(items), keep_going)

    def _on_all(
        self, on_device: Callable[[int, Iterable[Item]], Iterable[ItemOutcome]], items: Iterator[Item], keep_going: bool
    ) -> Generator[ItemOutcome, None, None]:
        results: queue.SimpleQueue[ItemOutcome | BaseException | None] = queue.SimpleQueue()
        stopped, lock = threading.Event(), threading.Lock()

        def take() -> Item | None:
            with lock:
                return None if stopped.is_set() else next(items, None)

        def work(number: int) -> None:
            try:
                for done in on_device(number, iter(take, None)):
                    if done.error and not keep_going:
                        stopped.set()
                    results.put(done)
            except BaseException as error:
                results.put(error)
            results.put(None)

        threads = [threading.Thread(target=work, args=(number,)) for number in range(len(self._runners))]
        for thread in threads:
            thread.start()
        try:
            for _ in threads:
                for result in iter(results.get, None):
                    if isinstance(result, BaseException):
                        raise result
                    yield result
        finally:
            stopped.set()
            for thread in threads:
                thread.join()

    def effort(self) -> DeviceWork:
        total = DeviceWork()
        for runner, count in zip(self._runners, self._items_done, strict=True):
            engine, device = runner.engine, runner.engine.machine.devices.get(DEFAULT_DEVICE)
            name = device and (device.name if len(self._runners) == 1 else f"{device.address} {device.name}")
            stages = {stage.name: stage.seconds for stage in runner.flow.times}
            stages["computing"] -= engine.build_seconds
            counts = engine.counts
            total.add(
                DeviceWork(
                    Counter({name: count} if name else {}),
                    stages,
                    counts.launches,
                    counts.to_device,
                    counts.to_host,
                    engine.device_bytes,
                    engine.plans_made,
                    engine.build_seconds,
                    runner.flow.spans,
                )
            )
        return total

    def close(self) -> None:
        for runner in self._runners:
            runner.close()
