"""One run under `debug`: what is looked at in each pause, and whom that blames."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from pipeline.debugging.non_finite import NonFiniteWatch
from pipeline.debugging.probes import Probe
from pipeline.debugging.rows import BufferRow, FirstAndLast, pass_text
from pipeline.debugging.statistics import statistics_of
from pipeline.debugging.stepping import EndOfRun, Pause, SteppingExecutor
from pipeline.debugging.tasks import pass_of
from pipeline.diagnostics import Diagnostic, Note, Problem, Severity, listing
from pipeline.expr.values import Variables
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.runtime.machine import OpenCLMachine

if TYPE_CHECKING:
    from pipeline.debugging.comparison import Difference
    from pipeline.debugging.mirror import Mirror

_LOOK_CLOSER = (
    "look for a division by zero, an overflow, or a root or logarithm of a negative number; "
    "--dump DIR writes the buffers"
)
_RACE_OR_DRIVER = (
    "the cause may be a race or an access out of bounds in the kernel, or a fault in one of the drivers. "
    "Try `pipeline run --sanitize` with small sizes. If that finds nothing, try a third device, "
    'or options = "-cl-opt-disable" for the program. Results that hang on the order of atomics differ too'
)


class Culprit(NamedTuple):
    task: str
    diagnostic: Diagnostic


class Session:
    def __init__(
        self,
        probed: Graph,
        machine: OpenCLMachine,
        receive: Callable[[BufferRow], None],
        keeps_contents: bool,
        stops_on_nan: bool,
        mirror: Mirror | None,
    ) -> None:
        self.culprit: Culprit | None = None
        self._keeps_contents, self._stops_on_nan, self._mirror = keeps_contents, stops_on_nan, mirror
        self._sees_every_pass = stops_on_nan or mirror is not None
        self._rows, self._non_finite = FirstAndLast(receive), NonFiniteWatch()
        self._first_spoilt: BufferRow | None = None
        self._rounded: dict[str, None] = {}
        self._executor = SteppingExecutor(probed, machine, self._at_pause, self._is_wanted)

    @property
    def has_failed(self) -> bool:
        return self.culprit is not None and self._sees_every_pass

    def run(self) -> None:
        """The rows up to a failure are passed on too."""
        try:
            self._executor.run_once()
        finally:
            self._executor.close()
            self._rows.flush()

    def notes(self) -> list[str]:
        notes = []
        if early := self._non_finite.from_the_start:
            notes.append(f"NaN or infinity is there from the start in {listing(early)}; passing it on is not blamed")
        elif (row := self._first_spoilt) and not self.culprit and not self._stops_on_nan:
            notes.append(f'"{row.buffer}" holds NaN or infinity; --stop-on-nan finds the task and pass that made it')
        if self._rounded:
            notes.append(f"put down to rounding, though not close: {listing(self._rounded, 6)}")
        return notes

    def _is_wanted(self, probe: Probe, variables: Variables) -> bool:
        if self._sees_every_pass or not self._rows.has_seen(probe.task):
            return True
        return all(variables[index] == value for index, value in probe.task.last_pass().items())

    def _at_pause(self, pause: Pause) -> None:
        task = pause.probe.task
        if pause.probe.moment == "before":
            self._rows.begin(task)
            self._non_finite.before(pause)
            if self._mirror:
                self._mirror.follow(pause)
            return
        indices = pass_of(task, pause.variables)
        rows = [
            BufferRow(task.name, indices, name, statistics_of(array), array.copy() if self._keeps_contents else None)
            for name, array in pause.arrays.items()
        ]
        self._rows.add(task, rows)
        spoilt = (row for row in rows if row.statistics.nan or row.statistics.inf)
        self._first_spoilt = self._first_spoilt or next(spoilt, None)
        made = self._non_finite.after(pause)
        if made and not self.culprit and (self._stops_on_nan or not self._mirror):
            self._blame(pause, "not-finite", f"makes NaN or infinity out of finite data: {made}", _LOOK_CLOSER)
        elif self._mirror:
            self._judge(pause, self._mirror.follow(pause), self._mirror.device_names)
        if self.has_failed:
            raise EndOfRun

    def _judge(self, pause: Pause, found: list[Difference], devices: tuple[str, str]) -> None:
        if any(each.is_rounding for each in found):
            self._rounded[pause.probe.task.name] = None
        if first := next((each for each in found if not each.is_rounding), None):
            values = ", but ".join(f"{value} on {name}" for value, name in zip(first.values, devices, strict=True))
            message = (
                f"gives different results from the same data, in {first.unequal:,} of {first.size:,} elements: "
                f"{first.element} is {values}"
            )
            self._blame(pause, "devices-differ", message, _RACE_OR_DRIVER)

    def _blame(self, pause: Pause, code: str, deed: str, remedy: str) -> None:
        task = pause.probe.task
        when = f", on the pass {pass_text(pass_of(task, pause.variables))}," if task.loops else ""
        kernels = [each.kernel for each in task.operations if isinstance(each, op.Launch) and task.kind == "kernel"]
        notes = [Note(kernel.location, "this is its kernel") for kernel in kernels if kernel.location]
        problem = Problem(code, f'the task "{task.name}"{when} {deed}', remedy, notes=notes)
        severity: Severity = "error" if self._sees_every_pass else "warning"
        self.culprit = Culprit(task.name, problem.at(task.origin.place, severity))
