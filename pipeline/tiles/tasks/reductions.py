"""A reduction along an axis that is cut. Each tile reduces its core, and the host joins those parts in order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple, cast

import numpy as np

from pipeline.expr.values import Size, add, both, evaluator, multiply, product
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Host, Map, Position, Statement, ViewRead, with_leaves
from pipeline.ir.graph import Buffer
from pipeline.support.dtypes import Array, Numeric, Shape
from pipeline.tiles.cuts import AxisCut, Tile
from pipeline.tiles.cuttable import Cuts, Piece, Visit
from pipeline.tiles.drafts import TileDraft, core_within
from pipeline.tiles.tasks.statements import CutStatement

_UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "nanmin": np.fmin,
    "nanmax": np.fmax,
    "any": np.logical_or,
    "all": np.logical_and,
}
# What a tile works out for the others. "numbers" counts what is not NaN.
_PARTS = {
    "nanmean": ("nanmean", "numbers"),
    "var": ("mean", "var"),
    "std": ("mean", "var"),
    "argmin": ("min", "argmin"),
    "argmax": ("max", "argmax"),
}


class _Share(NamedTuple):
    """A tile's parts, and the box of the reduced axes that they are of."""

    parts: Mapping[str, Array]
    box: list[range]

    @property
    def size(self) -> int:
        return prod(map(len, self.box))


class CutReduction(CutStatement):
    """Its target is a whole buffer of the result's own type, with 1 for each reduced axis."""

    def __init__(self, compute: op.Compute, buffers: Mapping[str, Buffer]) -> None:
        super().__init__(compute, buffers)
        axes, ndim = self.statement.axes, len(self.shape)
        self._reduced = [axis - ndim for axis in (range(ndim) if axes is None else axes)]
        self._total = buffers[self.statement.target.buffer]
        withheld = frozenset([self._total.name])
        self.axis_of = {
            replace(direction, withholds=withheld) if axis in self._reduced else direction: axis
            for direction, axis in self.axis_of.items()
            if axis not in self._reduced or compute.origin.when is True
        }
        self.directions = list(self.axis_of)
        if compute.origin.when is not True:
            self.limit = "it is a reduction whose `when` is known only during the run"

    def _across(self, cuts: Cuts) -> dict[int, AxisCut]:
        return {self.axis_of[direction]: cut for direction, cut in cuts.items() if direction.withholds}

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        compute = self.windowed(draft, cuts)
        if not (across := self._across(cuts)):
            draft.add(compute)
            return
        cores = {axis: core_within(cut, self.shape[axis]) for axis, cut in across.items()}
        shape = tuple(cores[axis][1] if axis in cores else size for axis, size in _from_the_end(compute.shape))
        origin = replace(compute.origin, when=both(True, product(size for _, size in cores.values())))
        value = with_leaves(compute.statements[0].value, lambda leaf: _on_cores(leaf, cores))
        for name in _PARTS.get(str(self.statement.reduction), (str(self.statement.reduction),)):
            term = Map("cast", (Map("equal", (value, value), "bool"),), "int64") if name == "numbers" else value
            scalar = "int64" if name.startswith("arg") else term.scalar
            part = draft.temporary(Numeric(scalar), draft.buffer(self._total.name).shape)
            reduction = "sum" if name == "numbers" else name
            statement = Statement(part, term, self.statement.text, reduction, axes=self.statement.axes)
            draft.add(op.Compute(origin, shape, (statement,)))
            draft.give_part(name, part)

    def join(self, visit: Visit) -> Iterator[Piece]:
        across, name, shape = self._across(visit.cuts), self._total.name, self._total.shape
        groups: dict[tuple[int, ...], list[Tile]] = defaultdict(list)
        for tile in visit.tiles if across else ():
            groups[tuple(part.start for part in tile.core_box(name, shape))].append(tile)

        def shares(tiles: list[Tile]) -> Iterator[_Share]:
            for tile in tiles:
                whole = {axis: range(self.shape[axis]) for axis in self._reduced}
                cores = {axis: tile.core(cut) for axis, cut in across.items()}
                box = [whole[n][cores[n].start : cores[n].stop] if n in cores else whole[n] for n in self._reduced]
                if all(box):
                    own = tile.core_in_window(name, shape)
                    yield _Share({key: part[own] for key, part in visit.parts(tile).items()}, box)

        for tiles in groups.values():
            with np.errstate(all="ignore"):
                total = self._joined(shares(tiles), visit).astype(cast(Numeric, self._total.element).scalar)
            yield Piece(name, total, tiles[0].core_box(name, shape))

    def _joined(self, shares: Iterator[_Share], visit: Visit) -> Array:
        reduction = str(self.statement.reduction)
        if reduction in _UFUNCS:
            total = _widened(next(shares).parts[reduction])
            for share in shares:
                _UFUNCS[reduction](total, share.parts[reduction], out=total)
            return total
        if reduction in ("argmin", "argmax"):
            return _first_extreme(shares, reduction, tuple(self.shape[axis] for axis in self._reduced))
        if reduction in ("mean", "nanmean"):
            return _mean(shares, reduction)
        variance = _variance(shares, evaluator(self.statement.ddof)(visit.variables))
        return np.sqrt(variance) if reduction == "std" else variance


