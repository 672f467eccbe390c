"""A correlation for each axis of src."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import axis_passes, require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    for number, (name, buffers) in enumerate(axis_passes(step, like="dst")):
        window = {"axis": f"axes[{number}]", "first": f"firsts[{number}]", "taps": f"taps[{number}]"}
        args = {**buffers, "weights": "weights", **window, "mode": "{mode}", "cval": "cval"}
        step.task(name=name, use="correlate_axis.toml", args=args)
