"""Library steps that measure a whole array, from the parts that its tiles give."""

from __future__ import annotations

from collections.abc import Callable

from pipeline.ir import operations as op
from pipeline.tiles.cuttable import Cuttable, Surroundings
from pipeline.tiles.measures.borders import CutClearBorder, CutFillHoles
from pipeline.tiles.measures.counts import CutCounts, CutSums
from pipeline.tiles.measures.filtering import CutFilterLabels
from pipeline.tiles.measures.labels import CutLabel
from pipeline.tiles.measures.regions import CutRegionprops
from pipeline.tiles.measures.selection import CutSelection

# By the name that a step gives to `is_joined_by`. Each may raise CannotCut.
JOINERS: dict[str, Callable[[op.StepUse, Surroundings], Cuttable]] = {
    "label": CutLabel,
    "fill_holes": CutFillHoles,
    "clear_border": CutClearBorder,
    "regionprops": CutRegionprops,
    "filter_labels": CutFilterLabels,
    "counts": CutCounts,
    "sums": CutSums,
    "select": CutSelection,
}
