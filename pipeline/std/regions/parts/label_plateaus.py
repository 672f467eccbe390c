"""Labels for the objects of `std:clear_border`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import launch_on_grid
from pipeline.std.regions.plateaus import declare_forest


def build(step: StepBuilder) -> None:
    declare_forest(step, "label_plateaus")
    step.buffer("ranks", dtype="int32", shape=prod(step.shape("src")))
    launch_on_grid(step, "seed_plateaus", "parents")
    launch_on_grid(step, "join_plateaus")
    launch_on_grid(step, "mark_roots", "dst")
    step.task(use="std:cumsum", args={"src": "dst", "dst": "ranks"})
    launch_on_grid(step, "number_plateaus", "dst count")
