"""`median` and `percentile` of lines that are cut. Each visit finds one more byte of the wanted elements' keys."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from pipeline.expr.values import items_of
from pipeline.ir import operations as op
from pipeline.support.dtypes import Array, Numeric, Shape
from pipeline.tiles.cuts import Tile
from pipeline.tiles.cuttable import Cuts, Piece, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.joined_steps import UNSTEADY, JoinedStep

_DIGITS = 256


class CutSelection(JoinedStep):
    def __init__(self, use: op.StepUse, around: Surroundings) -> None:
        self._lines = cast(Shape, dict(use.inputs)["src"].shape)[0]
        self.ignores_shape = self._lines == 1
        super().__init__(use, around)
        self._dtype = np.dtype(self.inputs["src"].scalar)
        self._prefix_type = "uint64" if self._dtype.itemsize == 8 else "uint32"
        self._wanted = len(items_of(self.params["places"]))
        self.scratch = self._dtype.itemsize

    def visits(self, cuts: Cuts) -> int:
        return self._dtype.itemsize

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        (src, length), lines = self.packed_core(draft, "src"), 1
        if self._lines > 1:
            lines, length = draft.core_shape(self.src)[0], draft.core_view(self.src).shape[1]
        inputs = {
            "src": src,
            "prefixes": draft.take_given("prefixes", Numeric(self._prefix_type), (lines, self._wanted)),
        }
        params = {"length": length, "shift": 8 * (self._dtype.itemsize - 1 - draft.visit)}
        draft.give_part("counts", *self.part(draft, "ordering/parts/select_digits", inputs, params, "dst"))

    def given(self, visit: Visit, tile: Tile) -> Mapping[str, Array]:
        return {"prefixes": self._prefixes(visit)[self._lines_of(tile)]}

    def _lines_of(self, tile: Tile) -> slice:
        return tile.core_box(self.src, self.shape)[0] if self._lines > 1 else slice(1)

    def _prefixes(self, visit: Visit) -> Array:
        if visit.number:
            return visit.notes[f"prefixes{visit.number}"]
        return np.zeros((self._lines, self._wanted), self._prefix_type)

    def join(self, visit: Visit) -> Iterator[Piece]:
        prefixes, number = self._prefixes(visit), visit.number
        places = visit.notes[f"places{number}"] if number else np.array(self.param(visit, "places", ()), "int64")
        counts = np.zeros((*prefixes.shape, _DIGITS), "int64")
        for tile in visit.tiles:
            own = counts[self._lines_of(tile)]
            own += visit.parts(tile)["counts"][: len(own)]
        firsts = (prefixes[:, :, None] == prefixes[:, None]).argmax(-1)
        counts = np.take_along_axis(counts, firsts[..., None], 1)
        is_before = counts.cumsum(-1) <= places[..., None]
        if is_before[..., -1].any():
            raise self.failure(UNSTEADY)
        prefixes = prefixes * _DIGITS + is_before.sum(-1).astype(self._prefix_type)
        if number + 1 < self._dtype.itemsize:
            yield Piece(f"prefixes{number + 1}", prefixes)
            yield Piece(f"places{number + 1}", places - (counts * is_before).sum(-1))
        else:
            yield Piece(self.outputs["dst"].buffer, _values_of(prefixes, self._dtype))


def _values_of(keys: Array, dtype: np.dtype[np.generic]) -> Array:
    """As `value_of` in std/headers/keys.cl."""
    keys, sign = keys.astype(f"u{dtype.itemsize}"), 1 << 8 * dtype.itemsize - 1
    if dtype.kind == "f":
        return np.where(keys & sign, keys ^ sign, ~keys).view(dtype)
    return (keys ^ sign if dtype.kind == "i" else keys).view(dtype)
