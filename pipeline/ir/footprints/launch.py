"""What a question about one launch is asked with, and the answers that a warm start reads back."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from pipeline.diagnostics import Location, Note, Severity
from pipeline.expr.values import Value
from pipeline.ir.kernels import Kernel
from pipeline.support.dtypes import Numeric


class KernelLaunch(NamedTuple):
    """A scalar that is left out may have any value of its type, and one given as a `range` any value in that."""

    kernel: Kernel
    scalars: Mapping[str, int | range]
    global_size: tuple[int, ...]
    offset: tuple[int, ...] = ()
    local_size: tuple[int, ...] | None = None  # None: the kernel's required size, or else any


class Overrun(NamedTuple):
    """`work_item` reaches element `index` of an argument that has `count`, in the pointer's type."""

    parameter: str
    index: int  # type: ignore[assignment]
    count: int  # type: ignore[assignment]
    writes: bool
    work_item: tuple[int, ...]
    location: Location


class ShapedParameter(NamedTuple):
    name: str
    shape: tuple[int, ...]
    itemsize: int


class FarRead(NamedTuple):
    """`work_item` reads so many indices from its own element."""

    distance: int
    axis: int
    work_item: tuple[int, ...]
    location: Location | None


class BoundMemory(NamedTuple):
    """What a pointer or image parameter is given. None stands for what only the run knows."""

    label: str  # for messages: 'this view of "a"'
    nbytes: int | None
    buffer: str | None = None  # None for `local` memory
    start: int | None = None  # in bytes, within the buffer
    element: Numeric | None = None


class BoundLaunch(NamedTuple):
    """One pass of a launch that is sure to happen. The analyses' answers are stored, so they may use nothing else."""

    launch: KernelLaunch
    arguments: Mapping[str, BoundMemory]  # by parameter; a null pointer has none
    allowed: tuple[str, ...] = ()  # the codes that its task accepts
    is_inner_pass: bool = False  # of a loop, neither first nor last: a slow analysis may pass it over
    leaves_local_out: bool = False  # so the planner chooses the size of a group


class KernelMistake(NamedTuple):
    """It is shown at the argument of `parameter`, if that storage has one, and else at the task's `key`."""

    code: str
    severity: Severity
    message: str
    help: str
    notes: tuple[Note, ...]  # the kernel's lines, each with the work-item that shows the mistake
    parameter: str | None = None
    key: str = "kernel"


class LateLaunch(NamedTuple):
    """A launch on many passes. Its values are a spec's, and may be late; equal ones stand for one number."""

    kernel: Kernel
    scalars: Mapping[str, Value]
    nbytes: Mapping[str, Value]  # of each pointer parameter
    global_size: tuple[Value, ...]
    offset: tuple[Value, ...]
    local_size: tuple[Value, ...] | None
    passes: tuple[str, ...]  # the variables that count its loops' passes from 0
    conditions: tuple[Value, ...]  # these hold whenever it is launched


class Doubt(NamedTuple):
    """Why a storage is not proved in bounds."""

    reason: str
    location: Location | None = None
    is_final: bool = False  # knowing the passes one by one would not help
    suspects: tuple[tuple[int, tuple[int, ...]], ...] = ()  # launches, each with passes on which it may overrun


def work_item_text(ids: tuple[int, ...]) -> str:
    return f"work-item {ids[0] if len(ids) == 1 else ids}"
