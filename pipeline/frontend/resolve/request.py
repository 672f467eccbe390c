"""What a caller brings to a spec, and what comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from pipeline.diagnostics import Diagnostic, Location, Problem, SpecError
from pipeline.formats import DataPath, Header
from pipeline.ir.graph import Graph, Program
from pipeline.ir.kernels import ProgramInfo
from pipeline.ir.target import DeviceFilter, Target

if TYPE_CHECKING:
    from pipeline.frontend.spec.inline import InlineSpec
    from pipeline.ir.batch import Batch, Item


class Machine(Protocol):
    """The devices, where there are any. Without a machine, all that hangs on one is left unchecked."""

    def target(self, name: str, wanted: DeviceFilter) -> Target:
        """The device that serves one of the spec's device names. Raises Problem if there is none."""

    def compile(self, program: Program, device: str, parsed: ProgramInfo) -> ProgramInfo | None:
        """The kernels as the device's compiler sees them, or None if this machine compiles nothing."""

    def slow_build(self, program: Program, device: str) -> Problem | None:
        """Why the program must run unoptimised on the device, if it must."""


class NominalMachine:
    """Stands in for a device, where a plan is only to be shown."""

    def __init__(self, memory_limit: int | None = None) -> None:
        self.memory_limit = memory_limit

    def target(self, name: str, wanted: DeviceFilter) -> Target:
        return Target().within(self.memory_limit)

    def compile(self, program: Program, device: str, parsed: ProgramInfo) -> None:
        return None

    def slow_build(self, program: Program, device: str) -> None:
        return None


@dataclass(frozen=True)
class Request:
    params: Mapping[str, Any] = field(default_factory=dict)
    # Text is a path as the caller wrote it, which may have holes. A header stands for an array.
    inputs: Mapping[str, str | DataPath | Header] = field(default_factory=dict)
    outputs: Mapping[str, str | DataPath] = field(default_factory=dict)
    out_dir: Path | None = None
    machine: Machine | None = None
    needs_inputs: bool = False  # an absent input is an error, not merely unchecked
    batch: Batch | None = None  # as an earlier resolution found it
    item: Item | None = None  # of the batch; the first if None
    builds: bool = False  # the machine compiles every program, even one that parses cleanly
    testing: bool = False  # also bring back the buffers that `expect` compares
    proves: bool = False  # also rehearse launches, search every pass of each loop, and give `Outcome.coverage`
    inline: InlineSpec | None = None  # stands in for the spec's file
    varying: frozenset[str] = frozenset()  # those of `params` whose numbers each run gives anew
    keeps_steps: bool = False  # for a tiled run: each library step that can work on tiles is one `StepUse`
    wanted: tuple[str, ...] | None = None  # the buffers to give back, in place of the spec's outputs


class ArgumentVerdict(NamedTuple):
    """Whether a pointer or `local` argument stays in bounds. `location` is the access in question, or the kernel."""

    task: str
    argument: str
    verdict: Literal["proved", "out-of-bounds", "unknown"]
    reason: str
    location: Location


@dataclass(frozen=True)
class Outcome:
    """`graph` is None if there are errors, or if a type or shape hangs on something `unchecked`."""

    graph: Graph | None
    diagnostics: tuple[Diagnostic, ...]
    unchecked: tuple[Diagnostic, ...] = ()  # what was left out, as the errors that a run would give
    batch: Batch | None = None
    coverage: tuple[ArgumentVerdict, ...] = ()

    @property
    def errors(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "error"]

    @property
    def warnings(self) -> list[Diagnostic]:
        return [diagnostic for diagnostic in self.diagnostics if diagnostic.severity == "warning"]

    def complete(self) -> Graph:
        if self.graph is None:
            raise SpecError(self.diagnostics if self.errors else self.unchecked)
        return self.graph
