"""A library step whose every result element depends on a neighbourhood of its source."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.expr.values import Late
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.tiles.cuts import Direction, Margin, widest
from pipeline.tiles.cuttable import CannotCut, Cuts, Cuttable
from pipeline.tiles.drafts import TileDraft


class CutLocalStep(Cuttable):
    """A window is an array of its own to the step. So its edge mode is right where the data ends, and elsewhere spoils
    only the margin."""

    def __init__(self, use: op.StepUse, buffers: Mapping[str, Buffer]) -> None:
        super().__init__(use)
        assert not isinstance(use.tiling, str)
        self._use = use
        src, dst = dict(use.inputs)["src"], dict(use.outputs)["dst"]
        if any(view != buffers[view.buffer].view for view in (src, dst)):
            raise CannotCut("it works on a reshaped array")
        if src.buffer in (view.buffer for name, view in use.inputs if name != "src"):
            raise CannotCut("its src is also its window")
        self._src, self._dst = src.buffer, dst.buffer
        self._reaches: dict[Direction, int] = {}
        self.limit = "it needs the whole of each line that it works along"
        for axis, needed in enumerate(use.tiling):
            if needed and (isinstance(needed.reach, Late) or isinstance(needed.period, Late)):
                self.limit = "the size of its window is known only during the run"
            elif needed:
                axes, reach = {src.buffer: axis, dst.buffer: axis}, int(needed.reach)
                edges = "any" if not reach else "wrap" if needed.wraps else "ends"
                self._reaches[Direction(axes, edges, int(needed.period))] = reach  # type: ignore[arg-type]
        self.directions = list(self._reaches)
        self.effort = 1 + sum(self._reaches.values()) / 2

    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        reach = self._reaches[direction]
        old = [] if self._use.origin.when is True else [before[self._dst]]
        return {self._dst: widest([before[self._src].grown(reach, reach), *old])}

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        draft.add_step(self._use)
