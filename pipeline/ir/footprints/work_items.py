"""What each work-item may touch, as a function of its global id: the proofs that fusion and halos rest on."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.footprints.launch import KernelLaunch
from pipeline.ir.footprints.sets.affine import Affine, OutOfSteps, Span
from pipeline.ir.footprints.sets.cells import AXES, Cell
from pipeline.ir.footprints.sets.executions import Executions, is_certain


class ItemAccess(NamedTuple):
    """One piece of an access: a clamped index has one for the inside and one for each edge.

    A work-item within `ids` may start it at the byte `sum(strides * global id) + c`, for a `c` within `constant`.
    """

    access: MemoryAccess
    ids: tuple[Span, ...]  # the first and the last on each of three axes
    strides: tuple[int, ...]
    constant: Span
    is_exact: bool  # there is one constant, and every work-item within `ids` makes the access


class OwnElement(NamedTuple):
    """A work-item keeps to `size` bytes at `sum(strides * global id) + start`, which no other touches."""

    strides: tuple[int, ...]
    start: int
    size: int


def item_accesses(launch: KernelLaunch, storage: str) -> list[ItemAccess] | None:
    """Every access to the storage. None if there is no telling."""
    try:
        pieces = _pieces(launch, storage)
        return None if pieces is None else [_described(*piece) for piece in pieces]
    except OutOfSteps:
        return None


def own_element(*uses: tuple[KernelLaunch, str]) -> OwnElement | None:
    """Proves that no byte is touched under two global ids, in any of these launches through these parameters.

    Each parameter must be given the same view. None means that it is not proved.
    """
    try:
        pieces = []
        for launch, parameter in uses:
            if (found := _pieces(launch, parameter)) is None:
                return None
            pieces += found
        if not pieces:
            return OwnElement((0,) * AXES, 0, 0)
        ids = [_hull(cell.extremes(Affine.of(axis)) for _, cell, _ in pieces) for axis in range(AXES)]
        for strides in dict.fromkeys(_strides(offset) for _, _, offset in pieces):
            rests = ((access, cell.extremes(offset.minus(_along(strides)))) for access, cell, offset in pieces)
            start, end = _hull((least, most + access.size) for access, (least, most) in rests)
            if are_apart(strides, ids, end - start):
                return OwnElement(strides, start, end - start)
    except OutOfSteps:
        pass
    return None


def halo(
    launch: KernelLaunch, parameter: str, extents: Sequence[int], itemsize: int, writes: bool = False
) -> tuple[Span, ...] | None:
    """For each axis, the least and the most by which an element that is read lies beyond the reader's global id.

    The argument is taken as a dense array with `extents`, dimension 0 first. A 3 x 3 stencil has `((-1, 1), (-1, 1))`,
    and a read that runs over the end of a row counts as one at the far end of the next. Each span holds 0. With
    `writes` it is for what is written instead. None if there is no telling.
    """
    spans = [(0, 0)] * len(extents)
    try:
        pieces = _pieces(launch, parameter)
        if pieces is None or min(extents) <= 0:
            return None
        for access, cell, offset in pieces:
            if not (access.writes if writes else access.reads):
                continue
            index = cell.quotient(offset.plus(cell.unknown((0, access.size - 1))), itemsize)
            for axis, extent in enumerate(extents):
                further = cell.quotient(index, extent) if axis < len(extents) - 1 else Affine(0)
                position = index.plus(further, -extent)
                spans[axis] = _hull(
                    [spans[axis], cell.extremes(position.minus(Affine.of(axis)) if axis < AXES else position)]
                )
                index = further
    except OutOfSteps:
        return None
    return tuple(spans)


def _pieces(launch: KernelLaunch, storage: str) -> list[tuple[MemoryAccess, Cell, Affine]] | None:
    executions = Executions(launch)
    if not executions.traced.follows(storage):
        return None
    return [(access, *case) for access in executions.traced.of(storage) for case in executions.of(access)]


def _described(access: MemoryAccess, cell: Cell, offset: Affine) -> ItemAccess:
    ids = tuple(cell.extremes(Affine.of(axis)) for axis in range(AXES))
    strides = _strides(offset)
    constant = cell.extremes(offset.minus(_along(strides)))
    is_box = all(len(guard.terms) == 1 and guard.terms[0][0] < AXES for guard in cell.guards)
    return ItemAccess(
        access, ids, strides, constant, is_certain(cell, offset) and is_box and constant[0] == constant[1]
    )


def _strides(offset: Affine) -> tuple[int, ...]:
    return tuple(offset.coefficient(axis) for axis in range(AXES))


def _along(strides: tuple[int, ...]) -> Affine:
    return Affine(0, tuple((axis, stride) for axis, stride in enumerate(strides) if stride))


def _hull(spans: Iterable[Span]) -> Span:
    firsts, lasts = zip(*spans, strict=True)
    return min(firsts), max(lasts)


def are_apart(strides: tuple[int, ...], ids: list[Span], size: int) -> bool:
    """Whether each axis steps over all that the finer axes span."""
    for stride, steps in sorted(
        (abs(stride), last - first) for stride, (first, last) in zip(strides, ids, strict=True)
    ):
        if steps and stride < size:
            return False
        size += stride * steps
    return True
