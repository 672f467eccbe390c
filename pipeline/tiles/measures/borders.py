"""`std:fill_holes` and `std:clear_border` on tiles. Both ask which components touch the border."""

from __future__ import annotations

from collections.abc import Iterator
from functools import reduce
from typing import cast

import numpy as np

from pipeline.expr.values import Value, fold
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Host, Map, Position, Statement, ViewRead
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Numeric
from pipeline.tiles.cuttable import Cuts, Piece, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.components import CutComponents, Fragments, Seams, maxima
from pipeline.tiles.measures.joined_steps import assign, compared, corner_of


class _CutByBorder(CutComponents):
    entry = "bool"
    scratch = 15.0

    def border(self, draft: TileDraft, cuts: Cuts, layers: Value = 1) -> ArrayExpr:
        """Whether each element of the block is in it."""
        along, block, sides = self.by_axis(cuts), self.block_shape(cuts), []
        for axis, length in enumerate(self.shape):
            index, start = Position(axis - len(block), "int64", block[axis]), along[axis].start if axis in along else 0
            sides.append(compared("less", index, fold("-", layers, start)))
            sides.append(compared("greater_equal", index, fold("-", fold("-", length, layers), start)))
        return reduce(lambda first, second: Map("bitwise_or", (first, second), "bool"), sides)

    def measured(self, draft: TileDraft, cuts: Cuts, fragments: Fragments) -> View:
        flags = draft.temporary(Numeric("int32"), self.block_shape(cuts))
        assign(draft, corner_of(flags, self.block_view(draft, cuts, self.src).shape), self.border(draft, cuts))
        return maxima(draft, fragments, flags)

    def touching(self, visit: Visit, seams: Seams) -> Array:
        """For each fragment, whether its component touches the border."""
        touches = np.concatenate([visit.parts(tile)["measured"] != 0 for tile in visit.tiles])
        by_root = np.zeros(len(seams.shared), bool)
        by_root[seams.roots[touches[seams.shared]]] = True
        touches[seams.shared] = by_root[seams.roots]
        return touches


class CutFillHoles(_CutByBorder):
    """The components are those of the zeros."""

    def members(self, src: ArrayExpr) -> ArrayExpr:
        return compared("equal", src, 0)

    def entries(self, visit: Visit, seams: Seams) -> Iterator[Piece]:
        yield Piece("entries", ~self.touching(visit, seams))
        yield Piece("background", np.array([True]))


class CutClearBorder(_CutByBorder):
    """The components are plateaus. All the zeros count as one."""

    alike = ("mask",)
    scratch = 28.0

    @property
    def connectivity(self) -> Value:
        return len(self.shape)

    def members(self, src: ArrayExpr) -> ArrayExpr:
        return src

    def labelled(self, draft: TileDraft, members: View, connectivity: Value) -> Fragments:
        inputs, params = {"src": members}, {"connectivity": connectivity}
        labels, count = self.part(draft, "regions/parts/label_plateaus", inputs, params, "dst", "count")
        return Fragments(labels, count, cast(int, members.size))

    def border(self, draft: TileDraft, cuts: Cuts, layers: Value = 1) -> ArrayExpr:
        if mask := self.inputs.get("mask"):
            return compared("equal", ViewRead(self.block_view(draft, cuts, mask.buffer)), 0)
        return super().border(draft, cuts, fold("+", fold("int", self.params.get("buffer_size", 0)), layers))

    def measured(self, draft: TileDraft, cuts: Cuts, fragments: Fragments) -> View:
        block, found = self.block_view(draft, cuts, self.src), draft.temporary(Numeric("bool"), (1,))
        zeros = Map("bitwise_and", (compared("equal", ViewRead(block), 0), self.border(draft, cuts)), "bool")
        draft.add(op.Compute(draft.origin, block.shape, (Statement(found, zeros, "zeros on the border", "any"),)))
        draft.give_part("zeros", found)
        return super().measured(draft, cuts, fragments)

    def entries(self, visit: Visit, seams: Seams) -> Iterator[Piece]:
        yield Piece("entries", self.touching(visit, seams))
        yield Piece("background", np.array([any(visit.parts(tile)["zeros"][0] for tile in visit.tiles)]))

    def result(self, src: ArrayExpr, entry: ArrayExpr) -> ArrayExpr:
        return Map("where", (entry, Host(self.params.get("bgval", 0), src.scalar), src), src.scalar)
