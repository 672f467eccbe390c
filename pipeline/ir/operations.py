"""Operations: what tasks are lowered to. A list of them means what they do one after another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple, TypeAlias

from pipeline.diagnostics import Note, Place
from pipeline.expr.values import Late, Size, Value
from pipeline.ir.arrays import Statement
from pipeline.ir.kernels import Access, Kernel
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType


@dataclass(frozen=True, slots=True)
class Origin:
    """The task that an operation serves, and what it inherits from it."""

    name: str
    place: Place
    when: Value = True
    device: str = DEFAULT_DEVICE
    within: tuple[str, ...] = ()  # the tasks it is part of that some `after` names
    after: tuple[str, ...] = ()
    starts_buffer: bool = False  # it serves a buffer's declaration, and has that buffer's name
    merged: tuple[Origin, ...] = ()  # the origins of the operations that a pass has made this one of
    allowed: frozenset[str] = frozenset()  # the codes that its task, or one around it, accepts with `allow`
    statement: str = ""  # the array statement that uses the library step of which it is a part
    step: str = ""  # the outermost step of the standard library that it is part of

    @property
    def parts(self) -> tuple[Origin, ...]:
        return self.merged or (self,)

    @property
    def names(self) -> list[str]:
        """The name of every part. `name` may leave some out."""
        return list(dict.fromkeys(part.name for part in self.parts))

    @property
    def tasks(self) -> set[str]:
        return {part.name for part in self.parts if not part.starts_buffer}


MOST_JOINED_NAMES = 3


def joined_name(names: Sequence[str]) -> str:
    return "+".join(names) if len(names) <= MOST_JOINED_NAMES else f"{names[0]}+...+{names[-1]}"


def merged_origin(origins: Sequence[Origin]) -> Origin:
    return replace(
        origins[0],
        name=joined_name(list(dict.fromkeys(origin.name for origin in origins))),
        within=tuple(dict.fromkeys(task for origin in origins for task in origin.within)),
        after=tuple(dict.fromkeys(task for origin in origins for task in origin.after)),
        merged=tuple(part for origin in origins for part in origin.parts),
    )


@dataclass(frozen=True, slots=True)
class Memory:
    """A buffer, a contiguous part of one, or an image."""

    view: View
    access: Access
    from_start: bool = False  # the pointer is the buffer's own, and the kernel finds the view in it


@dataclass(frozen=True, slots=True)
class ByValue:
    """A scalar, a vector (a list) or a struct (a list with an item for each field)."""

    value: Value
    type: ElementType


@dataclass(frozen=True, slots=True)
class Scratch:
    """Local memory."""

    count: Value
    itemsize: int


@dataclass(frozen=True, slots=True)
class Null:
    pass


@dataclass(frozen=True, slots=True)
class Sampler:
    normalized: bool
    address: str
    filter: str


Argument: TypeAlias = Memory | ByValue | Scratch | Null | Sampler
# As a task states it: for arguments by name, how far they are read along each axis. One number serves every axis.
Halo: TypeAlias = tuple[tuple[str, int | tuple[int, ...]], ...]


@dataclass(frozen=True, slots=True)
class Range:
    """`sizes` counts work-items, or work-groups with `in_groups`. With no sizes, the groups fill the device."""

    sizes: tuple[Size, ...] | None
    local: tuple[Size, ...] | None = None
    offset: tuple[Size, ...] | None = None
    in_groups: bool = False

    @property
    def is_late(self) -> bool:
        return any(isinstance(size, Late) for sizes in (self.sizes, self.local, self.offset) for size in sizes or ())


@dataclass(frozen=True, eq=False, slots=True)
class Operation:
    origin: Origin


@dataclass(frozen=True, eq=False, slots=True)
class Launch(Operation):
    program: str
    kernel: Kernel
    arguments: tuple[Argument, ...]
    range: Range
    statements: tuple[str, ...] = ()  # the compute statements that a generated kernel carries out
    tuned_local: tuple[int, ...] | None = None  # preferred where the range leaves local out
    parts: tuple[Launch, ...] = ()  # the launches that a fused kernel stands for
    halo: Halo | None = None

    @property
    def values(self) -> list[Value]:
        return [argument.value for argument in self.arguments if isinstance(argument, ByValue)]


@dataclass(frozen=True, eq=False, slots=True)
class Compute(Operation):
    """Statements that are carried out in order for each index of `shape`."""

    shape: tuple[Size, ...]
    statements: tuple[Statement, ...]


@dataclass(frozen=True, eq=False, slots=True)
class Fill(Operation):
    view: View
    pattern: bytes = b"\0"  # zeros until code generation, the last pass to look at contents


@dataclass(frozen=True, eq=False, slots=True)
class Copy(Operation):
    """Bytes from one contiguous view, or whole image, to another."""

    source: View
    target: View


@dataclass(frozen=True, eq=False, slots=True)
class Move(Operation):
    """A whole buffer from one context to another, through the host."""

    source: View
    target: View


@dataclass(frozen=True, eq=False, slots=True)
class Upload(Operation):
    view: View
    data: str  # a key of Graph.data


@dataclass(frozen=True, eq=False, slots=True)
class Download(Operation):
    view: View
    output: str
    rows: str | None = None  # the variable that says how many leading rows are wanted


@dataclass(frozen=True, eq=False, slots=True)
class Swap(Operation):
    first: View
    second: View


@dataclass(frozen=True, eq=False, slots=True)
class Let(Operation):
    """Sets host variables in order. No other operation reads elements."""

    assignments: tuple[tuple[str, Value], ...]


@dataclass(frozen=True, eq=False, slots=True)
class Check(Let):
    """Reads what the device has found wrong with the data, if anything, and then fails the run."""


@dataclass(frozen=True, eq=False, slots=True)
class HostCall(Operation):
    function: FunctionName
    buffers: tuple[tuple[str, Memory], ...]
    values: tuple[tuple[str, Value], ...]
    on_device: bool
    halo: Halo | None = field(default=None, kw_only=True)


@dataclass(frozen=True, slots=True)
class FunctionName:
    """A Python function, not yet imported. `module` is a path if `kind` is "file"."""

    kind: Literal["file", "module"]
    module: str
    name: str
    folder: str  # of the spec that names it


@dataclass(frozen=True, slots=True)
class Until:
    """A loop's test. The executor sets the variable `due` on each pass, and looks at `done` where it holds."""

    done: Value
    due: str
    every: Size
    must_converge: bool
    text: str
    place: Place


