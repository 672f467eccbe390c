"""A sliding minimum or maximum for each axis of src."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import axis_passes, require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    sizes = step.per_axis("size")
    step.require(step.value("min(sizes) >= 1", sizes=sizes), "size must be 1 or more")
    for axis, (name, buffers) in enumerate(axis_passes(step, like="src")):
        args = {**buffers, "axis": axis, "size": sizes[axis], "greatest": "greatest", "mode": "{mode}", "cval": "cval"}
        step.task(name=name, use="extreme_axis.toml", args=args)
