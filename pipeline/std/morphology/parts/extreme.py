"""A sliding minimum or maximum for each axis of src."""

from __future__ import annotations

from pipeline.expr.values import fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import require_1_to_5_dimensions
from pipeline.std.windows import axes_to_filter, axis_passes, box_sizes, mirrored, mode_numbers, reach_before


def build(step: StepBuilder) -> None:
    require_1_to_5_dimensions(step)
    sizes, modes = box_sizes(step), mode_numbers(step)
    before = reach_before(step, sizes)
    if step.constant("is_mirrored"):
        before = mirrored(sizes, before)
    axes = axes_to_filter([fold("==", size, 1) for size in sizes])
    for axis, (name, buffers) in zip(axes, axis_passes(step, len(axes), like="src"), strict=True):
        window = {"axis": axis, "size": sizes[axis], "before": before[axis], "mode": modes[axis]}
        step.task(
            name=name, use="extreme_axis.toml", args={**buffers, **window, "greatest": "greatest", "cval": "cval"}
        )
