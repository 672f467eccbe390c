"""What a timeline says of its plan: where the time went, the critical path, the overlap, and the memory in use."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, TypeAlias

import numpy as np

from pipeline.expr.values import Late
from pipeline.ir import operations as op
from pipeline.ir.plan import Plan, Step, all_steps
from pipeline.ir.timeline import StepTotal, Timeline
from pipeline.ir.usage import uses
from pipeline.report.edges import Edges
from pipeline.report.profiles.traffic import bytes_a_call
from pipeline.report.wording import Wording
from pipeline.support.dtypes import Array

Category: TypeAlias = Literal["kernel", "compute", "transfer", "read", "python", "copy", "zero", "other"]

_MOMENTS = 400
_FEWEST_BYTES = 4096  # for a bandwidth to mean anything


@dataclass(frozen=True)
class StepFigures:
    step: Step
    label: str
    total: StepTotal
    runs: int
    nbytes: int | None  # of one run, where that is the same each time

    @property
    def is_folded_loop(self) -> bool:
        """No other loop has times of its own."""
        return isinstance(self.step.operation, op.Loop)

    @property
    def bytes_a_second(self) -> float | None:
        if self.nbytes is None or self.nbytes < _FEWEST_BYTES or not self.total.seconds:
            return None
        return self.nbytes * self.runs / self.total.seconds


def category(operation: op.Operation) -> Category:
    match operation:
        case op.Launch():
            return "compute" if operation.statements and not operation.parts else "kernel"
        case op.Loop():
            return "kernel"
        case op.Upload() | op.Download() | op.Move():
            return "transfer"
        case op.Let():
            return "read"
        case op.HostCall():
            return "python"
        case op.Copy():
            return "copy"
        case op.Fill():
            return "zero"
    return "other"


def _bytes_a_run(operation: op.Operation) -> int | None:
    """A kernel whose range changes from launch to launch works on an unknown part of its buffers."""
    sizes = operation.range.sizes or () if isinstance(operation, op.Launch) else ()
    return None if any(isinstance(size, Late) for size in sizes) else bytes_a_call(operation)


class Figures:
    """`pieces` says, for a launch that is split, how many commands each run of it takes."""

    def __init__(self, plan: Plan, timeline: Timeline, pieces: Mapping[int, int]) -> None:
        self.plan = plan
        self.timeline = timeline
        self.words = Wording(plan)
        self._edges = Edges(plan, self.words)
        self.steps: dict[int, StepFigures] = {}
        for number, total in timeline.totals.items():
            step = self._edges.steps[number]
            label, runs = self.words.label(step.operation), max(1, total.spans // pieces.get(number, 1))
            if number in plan.folds:
                label += f" (folded: {self.words.folded_tasks(step)})"
            self.steps[number] = StepFigures(step, label, total, runs, _bytes_a_run(step.operation))
        self.critical_path = self._longest_chain()
        self.critical_seconds = sum(self.steps[number].total.seconds for number in self.critical_path)
        self.work_seconds = timeline.work_seconds
        self.seconds = timeline.seconds

    @property
    def overlap(self) -> float:
        """How many steps were at work, on average, while any was."""
        return self.work_seconds / self.timeline.busy_seconds if self.timeline.busy_seconds else 1.0

    @property
    def possible_overlap(self) -> float:
        """The overlap if each step started once those that it follows had ended."""
        return max(self.overlap, self.work_seconds / self.critical_seconds if self.critical_seconds else 1.0)

    @property
    def busy_share(self) -> float:
        return min(1.0, self.timeline.busy_seconds / self.seconds) if self.seconds else 0.0

    def longest_first(self, *categories: Category) -> list[StepFigures]:
        chosen = [row for row in self.steps.values() if not categories or category(row.step.operation) in categories]
        return sorted(chosen, key=lambda row: -row.total.seconds)

    def _longest_chain(self) -> list[int]:
        """Of steps that each follow the one before. A step in a loop counts with the time of all its passes."""
        lengths: list[float] = []
        previous: list[int | None] = []
        folded = self.plan.folded_steps()
        for step in self._edges.steps:
            before = self._edges.before(step)
            if step.number in self.plan.folds:  # its kernel stands between the steps outside and those within
                before += [one for inner in all_steps(step.body) for one in inner.waits if one < step.number]
            elif step.number in folded:
                before.append(folded[step.number].number)
            latest = max(before, key=lengths.__getitem__, default=None)
            own = self.steps[step.number].total.seconds if step.number in self.steps else 0.0
            lengths.append(own + (0.0 if latest is None else lengths[latest]))
            previous.append(latest)
        chain = []
        number = max(range(len(lengths)), key=lengths.__getitem__, default=None)
        while number is not None:
            chain.append(number)
            number = previous[number]
        return [number for number in reversed(chain) if number in self.steps]

    def memory_in_use(self) -> Array:
        """At even moments of the run, the bytes of the buffers that are between their first and last use."""
        lives: dict[str, tuple[float, float]] = {}
        for row in self.steps.values():
            for use in uses(row.step.operation):
                start, stop = lives.get(use.buffer, (self.seconds, 0.0))
                lives[use.buffer] = (min(start, row.total.first_start), max(stop, row.total.last_stop))
        outputs = {step.operation.view.buffer for step in self.plan.steps if isinstance(step.operation, op.Download)}
        scale = (_MOMENTS - 1) / (self.seconds or 1)
        total = np.zeros(_MOMENTS, np.int64)
        for slot in self.plan.slots:
            held = np.zeros(_MOMENTS, np.int64)
            for name in slot.buffers:
                if name in lives:
                    start, stop = lives[name]
                    moments = held[round(start * scale) : None if name in outputs else round(stop * scale) + 1]
                    np.maximum(moments, self.plan.graph.buffers[name].nbytes, out=moments)
            total += held
        return total
