"""The index space of a generated kernel: as few axes as its views allow, the last one in vectors."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pipeline.expr.values import Apply, Late, Size, ceil_div, fold, multiply, product
from pipeline.ir import operations as op
from pipeline.ir.arrays import Map, Position, ViewRead, leaves, maps_bottom_up
from pipeline.ir.target import Target
from pipeline.ir.views import View, known_factor
from pipeline.planner.codegen.templates import TileShape
from pipeline.support.dtypes import COMPLEX_PARTS, VECTOR_WIDTHS

Strided: TypeAlias = View | Position  # something that moves along the axes

_GPU_ACCESS_BYTES = 16
_NARROW_INDEX = 1 << 30
# A tile's rows, and the bytes along each. A GPU's work-group takes one tile of floats.
_GPU_TILE, _CPU_TILE = (32, 128), (64, 64)
_FEWEST_TILED = 8  # along both axes


@dataclass(frozen=True)
class IndexSpace:
    sizes: tuple[Size, ...]
    steps: dict[Strided, tuple[Size, ...]]  # in elements
    width: int
    index_type: str
    tile: TileShape | None = field(default=None, kw_only=True)

    @property
    def counts(self) -> list[Size]:
        """How many vectors, or else tiles, lie along each axis, a last and partial one included."""
        counts = [*self.sizes[:-1], ceil_div(self.sizes[-1], self.width)]
        for axis, size in self.tile.sides if self.tile else ():
            counts[axis] = ceil_div(counts[axis], size)
        return counts

    @property
    def items(self) -> Size:
        return multiply(product(self.counts), self.tile.rows * self.tile.columns if self.tile else 1)

    def is_aligned(self, view: View) -> bool:
        vector = self.width * view.element.itemsize
        rows = all(known_factor(step) % self.width == 0 for step in self.steps[view][:-1])
        return rows and known_factor(view.offset) % vector == 0


def in_elements(nbytes: Size, view: View) -> Size:
    return fold("//", nbytes, view.element.itemsize)  # type: ignore[no-any-return]


def index_space(compute: op.Compute, target: Target, in_vectors: bool) -> IndexSpace:
    sizes, steps = collapsed(compute.shape, steps_of(compute))
    if in_vectors and (tiled := _tiled(compute, sizes, steps, target)):
        return tiled
    width = min(vector_width(sizes[-1], steps, target), most_lanes(compute)) if in_vectors else 1
    return IndexSpace(sizes, steps, width, index_type(product(sizes), steps))


def _tiled(
    compute: op.Compute, sizes: tuple[Any, ...], steps: dict[Strided, tuple[Any, ...]], target: Target
) -> IndexSpace | None:
    """Where a view is transposed, work-items go tile by tile, so that all of a cache line is used at once."""
    if any(isinstance(size, Late) for along in (sizes, *steps.values()) for size in along) or sizes[-1] < _FEWEST_TILED:
        return None
    crossings = (
        (view, axis)
        for view, along in steps.items()
        if isinstance(view, View) and abs(along[-1]) >= _FEWEST_TILED
        for axis, size in enumerate(sizes[:-1])
        if 0 < abs(along[axis]) <= 4 and size >= _FEWEST_TILED
    )
    if (crossing := next(crossings, None)) is None:
        return None
    (view, axis), written = crossing, {statement.target for statement in compute.statements}
    # A plain read with any step can fill a vector lane by lane.
    as_vectors = {one: (1,) if type(one) is View and one not in written else along for one, along in steps.items()}
    width = min(vector_width(sizes[-1], as_vectors, target), most_lanes(compute))
    rows, row_bytes = _CPU_TILE if target.is_cpu else _GPU_TILE
    columns = min(row_bytes // view.element.itemsize, 1 << (sizes[-1].bit_length() - 1))
    tile = TileShape(axis, min(rows, 1 << (sizes[axis].bit_length() - 1)), max(1, columns // width))
    return IndexSpace(sizes, steps, width, index_type(multiply(4, product(sizes)), steps), tile=tile)


def steps_of(compute: op.Compute) -> dict[Strided, tuple[Size, ...]]:
    """How all that the statements touch moves along the operation's axes, the targets of reductions aside."""
    steps: dict[Strided, tuple[Size, ...]] = {}
    assigned: set[View] = set()
    for statement in compute.statements:
        for leaf in leaves(statement.value):
            if isinstance(leaf, Position):
                steps[leaf] = tuple(int(axis == leaf.axis and leaf.size != 1) for axis in range(-len(compute.shape), 0))
            elif isinstance(leaf, ViewRead) and leaf.view not in assigned:
                steps[leaf.view] = broadcast_steps(leaf.view, compute.shape)
        if not statement.reduction:
            assigned.add(statement.target)
            if statement.stored:
                steps[statement.target] = broadcast_steps(statement.target, compute.shape)
    return steps


def most_lanes(compute: op.Compute) -> int:
    """A complex number takes two lanes. Such vectors are only loaded, stored, taken apart and put together."""
    parts = [part for each in compute.statements for part in (*leaves(each.value), *maps_bottom_up(each.value))]
    parts = [part for part in parts if part.scalar in COMPLEX_PARTS]
    if any(isinstance(part, Map) and part.operation != "complex" for part in parts):
        return 1
    return max(VECTOR_WIDTHS) // (2 if parts else 1)


def vector_width(row: Size, steps: dict[Strided, tuple[Size, ...]], target: Target) -> int:
    width = 1
    if all(along[-1] in (0, 1) for along in steps.values()):
        widest = max((view.element.itemsize for view in steps if isinstance(view, View)), default=4)
        width = max(4, min(16, target.vector_width)) if target.is_cpu else _GPU_ACCESS_BYTES // widest
    while isinstance(row, int) and width > max(1, row):
        width //= 2
    return width


def index_type(count: Size, touched: Collection[Strided]) -> str:
    ends = [view.span[1] // view.element.itemsize for view in touched if isinstance(view, View)]
    return "int32" if isinstance(count, int) and max([count, *ends]) < _NARROW_INDEX else "int64"


def broadcast_steps(view: View, shape: tuple[Size, ...]) -> tuple[Size, ...]:
    steps: list[Size] = [0] * (len(shape) - len(view.shape))
    for size, stride, whole in zip(view.shape, view.strides, shape[len(steps) :], strict=True):
        step = in_elements(stride, view)
        if isinstance(size, Late) and not _is_always(whole, size):
            step = fold("if", fold("==", size, 1), 0, step)
        steps.append(0 if size == 1 else step)
    return tuple(steps)


def _is_always(whole: Size, size: Size) -> bool:
    """Whether an axis has this size, once the checks around it have passed."""
    while whole != size and isinstance(whole, Apply) and whole.operation in ("fitted", "not_empty"):
        whole = whole.operands[1 if whole.operation == "fitted" else 0]
    return whole == size


def collapsed(
    shape: tuple[Size, ...], steps: dict[Strided, tuple[Size, ...]]
) -> tuple[tuple[Size, ...], dict[Strided, tuple[Size, ...]]]:
    sizes: list[Size] = []
    axes: list[int] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if axes and all(along[axes[-1]] == multiply(along[axis], size) for along in steps.values()):
            sizes[-1], axes[-1] = multiply(sizes[-1], size), axis
        else:
            sizes.append(size)
            axes.append(axis)
    if not axes:
        return (1,), dict.fromkeys(steps, (0,))
    return tuple(sizes), {strided: tuple(along[axis] for axis in axes) for strided, along in steps.items()}
