"""Typed array expressions: what a compute statement says, with every conversion written out.

They are NumPy's operations on whole arrays, with no indices, and they share their parts to any depth. The kernel IR is
a shallow tree of C's operations on elements, into which `planner/codegen` lowers them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from pipeline.expr.values import Value
from pipeline.ir.views import View


@dataclass(frozen=True, slots=True)
class GatherSource(View):
    """Where a "gather" starts from. It may read any element in `span`, so it equals no plain view."""

    @staticmethod
    def of(view: View) -> GatherSource:
        return GatherSource(view.buffer, view.element, view.shape, view.strides, view.offset, view.span)

    def narrowed(self) -> View:
        return self


@dataclass(frozen=True, slots=True)
class ViewRead:
    """The elements of a view of scalars, broadcast to the statement's shape."""

    view: View

    @property
    def scalar(self) -> str:
        return self.view.scalar


@dataclass(frozen=True, slots=True)
class Host:
    """One host value for all elements."""

    value: Value
    scalar: str


@dataclass(frozen=True, slots=True)
class Position:
    """The element's index along an axis of `size`. As in broadcasting, the axis is counted from the end."""

    axis: int
    scalar: str = "int64"
    size: int = 0
    fill_index: int | None = None  # 0, 1 or 2 for a fill's i, j or k


@dataclass(frozen=True, slots=True)
class Map:
    """An elementwise operation, under its NumPy name, or "cast". `scalar` is the result's type.

    "gather" takes the read of a `GatherSource`, an offset in elements, and maybe a mask. It gives the element that lies
    so far from the source's own. Where the mask is false, the offset is not used and the element is arbitrary.
    """

    operation: str
    operands: tuple[ArrayExpr, ...]
    scalar: str


ArrayExpr: TypeAlias = ViewRead | Host | Position | Map


@dataclass(frozen=True, slots=True)
class Statement:
    """`target = value`, or with `reduction`, `target = reduction(value)` accumulated in the value's type.

    The target of a reduction along `axes` has the operation's shape, with 1 for each of those.
    """

    target: View
    value: ArrayExpr
    text: str
    reduction: str | None = None
    stored: bool = True  # False where only later statements of the same kernel want the value
    axes: tuple[int, ...] | None = None  # in rising order; None reduces everything into one element
    ddof: Value = 0  # what "var" and "std" take from the count


def leaves(term: ArrayExpr) -> Iterator[ViewRead | Host | Position]:
    pending, seen = [term], set()
    while pending:
        part = pending.pop()
        if not isinstance(part, Map):
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            pending += reversed(part.operands)


def loaded_views(term: ArrayExpr) -> list[View]:
    return [leaf.view for leaf in leaves(term) if isinstance(leaf, ViewRead)]


def maps_bottom_up(term: ArrayExpr) -> Iterator[Map]:
    """Each operation once, after its operands. A term can be too deep for recursion."""
    pending, seen = [(term, False)], set()
    while pending:
        part, operands_done = pending.pop()
        if not isinstance(part, Map):
            continue
        if operands_done:
            yield part
        elif id(part) not in seen:
            seen.add(id(part))
            pending += [(part, True), *((operand, False) for operand in reversed(part.operands))]


def with_leaves(term: ArrayExpr, change: Callable[[ViewRead | Host | Position], ArrayExpr]) -> ArrayExpr:
    done: dict[int, ArrayExpr] = {}

    def rebuilt(part: ArrayExpr) -> ArrayExpr:
        return done[id(part)] if isinstance(part, Map) else change(part)

    for part in maps_bottom_up(term):
        done[id(part)] = Map(part.operation, tuple(map(rebuilt, part.operands)), part.scalar)
    return rebuilt(term)
