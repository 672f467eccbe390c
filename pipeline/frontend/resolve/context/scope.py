"""One use of one spec: the root, or a spec that a task uses."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Note, Problem
from pipeline.expr.values import Late, Value, substitute
from pipeline.frontend.resolve.context.definitions import BATCH, Definitions, Key
from pipeline.frontend.resolve.context.flow import FlowState
from pipeline.frontend.resolve.context.namespace import Namespace
from pipeline.frontend.resolve.context.resolution import Resolution
from pipeline.frontend.resolve.context.samples import INNER, Sample
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.spec.loading import LoadedSpec
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.operations import Neighbourhood
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.ir.views import View


@dataclass(frozen=True)
class Caller:
    """What the task that uses a spec gives it. The root spec has a blank one."""

    prefix: str = ""
    notes: tuple[Note, ...] = ()  # the place of each use on the way here, the nearest first
    chain: tuple[Path, ...] = ()
    device: str = DEFAULT_DEVICE
    params: Mapping[str, Value] | None = None
    inputs: Mapping[str, View] | None = None
    is_unbuilt: bool = False  # it is a library step whose function was given too little to build its tasks
    scope: Scope | None = None  # the caller's own
    kept: tuple[Neighbourhood | None, ...] | str | None = None  # the `tiling` of a library step that is kept as one


class Scope:
    def __init__(
        self, resolution: Resolution, loaded: LoadedSpec, caller: Caller, define: Callable[[Scope, Key], Any]
    ) -> None:
        self.resolution = resolution
        self.findings = resolution.findings
        self.loaded = loaded
        self.spec = loaded.spec
        self.caller = caller
        self.prefix = caller.prefix
        self.place = SpecPlace(loaded.document, (), caller.notes)
        self.definitions = Definitions(lambda key: self._define(define, key), self._report_cycle)
        self.flow = FlowState(caller.device)
        self.names = Namespace(loaded, self.flow, self.definitions, self.findings)
        self.batch_path: SpecPlace | None = None  # the path that the batch is working out
        self._dormancy = self.findings.dormant

    @property
    def folder(self) -> Path:
        return self.loaded.path.parent

    @property
    def is_root(self) -> bool:
        return not self.prefix

    @property
    def is_standard(self) -> bool:
        return is_standard(self.loaded.path)

    def full_name(self, name: str) -> str:
        """The graph's name for one of this spec's buffers or variables."""
        if self.prefix:
            self.resolution.draft.short_names[self.prefix + name] = name
        return self.prefix + name

    def short_name(self, full_name: str) -> str:
        """A buffer or variable as its own spec names it."""
        return self.resolution.draft.short_names.get(full_name, full_name)

    def _define(self, define: Callable[[Scope, Key], Any], key: Key) -> Any:
        # Every buffer is made if its spec runs at all, even one that a task which is switched off names first.
        is_needed = self.is_root or key.kind in ("type", "shape")
        with self.findings.dormancy(self._dormancy if is_needed else self.findings.dormant):
            return self.findings.attempt(self.place_of(key), define, self, key)

    def place_of(self, key: Key) -> SpecPlace:
        return self.place / {"param": "params", "program": "kernels"}.get(key.kind, "buffers") / key.name

    def _report_cycle(self, cycle: list[Key]) -> None:
        if self.batch_path and BATCH in cycle:
            buffer = cycle[cycle.index(BATCH) - 1].name
            message = f'this path depends on the buffer "{buffer}", but a batch settles its paths before its buffers'
            problem = Problem("batch-key", message, "build the path from the batch's keys and from plain params")
            self.findings.report(problem, self.batch_path, always=True)
            return
        names = list(dict.fromkeys(key.name for key in cycle if key.name))
        message = "these definitions depend on each other: " + " -> ".join([*names, names[0]])
        problem = Problem("definition-cycle", message, "give one of them a value of its own")
        self.findings.report(problem, self.place_of(cycle[0]), always=True)

    def try_out(self, value: Value) -> None:
        """Raise the problem that a late value is sure to meet on a sampled pass."""
        if isinstance(value, Late) and not self.definitions.busy:
            for sample in self.flow.sure_passes():
                try:
                    substitute(value, sample)
                except Problem as problem:
                    raise self.on_pass(problem, sample) from None

    def on_pass(self, problem: Problem, sample: Sample) -> Problem:
        """The problem, with the pass of the loop on which it happens."""
        values = [f"{self.short_name(name)} = {value}" for name, value in sample.items() if name != INNER]
        if not values:
            return problem
        message = f"{problem.message} (when {', '.join(values)})"
        return Problem(problem.code, message, problem.help, place=problem.place, notes=problem.notes)
