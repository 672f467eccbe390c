"""Whether an item fits on its device, which must be known before any of it is read."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.diagnostics import SpecError, TooLarge
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.planner import Options, make_plan

_SURE_SHARE = 16  # a graph that takes so small a part of the device has room for whatever its plan adds


def fits(whole: Graph, once: Graph, parts: Sequence[Graph], options: Options) -> bool:
    """`once` runs first and by itself. The plans of the `parts` are on the device together."""
    targets = whole.targets.values()
    has_steps = any(isinstance(operation, op.StepUse) for operation in op.flatten(whole.operations))
    nbytes = sum(buffer.nbytes for buffer in whole.buffers.values())
    if not has_steps and nbytes * _SURE_SHARE <= min(target.max_allocation for target in targets):
        return True
    try:
        make_plan(once, options)
        needed = sum(make_plan(part, options).device_bytes for part in parts)
    except SpecError as error:
        return not isinstance(error, TooLarge)  # any other is told when the item's turn comes
    return needed <= sum(target.global_mem_size for target in targets)
