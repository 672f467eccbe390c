"""The tasks of `std:convolve`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, require_1_to_5_dimensions
from pipeline.std.windows import (
    mirrored,
    mode_number,
    neighbourhoods,
    passes_over,
    reach_before,
    require_short_loops,
    window_args,
)


def build(step: StepBuilder) -> None:
    require_1_to_5_dimensions(step)
    step.require(
        step.value("weights.ndim == src.ndim and weights.size > 0"),
        "weights must be {src.ndim}-D, as src is, and not empty",
    )
    mode = mode_number(step)

    shape, box = step.shape("src"), step.shape("weights")
    require_short_loops(step, passes_over(box))
    before = mirrored(box, reach_before(step, box))
    step.is_local(neighbourhoods(box, before, [mode] * len(box)))
    window = window_args(shape, box, before)
    planes, height, width, _ = window["shape"]
    strips, items = planes * ceil_div(height, 4) * width, group_size(step, 256)
    files = ["elements.cl", "edges.cl", "planes.cl", "convolve.cl"]
    step.program(
        "convolve", files, SRC="{src.dtype}", DST="{dst.dtype}", WEIGHT="{weights.dtype}", IS_DEEP=len(shape) > 3
    )
    step.task(
        kernel="convolve",
        args={**window, "mode": mode},
        groups=ceil_div(strips, items),
        local=items,
        access={"dst": "write"},
    )
