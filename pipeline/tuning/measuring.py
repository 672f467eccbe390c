"""Time a graph: whole runs with profiling off, and then each task in runs with it on."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from statistics import median

from pipeline.engine.job import Job
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.ir.plan import Step, all_steps, task_names
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.planner import Options
from pipeline.report.profiles.traffic import bytes_a_call
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.profile.bandwidth import copy_bandwidth
from pipeline.runtime.profile.timeline import Recorder
from pipeline.support.dtypes import Array
from pipeline.support.garbage import no_garbage_collection
from pipeline.tuning.scratch import host_arrays

_LEAST_REPEATS, _MOST_REPEATS = 5, 200
_SECONDS_A_PASS = 1.0
_KINDS: dict[type, str] = {
    op.Launch: "kernel",
    op.Loop: "kernel",  # only a folded one has times
    op.Fill: "zero",
    op.Copy: "copy",
    op.Upload: "upload",
    op.Download: "download",
    op.Move: "move",
    op.Let: "read",
    op.HostCall: "python",
}
ON_DEVICE = ("kernel", "zero", "copy")
_TRANSFERS = ("upload", "download", "move", "read")


@dataclass(frozen=True)
class Spread:
    median: float
    min: float
    max: float

    @staticmethod
    def of(seconds: Sequence[float]) -> Spread:
        return Spread(median(seconds), min(seconds), max(seconds))


@dataclass(frozen=True)
class TaskTimes:
    """One kind of work that a task does, summed over a run."""

    name: str
    kind: str
    device: str
    commands: int
    seconds: Spread
    bytes: int | None  # None where it changes from pass to pass
    folded: bool  # it is a loop, run by one kernel
    covers: list[str]  # the tasks whose work it is: more than itself if it is fused or folded

    @property
    def bytes_per_second(self) -> float | None:
        return self.bytes / self.seconds.median if self.bytes and self.seconds.median else None


@dataclass(frozen=True)
class Measurement:
    device: str
    warm_up: int
    samples: list[float]  # of whole runs
    launches: int
    build_seconds: float
    first_run_seconds: float  # which also allocates, and on some drivers compiles
    kernel: Spread
    transfer: Spread
    python: Spread
    tasks: list[TaskTimes]
    copy_bandwidth: dict[str, float | None]  # by the spec's name for each device

    @property
    def run(self) -> Spread:
        return Spread.of(self.samples)


def measure(graph: Graph, machine: OpenCLMachine, options: Options, warm_up: int, repeats: int | None) -> Measurement:
    """With no `repeats`, there are as many as fit in about a second."""
    compiling = machine.build_seconds
    with closing(Job(graph, machine, options)) as job:
        inputs = host_arrays(graph)
        warming = [job.run(inputs).seconds for _ in range(warm_up)]
        samples = []
        for _ in _turns(repeats):
            with no_garbage_collection():
                samples.append(job.run(inputs).seconds)
        launches, build_seconds = job.executor.state.counts.launches, compiling + job.build_seconds
    tasks, by_kind = _profile(graph, machine, options, inputs, repeats)

    def spent_on(*kinds: str) -> Spread:
        return Spread.of([sum(run[kind] for kind in kinds) for run in by_kind])

    return Measurement(
        graph.targets[DEFAULT_DEVICE].name,
        warm_up,
        samples,
        launches,
        build_seconds,
        [*warming, *samples][0],
        spent_on(*ON_DEVICE),
        spent_on(*_TRANSFERS),
        spent_on("python"),
        tasks,
        {name: copy_bandwidth(machine, name) for name in graph.targets},
    )


def _turns(repeats: int | None) -> Iterator[int]:
    end = time.perf_counter() + _SECONDS_A_PASS
    for turn in range(repeats or _MOST_REPEATS):
        if repeats is None and turn >= _LEAST_REPEATS and time.perf_counter() > end:
            return
        yield turn


def _profile(
    graph: Graph, machine: OpenCLMachine, options: Options, inputs: Mapping[str, Array], repeats: int | None
) -> tuple[list[TaskTimes], list[defaultdict[str, float]]]:
    """Each task's times, and each run's seconds by kind of work."""
    recorder, runs = Recorder(), []
    with closing(Job(graph, machine, options, recorder)) as job:
        job.run(inputs)
        recorder.take()
        for _ in _turns(repeats):
            job.run(inputs)
            runs.append(recorder.take().totals)
        rows: defaultdict[tuple[str, str, str], list[Step]] = defaultdict(list)
        for step in all_steps(job.plan.steps):
            if type(step.operation) in _KINDS and any(step.number in totals for totals in runs):
                origin = step.operation.origin
                rows[origin.name, _KINDS[type(step.operation)], origin.device].append(step)
        by_kind: list[defaultdict[str, float]] = [defaultdict(float) for _ in runs]
        tasks, once = [], {step.number for step in job.plan.steps}
        for (name, kind, device), steps in rows.items():
            seconds = [sum(run[step.number].seconds for step in steps if step.number in run) for run in runs]
            for spent, part in zip(by_kind, seconds, strict=True):
                spent[kind] += part
            spans = [(step, runs[-1][step.number].spans) for step in steps if step.number in runs[-1]]
            moved = [_bytes_moved(job, step, None if step.number in once else count) for step, count in spans]
            nbytes = None if None in moved else sum(filter(None, moved))
            commands, folded = sum(count for _, count in spans), steps[0].number in job.plan.folds
            covers = list(dict.fromkeys(task for step in steps for task in task_names(step)))
            tasks.append(TaskTimes(name, kind, device, commands, Spread.of(seconds), nbytes, folded, covers))
    return tasks, by_kind


def _bytes_moved(job: Job, step: Step, commands: int | None) -> int | None:
    """Bytes read plus bytes written in a run. `commands` is None for a step outside loops, which happens once."""
    operation, nbytes = step.operation, bytes_a_call(step.operation)
    if nbytes is None or commands is None:
        return nbytes
    if not isinstance(operation, op.Launch):
        return nbytes * commands
    return None if operation.range.is_late else nbytes * commands // job.plan.geometry[step.number].commands
