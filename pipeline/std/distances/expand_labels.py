"""The tasks of `std:expand_labels`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.distances.nearest import are_units, element_sizes, search_each_axis
from pipeline.std.rules import require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    step.require(step.value("distance >= 0"), "distance must be 0 or more")
    sizes = element_sizes(step, "spacing")
    reach = step.value("distance")
    if are_units(sizes):
        # The greatest whole number whose root, as it is rounded, is within the distance.
        square = step.value("int(min(distance, 2**31) ** 2)")
        reach = step.value("n + 1 if sqrt(n + 1) <= distance else n - 1 if sqrt(n) > distance else n", n=square)
    search_each_axis(step, sizes, {"DST": "{src.dtype}", "CARRIES_LABELS": 1}, {"reach": reach})
