"""The plan: every decision that can be taken before the run."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from pipeline.ir.commands import Commands
from pipeline.ir.folds import Fold
from pipeline.ir.geometry import Geometry
from pipeline.ir.graph import Buffer, Graph
from pipeline.ir.operations import Copy, Fill, Launch, Operation


@dataclass(frozen=True, slots=True)
class Slot:
    """A piece of device memory, and the buffers that take turns in it."""

    nbytes: int
    context: int
    buffers: tuple[str, ...]
    image: Buffer | None = None
    constant: bool = False  # only its upload writes it, so it can keep its contents from run to run


@dataclass(frozen=True, slots=True)
class Lane:
    """A queue. In an `in_order` one, each step follows the one before without being told to."""

    device: str
    in_order: bool


@dataclass(frozen=True, slots=True)
class Step:
    """An operation with its place in the event DAG.

    Steps are submitted in order. A step starts after the latest submission of each step that it waits
    for: `waits` on the first pass of its innermost loop, and `later_waits` on the other passes. A step
    that is skipped, even with its whole loop, still passes its waits on to those that wait for it.
    """

    number: int
    operation: Operation
    lane: int | None  # None for a loop, and for work on a host thread
    waits: tuple[int, ...] = ()
    later_waits: tuple[int, ...] = ()
    body: tuple[Step, ...] = ()
    # So many of a loop's first steps may be submitted for the next pass before its last one, the test, has ended.
    ahead: int = 0


@dataclass(frozen=True, slots=True)
class Decision:
    """What a pass did, and why. With a `buffer`, the text says what that buffer needs."""

    text: str
    buffer: str | None = None
    host_loop: int | None = None  # it holds only while the host launches the passes of the loop with this number


@dataclass(frozen=True, slots=True)
class Plan:
    source: Graph  # as the spec says it
    graph: Graph  # after the passes
    steps: tuple[Step, ...]
    lanes: tuple[Lane, ...]
    slots: tuple[Slot, ...]
    slot_of: Mapping[str, int]
    commands: Commands
    decisions: tuple[Decision, ...] = ()
    warnings: tuple[str, ...] = ()
    geometry: Mapping[int, Geometry] = field(default_factory=dict)  # of each launch by step number, once it is built
    folds: Mapping[int, Fold] = field(default_factory=dict)  # of each folded loop, by step number

    @property
    def device_bytes(self) -> int:
        return sum(slot.nbytes for slot in self.slots)

    def folded_steps(self) -> dict[int, Step]:
        """By number, the steps that a folded kernel runs, each with the step of its folded loop."""
        loops = (step for step in all_steps(self.steps) if step.number in self.folds)
        return {inner.number: loop for loop in loops for inner in all_steps(loop.body)}


def all_steps(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from all_steps(step.body)


def task_names(step: Step) -> list[str]:
    """The full names of the tasks whose work a step does. For a loop, those within it that do any on the device."""
    working = (inner for inner in all_steps(step.body) if isinstance(inner.operation, Launch | Copy | Fill))
    steps = working if step.body else [step]
    return list(dict.fromkeys(name for each in steps for name in each.operation.origin.names))


def launches_of(steps: Iterable[Step]) -> Iterator[tuple[int, Launch]]:
    """Each launch with its step's number."""
    return ((step.number, step.operation) for step in all_steps(steps) if isinstance(step.operation, Launch))
