"""`std:filter_labels` on tiles: one visit measures the labels' areas, and another renumbers them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from pipeline.ir import operations as op
from pipeline.ir.arrays import ViewRead
from pipeline.support.dtypes import Array, Numeric
from pipeline.tiles.cuts import Tile
from pipeline.tiles.cuttable import Cuts, Piece, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.measures.joined_steps import MOST_COUNTED, UNSTEADY, JoinedStep, assign, corner_of, first_element
from pipeline.tiles.measures.rows import RANKING_SCRATCH, all_labels


class CutFilterLabels(JoinedStep):
    filled = ("dst",)
    effort = 3.0

    def __init__(self, use: op.StepUse, around: Surroundings) -> None:
        super().__init__(use, around)
        self.scratch = RANKING_SCRATCH + 8 + 2 * self.inputs["src"].element.itemsize

    def visits(self, cuts: Cuts) -> int:
        return 2

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        inputs = {"src": self.padded_core(draft, "src")}
        if draft.visit == 0:
            labels, areas, count = self.part(
                draft, "measures/parts/label_areas", inputs, {}, "labels", "areas", "count"
            )
            draft.give_part("labels", labels, first_element(count))
            draft.give_part("areas", areas, first_element(count))
        else:
            inputs["numbers"] = draft.take_given("numbers", Numeric("int32"), (cast(int, inputs["src"].size) + 1,))
            renumbered, count = self.part(draft, "measures/parts/renumber", inputs, {}, "dst", "count")
            dst = draft.core_view(self.outputs["dst"].buffer)
            assign(draft, dst, ViewRead(corner_of(renumbered, dst.shape)))
            draft.give_part("count", count)

    def given(self, visit: Visit, tile: Tile) -> Mapping[str, Array]:
        if not visit.number:
            return {}
        rows = np.searchsorted(visit.notes["labels"], visit.parts(tile)["labels"].astype("int64"))
        # One more, since a table with no rows would be sent whole.
        return {"numbers": np.append(visit.notes["numbers"][rows], np.int32(0))}

    def join(self, visit: Visit) -> Iterator[Piece]:
        if visit.number:
            if [visit.parts(tile)["count"][0] for tile in visit.tiles] != visit.notes["counts"].tolist():
                raise self.failure(UNSTEADY)
            return
        labels = all_labels(visit.parts(tile)["labels"] for tile in visit.tiles)
        areas, counts = np.zeros(len(labels), "int64"), []
        for parts in map(visit.parts, visit.tiles):
            areas[np.searchsorted(labels, parts["labels"].astype("int64"))] += parts["areas"]
            counts.append(len(parts["areas"]))
        least, most = self.param(visit, "min_area", 0), self.param(visit, "max_area", ())
        is_kept = (areas >= least) & (areas <= (np.inf if most == () else most))
        if (count := np.count_nonzero(is_kept)) > MOST_COUNTED:
            raise self.failure(f"{count:,} labels are kept, more than a count of int32 can hold")
        yield Piece(self.outputs["count"].buffer, np.array([count], "int32"))
        yield Piece("labels", labels)
        yield Piece("numbers", np.cumsum(is_kept, dtype="int32") * is_kept)
        yield Piece("counts", np.array(counts))
