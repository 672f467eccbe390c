"""The tasks of `std:shift`."""

from __future__ import annotations

from pipeline.expr.values import fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.geometry.resampling import Resampling, require_finite


def build(step: StepBuilder) -> None:
    resampling, shifts = Resampling(step), step.per_axis("shift")
    require_finite(step, "shift", shifts)
    resampling.by_axis(step.shape("src"), [fold("negative", shift) for shift in shifts], [1] * len(shifts))
