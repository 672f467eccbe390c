"""The tasks of `std:local_maxima`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import launch_on_grid, require_connectivity
from pipeline.std.regions.plateaus import declare_forest
from pipeline.std.rules import require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    connectivity = require_connectivity(step, "src.ndim if connectivity == [] else connectivity")
    declare_forest(step, "local_maxima")
    step.buffer("least", like="src", shape=1)
    step.task(name="least", when="src.size > 0", compute="least = min(src)")
    launch_on_grid(step, "seed_maxima", "parents", connectivity=connectivity, rim="0 if allow_borders else 1")
    launch_on_grid(step, "join_plateaus", connectivity=connectivity)
    launch_on_grid(step, "mark_maxima", "dst")
