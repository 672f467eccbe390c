"""A value in every work-item at once.

Arrays have the work-items on their last axis and a vector's components before it. What is the same along an axis
may be left to broadcast.

Beside each value is its *source*, a number that says what it was computed from. An operation's result takes the least
source of its operands. An element of a buffer has a hash of its address, so the source of a result is a MinHash of the
elements that went into it: where two sources differ, so do those sets of elements, in whatever order they were used.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipeline.ir.kernel.types import Type
from pipeline.ir.rehearsal.records import Binding

KNOWN = np.int64(2**63 - 1)  # only with this source does `data` mean anything
UNFOLLOWED = KNOWN - 1  # it comes from no buffer, but was not worked out
# The hashes of elements lie here.
ANYTHING = np.int64(0)
# A negative source stands for a read of `local` memory that nothing wrote.


@dataclass(eq=False, slots=True)
class Backing:
    """The memory behind a pointer parameter or a variable."""

    name: str
    space: str
    type: Type  # of the variable, or of what the parameter points to
    binding: Binding
    is_variable: bool = False


class Lanes(NamedTuple):
    """A pointer's `data` is its offset in bytes from the start of `region`."""

    data: Any
    source: Any = KNOWN
    region: Backing | None = None


UNKNOWN = Lanes(np.False_, ANYTHING)  # beside data of any other type, NumPy keeps that type


def least(first: Any, second: Any) -> Any:
    return second if first is KNOWN else first if second is KNOWN else np.minimum(first, second)


def unless(doubt: Any, source: Any, lesser: Any = ANYTHING) -> Any:
    """The source, but `lesser` where `doubt` holds."""
    return np.where(doubt, lesser, source) if doubt.any() else source


def chosen(mask: Any, then: Lanes, otherwise: Lanes) -> Lanes:
    if mask.all():
        return then
    if not mask.any():
        return otherwise
    if then.region is not otherwise.region:
        return UNKNOWN
    source = then.source if then.source is otherwise.source else np.where(mask, then.source, otherwise.source)
    return Lanes(np.where(mask, then.data, otherwise.data), source, then.region)


def components(value: Lanes, count: int, width: int) -> Lanes:
    """With a row for each of `count` components, and a column for each of `width` work-items."""
    return Lanes(np.broadcast_to(value.data, (count, width)), np.broadcast_to(value.source, (count, width)))


def truth(value: Lanes) -> tuple[Any, Any]:
    """Where it is surely true, and where surely false."""
    if value.region is not None:
        return np.True_, np.False_
    holds = value.data != 0
    if value.source is KNOWN:
        return holds, ~holds
    known = value.source == KNOWN
    return holds & known, ~holds & known
