"""Steps that count elements, whatever their places. The host adds up the tiles' counts in 64 bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from pipeline.expr.values import Value, items_of
from pipeline.frontend.resolve.context.spec_files import STANDARD_LIBRARY
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Numeric
from pipeline.tiles.cuts import Tile
from pipeline.tiles.cuttable import Cuts, Piece, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.joined_steps import UNSTEADY, JoinedStep


def _added_up(visit: Visit) -> Array:
    parts = (visit.parts(tile)["counts"] for tile in visit.tiles)
    first = next(parts)
    total = first.astype("float64" if first.dtype.kind == "f" else "int64")
    for part in parts:
        total += part
    return total


class CutCounts(JoinedStep):
    """The step itself runs on each core. It takes the number of elements that count as `size`."""

    ignores_shape = True

    def __init__(self, use: op.StepUse, around: Surroundings) -> None:
        super().__init__(use, around)
        self.scratch = sum(self.inputs[name].element.itemsize for name in ("src", *self.alike) if name in self.inputs)

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        src, size = self.packed_core(draft, "src")
        others = {name: draft.buffer(view.buffer).view for name, view in self.inputs.items() if name != "src"}
        self.count(draft, others | {"src": src}, {"size": size})

    def count(self, draft: TileDraft, inputs: Mapping[str, View], params: dict[str, Value]) -> None:
        step = self.use.spec.relative_to(STANDARD_LIBRARY).with_suffix("").as_posix()
        params = self.params | params | ({} if "weights" in inputs else {"_type": "uint32"})
        draft.give_part("counts", *self.part(draft, step, inputs, params, "dst"))

    def join(self, visit: Visit) -> Iterator[Piece]:
        yield Piece(self.outputs["dst"].buffer, self.total(visit).astype(self.outputs["dst"].scalar))

    def total(self, visit: Visit) -> Array:
        return _added_up(visit)


class CutSums(CutCounts):
    """`bincount`. The zeros after a core fall in the first bin, where they weigh nothing or are taken off again."""

    alike = ("weights",)

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        self.count(draft, {name: self.packed_core(draft, name)[0] for name in self.inputs}, {})

    def total(self, visit: Visit) -> Array:
        total, along = _added_up(visit), self.by_axis(visit.cuts)
        if "weights" not in self.inputs:
            core = [min(size, along[axis].core) if axis in along else size for axis, size in enumerate(self.shape)]
            total[:1] -= len(visit.tiles) * np.prod(core) - np.prod(self.shape)
        return total


class CutSelection(JoinedStep):
    """A radix selection from a whole array. Each visit finds one more byte of the wanted elements' keys."""

    ignores_shape = True

    def __init__(self, use: op.StepUse, around: Surroundings) -> None:
        super().__init__(use, around)
        self._dtype = np.dtype(self.inputs["src"].scalar)
        self._prefix_type = "uint64" if self._dtype.itemsize == 8 else "uint32"
        self._wanted = len(items_of(self.params["places"]))
        self.scratch = self._dtype.itemsize

    def visits(self, cuts: Cuts) -> int:
        return self._dtype.itemsize

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        src, size = self.packed_core(draft, "src")
        inputs = {"src": src, "prefixes": draft.take_given("prefixes", Numeric(self._prefix_type), (self._wanted,))}
        params = {"size": size, "shift": 8 * (self._dtype.itemsize - 1 - draft.visit)}
        draft.give_part("counts", *self.part(draft, "ordering/parts/select_digits", inputs, params, "dst"))

    def given(self, visit: Visit, tile: Tile) -> Mapping[str, Array]:
        return {"prefixes": self._prefixes(visit)}

    def _prefixes(self, visit: Visit) -> Array:
        return visit.notes[f"prefixes{visit.number}"] if visit.number else np.zeros(self._wanted, self._prefix_type)

    def join(self, visit: Visit) -> Iterator[Piece]:
        prefixes, number = self._prefixes(visit), visit.number
        places = visit.notes[f"places{number}"] if number else np.array(self.param(visit, "places", ()), "int64")
        counts = _added_up(visit)[(prefixes[:, None] == prefixes).argmax(1)]
        is_before = counts.cumsum(1) <= places[:, None]
        if is_before[:, -1].any():
            raise self.failure(UNSTEADY)
        prefixes = prefixes * 256 + is_before.sum(1).astype(self._prefix_type)
        if number + 1 < self._dtype.itemsize:
            yield Piece(f"prefixes{number + 1}", prefixes)
            yield Piece(f"places{number + 1}", places - (counts * is_before).sum(1))
        else:
            yield Piece(self.outputs["dst"].buffer, _values_of(prefixes, self._dtype)[None])


def _values_of(keys: Array, dtype: np.dtype[np.generic]) -> Array:
    """As `value_of` in std/headers/keys.cl."""
    keys, sign = keys.astype(f"u{dtype.itemsize}"), 1 << 8 * dtype.itemsize - 1
    if dtype.kind == "f":
        return np.where(keys & sign, keys ^ sign, ~keys).view(dtype)
    return (keys ^ sign if dtype.kind == "i" else keys).view(dtype)
