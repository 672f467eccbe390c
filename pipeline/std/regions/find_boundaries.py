"""The tasks of `std:find_boundaries`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.ir.operations import Neighbourhood
from pipeline.std.grids import launch_on_grid, require_connectivity, require_value_of_src
from pipeline.std.rules import in_3_dimensions, require_1_to_3_dimensions
from pipeline.support.limits import STEP_ELEMENTS

_MODES = ("thick", "inner", "outer", "subpixel")  # numbered as in find_boundaries.cl


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    mode = step.constant("mode")
    step.require(mode in _MODES, "mode must be thick, inner, outer or subpixel, not {mode}")
    require_connectivity(step)
    require_value_of_src(step, "background")
    step.program("boundaries", ["elements.cl", "grid.cl", "find_boundaries.cl"], SRC="{src.dtype}")
    if mode != "subpixel":
        step.buffer("dst", like="src")
        step.is_local([Neighbourhood(1)] * len(step.shape("src")))
        launch_on_grid(step, "find_boundaries", "dst", mode=_MODES.index(mode))
        return
    shape = tuple(max(0, 2 * length - 1) for length in step.shape("src"))
    depth, height, width = in_3_dimensions(shape)
    step.require(depth * height * width <= STEP_ELEMENTS, f"dst would have more than {STEP_ELEMENTS:,} elements")
    step.buffer("dst", shape=shape)
    launch_on_grid(step, "find_cracks", "dst", [width, height, depth])
