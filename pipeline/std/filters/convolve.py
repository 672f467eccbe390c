"""The tasks of `std:convolve`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, in_3_dimensions, mode_number, require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    step.require(
        step.value("weights.ndim == src.ndim and weights.size > 0"),
        "weights must be {src.ndim}-D, as src is, and not empty",
    )
    mode = mode_number(step)

    shape, box = in_3_dimensions(step.shape("src")), in_3_dimensions(step.shape("weights"))
    strips, items = shape[0] * ceil_div(shape[1], 4) * shape[2], group_size(step, 256)
    files = ["elements.cl", "edges.cl", "convolve.cl"]
    step.program("convolve", files, SRC="{src.dtype}", DST="{dst.dtype}", WEIGHT="{weights.dtype}")
    step.task(
        kernel="convolve",
        args={"shape": [*shape, 0], "box": [*box, 1], "mode": mode},
        groups=ceil_div(strips, items),
        local=items,
        access={"dst": "write"},
    )
