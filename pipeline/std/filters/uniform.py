"""The tasks of `std:uniform`."""

from __future__ import annotations

from pipeline.expr.values import fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import require_1_to_5_dimensions
from pipeline.std.windows import axes_to_filter, box_sizes, reach_before


def build(step: StepBuilder) -> None:
    require_1_to_5_dimensions(step)
    sizes = box_sizes(step)
    before = reach_before(step, sizes)
    axes = axes_to_filter([fold("==", size, 1) for size in sizes])
    windows = {"axes": axes, "taps": [sizes[axis] for axis in axes], "befores": [before[axis] for axis in axes]}
    step.task(
        name="mean",
        use="parts/separable.toml",
        args={"src": "src", "dst": "dst", "passes": len(axes), **windows, "mode": "mode", "cval": "cval"},
    )
