"""The tasks of `std:distance_transform`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.distances.nearest import element_sizes, search_each_axis, widest_float
from pipeline.std.rules import require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    if step.value("_type == 'wide'"):
        step.buffer("dst", dtype=widest_float(step))
    require_1_to_3_dimensions(step)
    step.require(step.value("_type in ['wide', 'float32', 'float64']"), "dst must hold float32 or float64, not {_type}")
    sizes = element_sizes(step, "sampling")
    depth_size, height_size, _ = (1, 1, *sizes)[-3:]
    search_each_axis(step, sizes, {"DST": "{dst.dtype}"}, {"depth_size": depth_size, "height_size": height_size})
