"""What a tile has to load and store of each field."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pipeline.ir import operations as op
from pipeline.planner.blocking import boxes
from pipeline.planner.blocking.boxes import Box
from pipeline.planner.blocking.loops import GridField, StencilLoop
from pipeline.planner.blocking.stencils import Stencil
from pipeline.planner.linking.refusal import Refusal


def fields_of(loop: StencilLoop, stencils: Sequence[Stencil]) -> dict[str, GridField]:
    """Raises Refusal."""
    if other := next((each for each in stencils if each.grid != stencils[0].grid), None):
        raise Refusal(f"{stencils[0].code.body.name} and {other.code.body.name} work on different grids")
    fields, first_written = {}, _first_written(loop, stencils)
    for name, family in loop.families.items():
        uses = [use for stencil in stencils for use in stencil.uses.values() if use.field in family]
        elements = {use.element for use in uses}
        if len(elements) != 1:
            raise Refusal(f'its kernels take "{name}" as several types, or as none')
        renewed = first_written.get(name)
        if renewed and not all(boxes.holds(renewed, use.written) for use in uses if use.written):
            renewed = None
        fields[name] = GridField(elements.pop(), renewed, renewed != boxes.whole(stencils[0].grid))
    return fields


def _first_written(loop: StencilLoop, stencils: Sequence[Stencil]) -> Mapping[str, Box | None]:
    """The cells that a pass's first use of each field renews. A field goes by its name at the head of the pass."""
    found: dict[str, Box | None] = {}
    holds, following = {name: name for name in loop.fields}, iter(stencils)
    for step in loop.steps:
        if isinstance(step, op.Swap):
            first, second = step.first.buffer, step.second.buffer
            holds[first], holds[second] = holds[second], holds[first]
        else:
            for use in next(following).uses.values():
                found.setdefault(holds[use.field], use.written if use.renews else None)
    return found