def _from_the_end(shape: tuple[Size, ...]) -> Iterable[tuple[int, Size]]:
    return enumerate(shape, -len(shape))


def _on_cores(leaf: ViewRead | Host | Position, cores: Mapping[int, tuple[Size, Size]]) -> ArrayExpr:
    if isinstance(leaf, Position) and leaf.axis in cores and leaf.size != 1:
        return Map("add", (leaf, Host(cores[leaf.axis][0], leaf.scalar)), leaf.scalar)
    if not isinstance(leaf, ViewRead):
        return leaf
    view = leaf.view
    for axis, (start, size) in cores.items():
        if len(view.shape) >= -axis and view.shape[axis] != 1:
            shape = tuple(size if own == axis else old for own, old in _from_the_end(view.shape))
            view = replace(view, shape=shape, offset=add(view.offset, multiply(start, view.strides[axis])))
    return ViewRead(view)


def _widened(part: Array) -> Array:
    return part.astype("float64" if part.dtype.kind == "f" else part.dtype)


def _mean(shares: Iterable[_Share], reduction: str) -> Array:
    total, count = np.zeros(()), np.zeros((), "int64")
    for share in shares:
        size = share.parts.get("numbers", np.array(share.size))
        total, count = total + np.where(size, _widened(share.parts[reduction]) * size, 0), count + size
    return np.asarray(total / count)


def _variance(shares: Iterable[_Share], ddof: float) -> Array:
    """Merged as by Chan."""
    count, mean, squares = 0, np.zeros(()), np.zeros(())
    for share in shares:
        gap, merged = _widened(share.parts["mean"]) - mean, count + share.size
        squares = squares + _widened(share.parts["var"]) * share.size + gap * (count / merged * share.size) * gap
        count, mean = merged, mean + gap * (share.size / merged)
    return np.asarray(squares / max(count - ddof, 0))


def _first_extreme(shares: Iterable[_Share], reduction: str, shape: Shape) -> Array:
    """A NaN beats every number, and of equals the first wins."""
    best: tuple[Array, Array] | None = None
    for share in shares:
        within = np.unravel_index(share.parts[reduction], [len(extent) for extent in share.box])
        index = np.ravel_multi_index([n + extent.start for n, extent in zip(within, share.box, strict=True)], shape)
        value = share.parts[reduction.removeprefix("arg")]
        if best is not None:
            is_nan, was_nan = value != value, best[0] != best[0]
            beats = (value < best[0] if reduction == "argmin" else value > best[0]) | (is_nan & ~was_nan)
            wins = beats | (((value == best[0]) | (is_nan & was_nan)) & (index < best[1]))
            value, index = np.where(wins, value, best[0]), np.where(wins, index, best[1])
        best = value, np.asarray(index)
    assert best is not None
    return best[1]
