"""The tasks of `std:clear_border`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import launch_on_grid, require_shape_of_src, require_value_of_src
from pipeline.std.regions.plateaus import declare_forest
from pipeline.std.rules import require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    step.require(step.value("0 <= buffer_size < inf and buffer_size % 1 == 0"), "buffer_size must be 0, 1, 2 or so on")
    require_value_of_src(step, "bgval")
    if step.is_given("mask"):
        require_shape_of_src(step, "mask")
        declare_forest(step, "clear_border", MASK="{mask.dtype}")
        border = {}
    else:
        shortest = min(step.shape("src"))
        message = f"buffer_size must be less than the shortest side of src, which is {shortest}"
        step.require(shortest == 0 or step.value(f"buffer_size < {shortest}"), message)
        declare_forest(step, "clear_border")
        border = {"layers": "int(buffer_size) + 1"}
    step.is_joined_by("clear_border")
    step.buffer("clears_zeros", dtype="int32", shape=1)
    launch_on_grid(step, "seed_objects", "parents", None, **border)
    launch_on_grid(step, "join_plateaus", connectivity="src.ndim")
    launch_on_grid(step, "clear_objects", "dst")
