"""The tasks of `std:zoom`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.geometry.resampling import Resampling, require_finite


def build(step: StepBuilder) -> None:
    resampling, factors = Resampling(step), step.per_axis("zoom")
    step.constant("zoom")
    require_finite(step, "zoom", factors)
    step.require(
        step.value("0 <= min(factors) <= max(factors) < 2**31", factors=factors), "zoom must be from 0 to 2**31"
    )
    step.require(step.constant("grid_mode") in (False, True), "grid_mode must be true or false")

    lengths = step.shape("src")
    shape = tuple(round(length * factor) for length, factor in zip(lengths, factors, strict=True))
    # What is scaled is the whole extent of the cells, or else the distance from the first centre to the last.
    centre, less = (0.5, 0) if step.constant("grid_mode") else (0, 1)
    scales = [(old - less) / (new - less) if new != less else 1 for old, new in zip(lengths, shape, strict=True)]
    if all(factor == 1 for factor in factors):
        resampling.order = 0  # SciPy copies, so a NaN does not spread
    resampling.by_axis(shape, [0] * len(shape), scales, centre)
