"""The graph: a spec with every name, type and shape resolved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias

from pipeline.diagnostics import Diagnostic, Place, Problem
from pipeline.expr.functions import whole_number
from pipeline.expr.syntax import Syntax
from pipeline.expr.values import Value
from pipeline.formats import DataPath
from pipeline.formats.base import PLAIN, Storage
from pipeline.ir.kernels import Negations, Source
from pipeline.ir.operations import FunctionName, Operation
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, ElementType, Shape

if TYPE_CHECKING:
    from pipeline.ir.kernel.nodes import Module

BufferRole: TypeAlias = Literal[
    "declared",  # by a spec
    "list",  # a constant list in a statement
    "roots",  # of unity, for Fourier transforms
    "total",  # the result of a reduction within a statement
    "value",  # what a function within a statement takes or gives
    "spare",  # the value of a statement that overlaps its own target
    "next",  # where a loop that runs on tiles puts a buffer's new values
    "verdict",  # what a check on the device has found
    "partial",  # a reduction's result for each work-group
    "view",  # a copy of a view that cannot be a sub-buffer
    "plain",  # a copy of an image, as a plain buffer
    "original",  # a copy of the first contents, which no task changes
]
# What a host variable that no spec names holds.
Override: TypeAlias = Literal["no-fold", "more-fold", "no-fuse"]
VariableRole: TypeAlias = Literal[
    "read",  # elements of a buffer
    "rows",  # how many rows of an output are wanted
    "when",  # a task's condition
    "done",  # a loop's test
    "due",  # whether this pass of a loop is tested
    "required",  # a condition of `_requires`
    "fault",  # a verdict
    "passed",  # whether a verdict is free of one fault
]


@dataclass(frozen=True, slots=True)
class Buffer:
    """The name only tells buffers apart. What one is for, and where it came from, is in its fields."""

    name: str
    element: ElementType
    shape: Shape
    place: Place
    image: bool = False
    role: BufferRole = "declared"
    copy_of: str | None = None
    replica_in: int | None = None  # the context in which it stands for `copy_of`, whose role it has

    def copy(self, name: str, role: BufferRole) -> Buffer:
        return replace(self, name=name, role=role, copy_of=self.name, replica_in=None)

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.element.itemsize

    @property
    def view(self) -> View:
        return View.whole(self.name, self.element, self.shape)


@dataclass(frozen=True, slots=True)
class Input:
    """Data from a file or, where there is none, from the caller."""

    path: DataPath | None
    index: int | None = None  # only this slice along the file's `axis`
    axis: int = 0
    of_used_spec: bool = field(default=False, compare=False)  # the file is part of a spec that `use` names


def is_device_array(value: object) -> bool:
    """Whether a caller's input is a pyopencl array."""
    return hasattr(value, "base_data")


@dataclass(frozen=True, eq=False, slots=True)
class Values:
    array: Array  # in the stored layout


@dataclass(frozen=True, slots=True)
class Random:
    seed: int
    distribution: Literal["uniform", "integers", "normal"]
    arguments: tuple[float, float]


@dataclass(frozen=True, slots=True)
class Tabulated:
    """What a function of the package gives. It is called only for a run, since a check must stay cheap."""

    function: Callable[..., Array]
    arguments: tuple[object, ...]


Data: TypeAlias = Input | Values | Random | Tabulated


@dataclass(frozen=True, slots=True)
class Output:
    path: DataPath | None
    place: Place
    columns: tuple[str, ...] = ()
    storage: Storage = PLAIN


def checked_rows(count: Value, most: int, name: str) -> int:
    rows = whole_number(count, "rows")
    if not 0 <= rows <= most:
        raise Problem(
            "value-range", f'rows is {rows}, but "{name}" has {most}', "make the buffer longer, or limit rows"
        )
    return rows


@dataclass(frozen=True, slots=True)
class Expectation:
    """What a buffer should hold in the end: given values, a file, an expression, or a function's result."""

    buffer: str
    reference: Values | DataPath | Syntax | FunctionName
    place: Place
    rtol: float | None = None
    atol: float | None = None
    ulp: int | None = None


@dataclass(frozen=True, slots=True)
class Program:
    """Exactly one of `source`, `binary`, `spirv` and `builtin` is set."""

    name: str
    place: Place
    source: Source | None = None
    binary: Path | None = None
    spirv: Path | None = None
    builtin: tuple[str, ...] = ()
    options: tuple[str, ...] = ()  # for a program with no source
    generated: bool = False
    is_kept_apart: bool = False  # of a library step whose kernels no analysis could fuse, fold or prove
    # The kernel IR that a generated source was printed from. It is made when first asked for.
    module: Callable[[], Module] | None = field(default=None, compare=False, repr=False)
    negations: Negations = field(default_factory=Negations)  # of users' code within a generated program


@dataclass(frozen=True, slots=True)
class Task:
    """A task as the user wrote it, with the operations that it was lowered to."""

    name: str
    kind: str
    place: Place
    after: tuple[str, ...]
    operations: tuple[Operation, ...]
    body: tuple[Task, ...] = ()
    skipped: bool = False
    when: Value = True  # with the conditions that it inherits, within its innermost loop
    is_library_step: bool = False


@dataclass(frozen=True, slots=True)
class Graph:
    place: Place
    description: str
    params: Mapping[str, Value]
    buffers: Mapping[str, Buffer]
    programs: Mapping[str, Program]
    devices: tuple[str, ...]  # every name that the spec declares
    targets: Mapping[str, Target]  # those that it uses
    data: Mapping[str, Data]
    outputs: Mapping[str, Output]
    expectations: tuple[Expectation, ...]
    tasks: tuple[Task, ...]
    operations: tuple[Operation, ...]
    files: tuple[Path, ...]  # specs, kernels, headers and host steps; inputs are in `data`
    preamble: int = 0  # how many of the operations only give buffers their first contents
    item: Mapping[str, Value] = field(default_factory=dict)  # in a batch, the item that this was resolved for
    variable_roles: Mapping[str, VariableRole] = field(default_factory=dict)  # of those that no spec names
    short_names: Mapping[str, str] = field(default_factory=dict)  # of used specs' buffers and variables
    overrides: tuple[Override, ...] = ()  # where `pipeline tune` has found the planner's own choice slower
    spacings: Mapping[str, tuple[float, ...]] = field(default_factory=dict)  # of the buffers that `expect` names
    blank_reads: tuple[Diagnostic, ...] = ()  # the warnings of that code, which fail a sanitized run

    @property
    def input_paths(self) -> dict[str, DataPath]:
        return {name: data.path for name, data in self.data.items() if isinstance(data, Input) and data.path}

    @property
    def used_spec_paths(self) -> dict[str, DataPath]:
        """Those of the inputs that belong to used specs."""
        inputs = {name: data for name, data in self.data.items() if isinstance(data, Input)}
        return {name: data.path for name, data in inputs.items() if data.path and data.of_used_spec}
