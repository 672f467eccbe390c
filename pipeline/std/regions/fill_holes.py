"""The tasks of `std:fill_holes`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import launch_on_grid, require_connectivity
from pipeline.std.regions.plateaus import declare_forest
from pipeline.std.rules import require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    require_connectivity(step)
    step.is_joined_by("fill_holes")
    declare_forest(step, "fill_holes")
    launch_on_grid(step, "seed_holes", "parents")
    launch_on_grid(step, "join_plateaus")
    launch_on_grid(step, "fill_holes", "dst")
