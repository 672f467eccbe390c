"""Steps that count elements, whatever their places. The host adds up the tiles' counts in 64 bits."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from pipeline.expr.values import Value
from pipeline.frontend.resolve.context.spec_files import STANDARD_LIBRARY
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.support.dtypes import Array
from pipeline.tiles.cuttable import Cuts, Piece, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.joined_steps import JoinedStep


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
        parts = (visit.parts(tile)["counts"] for tile in visit.tiles)
        total = next(parts).astype("float64" if "weights" in self.inputs else "int64")
        for part in parts:
            total += part
        return total


class CutSums(CutCounts):
    """`bincount`. The zeros after a core fall in the first bin, where they weigh nothing or are taken off again."""

    alike = ("weights",)

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        self.count(draft, {name: self.packed_core(draft, name)[0] for name in self.inputs}, {})

    def total(self, visit: Visit) -> Array:
        total, along = super().total(visit), self.by_axis(visit.cuts)
        if "weights" not in self.inputs:
            core = [min(size, along[axis].core) if axis in along else size for axis, size in enumerate(self.shape)]
            total[:1] -= len(visit.tiles) * np.prod(core) - np.prod(self.shape)
        return total