@dataclass(frozen=True, eq=False, slots=True)
class Loop(Operation):
    index: str
    values: Value  # a range or a list
    body: tuple[Operation, ...]
    until: Until | None = None
    written_index: str = ""  # as its spec has it; `index` is unique among all the specs of a graph

    @property
    def surely_runs(self) -> bool:
        return self.origin.when is True and isinstance(self.values, range | tuple) and bool(self.values)


@dataclass(frozen=True, eq=False, slots=True)
class Unresolved(Operation):
    """A task that hangs on an absent input or device. Only its buffers are known, and it is never planned."""

    reads: tuple[str, ...]
    writes: tuple[str, ...]


class Neighbourhood(NamedTuple):
    """What an element of a step's `dst` depends on along one axis of `src`."""

    reach: Value  # to either side
    wraps: bool = False
    period: Value = 1  # it rounds alike only in arrays that start a multiple of this apart


@dataclass(frozen=True, eq=False, slots=True)
class StepUse(Operation):
    """A library step that is kept as one, so that a tiled run can lower it for the shape of a tile."""

    spec: Path
    params: tuple[tuple[str, Value], ...]
    inputs: tuple[tuple[str, View], ...]
    outputs: tuple[tuple[str, View], ...]
    # For each axis of `src`, with None where all of it is needed; or the name of what joins the tiles' results.
    tiling: tuple[Neighbourhood | None, ...] | str
    chain: tuple[Path, ...] = ()  # the specs on the way here
    notes: tuple[Note, ...] = ()


def is_pure(operation: Operation) -> bool:
    """Whether it does nothing but write buffers, with no code of a user's. Such work may be dropped, or done once."""
    if isinstance(operation, Launch):
        return bool(operation.statements) and not operation.parts
    return isinstance(operation, Compute | Fill | Copy)


def flatten(operations: Iterable[Operation]) -> Iterator[Operation]:
    """Every operation in order, each loop before its body."""
    for operation in operations:
        yield operation
        if isinstance(operation, Loop):
            yield from flatten(operation.body)
