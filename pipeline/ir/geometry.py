"""The sizes with which a plan's launches are enqueued."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, Evaluator, HostVariable, Value, evaluator, walk
from pipeline.ir import operations as op
from pipeline.ir.kernels import Kernel
from pipeline.ir.target import Target

Sizes: TypeAlias = tuple[int, ...]


class Piece(NamedTuple):
    """One command on a queue."""

    global_size: Sizes
    local_size: Sizes
    offset: Sizes | None


class KernelLimits(NamedTuple):
    """What only a built kernel can tell."""

    largest_group: int  # the most work-items that a group can have
    reported_group: int  # what the driver says of that; some understate it
    local_memory: int  # in bytes, without that of its arguments


@dataclass(frozen=True)
class SizingRule:
    """All that a launch's pieces depend on, apart from the values of variables."""

    range: op.Range
    kernel: Kernel
    target: Target
    limits: KernelLimits
    scratch: tuple[op.Scratch, ...] = ()
    splittable: bool = False
    tuned_local: Sizes | None = None

    @cached_property
    def scratch_counts(self) -> tuple[tuple[Evaluator, int], ...]:
        """Each count with its item size. A late launch asks for them on every pass."""
        return tuple((evaluator(scratch.count), scratch.itemsize) for scratch in self.scratch)


class Geometry(NamedTuple):
    """`pieces` is empty for an empty range, a body and a tail for an awkward one, and None if only the run can tell."""

    rule: SizingRule
    pieces: tuple[Piece, ...] | None

    @property
    def commands(self) -> int:
        """How many commands a launch takes when it is not skipped. A late one counts as one."""
        return len(self.pieces) if self.pieces else 1


def uses_launch_sizes(value: Value) -> bool:
    return any(part in (GLOBAL_SIZE, LOCAL_SIZE) for part in walk(value))


def uses_variables(value: Value) -> bool:
    """Whether a value hangs on more than the launch's own sizes."""
    return any(isinstance(part, HostVariable) and part not in (GLOBAL_SIZE, LOCAL_SIZE) for part in walk(value))
