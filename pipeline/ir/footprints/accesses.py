"""A kernel's body, reduced to its memory accesses.

Their offsets and conditions are pure integer expressions of the kernel IR. The leaves are numbers, work-item queries
and loads of variables. A variable is a scalar parameter, the counter of an enclosing loop, or else an unknown: a value
of its type that the launch does not fix, such as one that was read from memory.
"""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from pipeline.diagnostics import Location
from pipeline.ir.kernel.nodes import Expr, Variable
from pipeline.ir.kernel.types import AddressSpace
from pipeline.ir.kernels import Footprint


class Storage(NamedTuple):
    """What a pointer parameter points to, or a declared array or `local` variable."""

    name: str  # a second one of the same name is "name#2"
    space: AddressSpace
    nbytes: int | None  # None for a parameter
    itemsize: int = 1  # of a declared array's innermost elements


class LoopCounter(NamedTuple):
    """A variable as it stands at the head of each pass."""

    variable: Variable
    start: Expr
    following: Expr  # its value for the next pass
    step: Expr | None  # what that adds to it, if that is the same on every pass


@dataclass(frozen=True, slots=True, eq=False)
class TracedLoop:
    """A pass runs if `condition` holds. Another is tried if `repeats` holds: nothing has left the loop."""

    counters: tuple[LoopCounter, ...]
    condition: Expr
    repeats: Expr


class LoopExit(NamedTuple):
    """What a loop that only its test ends leaves in its counters."""

    loop: TracedLoop
    results: dict[Variable, Variable]  # for each unknown that stands for such a value, the counter


# The conditions that hold on the way to a statement, and the loops around it, outermost first.
ControlPath: TypeAlias = tuple[Expr | TracedLoop, ...]


@dataclass(frozen=True, slots=True, eq=False)
class MemoryAccess:
    """It touches nothing but `size` bytes from byte `offset`, and happens whenever its path is taken."""

    storage: Storage
    offset: Expr
    size: int
    reads: bool
    writes: bool
    atomic: bool
    partial: bool  # it may leave some of those bytes out, as a store to one lane does
    path: ControlPath
    phase: int  # how many barriers come before it in the text, with calls inlined
    location: Location | None
    function: str = ""  # of an access to an image, whose offset says nothing

    @property
    def guards(self) -> tuple[Expr, ...]:
        return tuple(step for step in self.path if isinstance(step, Expr))

    @property
    def loops(self) -> tuple[TracedLoop, ...]:
        return tuple(step for step in self.path if isinstance(step, TracedLoop))


@dataclass(frozen=True, slots=True, eq=False)
class KernelAccesses:
    accesses: tuple[MemoryAccess, ...]
    storages: tuple[Storage, ...]
    scalars: tuple[Variable, ...]  # the integer parameters
    is_complete: bool  # False if code that could not be followed may touch anything besides
    image_calls: tuple[MemoryAccess, ...] = ()
    exits: tuple[LoopExit, ...] = ()

    def follows(self, storage: str) -> bool:
        """Whether it has every access to a storage of that name."""
        return self.is_complete and any(each.name == storage for each in self.storages)

    def of(self, storage: str) -> list[MemoryAccess]:
        return [access for access in self.accesses if access.storage.name == storage]


@lru_cache(maxsize=256)
def accesses_of(footprint: Footprint | None) -> KernelAccesses:
    if footprint is None:
        return KernelAccesses((), (), (), is_complete=False)
    accesses: KernelAccesses = pickle.loads(footprint.pickled)
    return accesses
