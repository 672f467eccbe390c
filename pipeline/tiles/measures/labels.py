"""`std:label` on tiles. An object's number is the rank of its first element in the whole array."""

from __future__ import annotations

from collections.abc import Iterator
from math import prod

import numpy as np

from pipeline.ir.arrays import ArrayExpr
from pipeline.ir.views import View
from pipeline.std.objects.label import MOST_LABELS
from pipeline.support.dtypes import Array, Numeric
from pipeline.tiles.cuts import Tile
from pipeline.tiles.cuttable import Cuts, Piece, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.components import CutComponents, Fragments, Seams, maxima
from pipeline.tiles.measures.joined_steps import MOST_COUNTED, compared


class CutLabel(CutComponents):
    def members(self, src: ArrayExpr) -> ArrayExpr:
        return compared("not_equal", src, 0)

    def measured(self, draft: TileDraft, cuts: Cuts, fragments: Fragments) -> View:
        return maxima(draft, fragments, None)

    def entries(self, visit: Visit, seams: Seams) -> Iterator[Piece]:
        leaders = self._leaders(visit, seams)
        leads = np.ones(seams.starts[-1], bool)
        leads[seams.shared] = leaders == seams.shared
        count = int(np.count_nonzero(leads))
        self._check(count)
        numbers = np.empty(len(leads), "int32")
        self._number_leaders(visit, seams, leads, numbers)
        numbers[seams.shared] = numbers[leaders]
        yield Piece(self.outputs["count"].buffer, np.array([count], "int32"))
        yield Piece("entries", numbers)

    def _check(self, count: int) -> None:
        dtype = Numeric(self.outputs["dst"].scalar).dtype_name
        if count > MOST_COUNTED:
            raise self.failure(f"there are {count:,} components, more than a count of int32 can hold")
        if count > (most := MOST_LABELS.get(dtype, count)):
            message = f"there are more components than the {most} that a dst of {dtype} can number"
            raise self.failure(f"{message}; declare it as int32")

    def _leaders(self, visit: Visit, seams: Seams) -> Array:
        """For each shared fragment, the one that has its component's first element in its core.

        Of the tiles whose blocks have an element, the last has it in its core.
        """
        ends = np.searchsorted(seams.shared, seams.starts)
        firsts = np.empty(len(seams.shared), "int64")
        for tile, start, low, high in zip(visit.tiles, seams.starts, ends, ends[1:], strict=False):
            firsts[low:high] = self._in_whole(visit, tile, self._firsts(visit, tile, seams.shared[low:high] - start))
        earliest = firsts.copy()
        np.minimum.at(earliest, seams.roots, firsts)
        is_earliest = firsts == earliest[seams.roots]
        leaders = np.zeros(len(firsts), "int64")
        np.maximum.at(leaders, seams.roots[is_earliest], seams.shared[is_earliest])
        return leaders[seams.roots]

    def _number_leaders(self, visit: Visit, seams: Seams, leads: Array, numbers: Array) -> None:
        """No other tile comes between those that start in one row of a core, so only such runs need be sorted."""
        row = prod(self.block_shape(visit.cuts)[max(self.by_axis(visit.cuts)) :])
        spans = [slice(start, stop) for start, stop in zip(seams.starts, seams.starts[1:], strict=False)]
        keys, sizes = [], []
        for tile, span in zip(visit.tiles, spans, strict=True):
            firsts = self._firsts(visit, tile, leads[span])
            runs = np.flatnonzero(np.diff(firsts // row, prepend=-1))
            keys.append(self._in_whole(visit, tile, firsts[runs]))
            sizes.append(np.diff(runs, append=len(firsts)))
        order, all_sizes = np.argsort(np.concatenate(keys), kind="stable"), np.concatenate(sizes)
        lasts = np.empty(len(order), "int64")
        lasts[order] = np.cumsum(all_sizes[order])
        for span, own, ends in zip(spans, sizes, np.split(lasts, np.cumsum(list(map(len, sizes)))), strict=False):
            shifts = np.repeat((ends - np.cumsum(own)).astype("int32"), own)
            numbers[span][leads[span]] = shifts + np.arange(1, len(shifts) + 1, dtype="int32")

    def _firsts(self, visit: Visit, tile: Tile, chosen: Array) -> Array:
        """Where some of the tile's fragments start in its block."""
        return np.asarray(prod(self.block_shape(visit.cuts)) - visit.parts(tile)["measured"][chosen])

    def _in_whole(self, visit: Visit, tile: Tile, places: Array) -> Array:
        block, whole = self.block_shape(visit.cuts), np.zeros(len(places), "int64")
        for axis, part in enumerate(tile.core_box(self.src, self.shape)):
            index = places // prod(block[axis + 1 :])
            places = places - index * prod(block[axis + 1 :])
            whole = whole * self.shape[axis] + part.start + index
        return whole
