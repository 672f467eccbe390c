"""What is known of an OpenCL program and its kernels."""

from __future__ import annotations

import pickle
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from pipeline.diagnostics import Diagnostic, Location
from pipeline.support.dtypes import ElementType

if TYPE_CHECKING:
    from pipeline.ir.kernel.nodes import Module, Node

# "update" may read, and may write some or all elements. "write" writes every element and reads none first.
Access = Literal["unused", "read", "update", "write"]
ParameterKind = Literal["global", "constant", "local", "value", "image", "sampler", "unsupported"]
EditedFiles: TypeAlias = tuple[tuple[str, str], ...]  # paths, each with the text to read in place of its own


@dataclass(frozen=True, slots=True)
class Source:
    """A program's text, as the parser and the driver both get it.

    `#line` directives in `text` lead every message back to the user's own files.
    """

    text: str
    defines: tuple[tuple[str, str], ...] = ()
    include: tuple[str, ...] = ()
    options: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Parameter:
    """A kernel parameter.

    `type` is the pointee's or the value's, through typedefs. It is None for `void *`, images and
    samplers, and where it cannot be told. `may_read` and `may_write` err on the side of True.
    """

    name: str
    kind: ParameterKind
    type: ElementType | None
    spelling: str  # for messages: "global float *"
    may_read: bool = True
    may_write: bool = True
    restrict: bool = False
    image_dimensions: int = 0


class Footprint(NamedTuple):
    """A kernel's memory accesses. They stay bytes until `footprints.accesses.accesses_of` is asked for them."""

    key: str  # changes with them, and with the code that reads them
    pickled: bytes
    arguments: tuple[str, ...]  # the scalar arguments that they depend on
    module: PickledModule | None = None  # the user's program, for the checks that need more than accesses


@dataclass(frozen=True, slots=True)
class Kernel:
    """A kernel's signature, and what its body shows."""

    name: str
    parameters: tuple[Parameter, ...]
    location: Location | None = None
    required_local: tuple[int, int, int] | None = None
    # It reads no size, group, local or offset query and has no barrier, local memory, or work-group or
    # sub-group function, so it cannot tell when its range is launched in pieces.
    splittable: bool = False
    footprint: Footprint | None = field(default=None, compare=False, repr=False)
    oblivious: bool = False  # its branches and addresses are the same whatever its buffers hold


@dataclass(frozen=True, slots=True)
class Negations:
    """What a program does to floating-point values at places that a barrier may follow."""

    subtracts: bool = False  # it subtracts or negates
    written: Location | None = None  # of the first -x, or product with -1


class PickledModule:
    """A program's kernel IR, which stays bytes, with none of its classes imported, until it is asked for."""

    def __init__(self, module: Module, nodes: Iterable[Node]) -> None:
        """`nodes` are all of the module's, parents first. They are pickled backwards, so pickle never recurses."""
        self._module: Module | None = module
        self.pickled = pickle.dumps([*reversed(list(nodes)), module])

    def __getstate__(self) -> dict[str, object]:
        return {"_module": None, "pickled": self.pickled}

    def get(self) -> Module:
        """The same objects each time."""
        if self._module is None:
            self._module = pickle.loads(self.pickled)[-1]
        return self._module


@dataclass(frozen=True, slots=True)
class ProgramInfo:
    """The result of reading a program. With `errors`, the kernels may be missing or wrong."""

    kernels: Mapping[str, Kernel]
    types: Mapping[str, ElementType] = field(default_factory=dict)  # structs and typedefs, by name
    headers: tuple[str, ...] = ()  # every file that was included
    errors: tuple[Diagnostic, ...] = ()
    # It hangs on a macro or a size that only the device's compiler knows, which may see other signatures.
    vendor_dependent: bool = False
    negations: Negations = Negations()
    pickled_module: PickledModule | None = field(default=None, compare=False, repr=False)
    # Its files with each test of a vendor's macro answered, in every way. Only checks read these.
    branches: tuple[EditedFiles, ...] = field(default=(), compare=False, repr=False)
    refuses_itself: bool = False  # with `#error`, so no compiler builds it

    @property
    def module(self) -> Module | None:
        """Its kernel IR; None if no source was parsed. If it has errors or is vendor-dependent, kernels are opaque."""
        return self.pickled_module.get() if self.pickled_module else None
