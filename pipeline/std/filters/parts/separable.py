"""A correlation for each of some axes of src."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.windows import axis_passes, mode_numbers


def build(step: StepBuilder) -> None:
    modes = mode_numbers(step)
    for number, (name, buffers) in enumerate(axis_passes(step, step.constant("passes"), like="dst")):
        window = {"axis": f"axes[{number}]", "taps": f"taps[{number}]", "before": f"befores[{number}]"}
        weights = {"weights": "weights", "first": f"firsts[{number}]"} if step.is_given("weights") else {}
        edge = {"mode": f"{list(modes)}[axes[{number}]]", "cval": "cval"}
        step.task(name=name, use="correlate_axis.toml", args={**buffers, **window, **weights, **edge})
