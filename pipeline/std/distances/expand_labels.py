"""The tasks of `std:expand_labels`."""

from __future__ import annotations

from pipeline.expr.values import Value
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.ir.operations import Neighbourhood
from pipeline.std.distances.nearest import are_units, element_sizes, search_each_axis
from pipeline.std.rules import require_1_to_3_dimensions
from pipeline.support.limits import STEP_ELEMENTS


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    step.require(step.value("distance >= 0"), "distance must be 0 or more")
    sizes = element_sizes(step, "spacing")
    reach = step.value("distance")
    if _has_ties_apart_from_rounding(step, sizes):
        lengths = zip(sizes, step.shape("src"), strict=True)
        reaches = (step.value("int(min(distance / size * 1.000001, n))", size=size, n=n) for size, n in lengths)
        step.is_local(map(Neighbourhood, reaches))
    else:
        message = f"with this spacing it cannot run in tiles, so src may have up to {STEP_ELEMENTS:,} elements"
        step.require(step.value(f"src.size <= {STEP_ELEMENTS}"), message)
    if are_units(sizes):
        # The greatest whole number whose root, as it is rounded, is within the distance.
        square = step.value("int(min(distance, 2**31) ** 2)")
        reach = step.value("n + 1 if sqrt(n + 1) <= distance else n - 1 if sqrt(n) > distance else n", n=square)
    search_each_axis(step, sizes, {"DST": "{src.dtype}", "CARRIES_LABELS": 1}, {"reach": reach})


def _has_ties_apart_from_rounding(step: StepBuilder, sizes: tuple[Value, ...]) -> bool:
    """Whether one step outweighs the rounding of any cost. Which label wins then depends on nothing far away."""
    if are_units(sizes):
        return True
    if not all(isinstance(size, int | float) for size in sizes):
        return False
    longest = sum((size * length) ** 2 for size, length in zip(sizes, step.shape("src"), strict=True))
    return bool(longest < min(sizes) ** 2 * 2 ** (48 if step.target.has_double else 19))
