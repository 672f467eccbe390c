"""Operations that treat whole buffers element by element: fills, copies and swaps."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.tiles.cuts import Direction, Margin, widest
from pipeline.tiles.cuttable import CannotCut, Cuts, Cuttable
from pipeline.tiles.drafts import TileDraft

_VIEWS = {op.Fill: ("view",), op.Copy: ("source", "target"), op.Swap: ("first", "second")}


class CutBuffers(Cuttable):
    effort = 0.0

    def __init__(self, operation: op.Fill | op.Copy | op.Swap, buffers: Mapping[str, Buffer]) -> None:
        super().__init__(operation)
        views = {field: getattr(operation, field) for field in _VIEWS[type(operation)]}
        self._names = {field: view.buffer for field, view in views.items()}
        shapes = {view.shape for view in views.values()}
        if len(shapes) > 1 or any(view != buffers[view.buffer].view for view in views.values()):
            raise CannotCut("it moves elements between buffers of different layouts")
        self.directions = [Direction(dict.fromkeys(self._names.values(), axis)) for axis in range(len(*shapes))]

    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        names = list(self._names.values())
        match self.operation:
            case op.Fill():
                after = {names[0]: Margin()}
            case op.Copy():
                after = {names[1]: before[names[0]]}
            case _:
                after = {names[0]: before[names[1]], names[1]: before[names[0]]}
        if self.operation.origin.when is True:
            return after
        return {name: widest([margin, before[name]]) for name, margin in after.items()}

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        draft.add(replace(self.operation, **{field: draft.buffer(name).view for field, name in self._names.items()}))  # type: ignore[arg-type]
