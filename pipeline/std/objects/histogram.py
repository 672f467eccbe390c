"""The tasks of `std:histogram`."""

from __future__ import annotations

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import FLOATS, group_size

_BAD_RANGE = "range must be [low, high], finite and in that order"


def build(step: StepBuilder) -> None:
    items = group_size(step, 256)
    real = "{'float' if src.dtype == 'float' else 'double'}"
    step.program("histogram", ["elements.cl", "histogram.cl"], SRC="{src.dtype}", DST=real, ITEMS=items)
    step.require(step.value("bins >= 1"), "bins must be 1 or more")
    low, high = _limits(step)

    measured = step.value("range == [] and src.size > 0")
    step.buffer("least", like="src", shape=1)
    step.buffer("most", like="least")
    step.buffer("counts", dtype="uint32", shape="bins")
    step.task(name="range", when=measured, compute="least = min(src)\nmost = max(src)\n")
    step.task(
        name="edges",
        kernel="histogram_edges",
        args={"measured": measured, "low": low, "high": high},
        groups=f"ceil_div(bins + 1, {items})",
        local=items,
        access={"edges": "write"},
    )
    step.task(
        name="count", kernel="histogram_count", args={"size": "src.size"}, groups=f"ceil_div(src.size, {items * 128})"
    )
    step.task(name="widen", compute="dst = counts")
    if step.value("src.dtype") in FLOATS:
        _ensure_finite_range(step, measured)


def _limits(step: StepBuilder) -> tuple[Value, Value]:
    """The ends of the given range, or of one that stands in for the data's."""
    limits = step.value("[0, 1] if range == [] else range")
    step.require(fold("==", step.length(limits), 2), _BAD_RANGE)
    low, high = fold("item", limits, 0), fold("item", limits, 1)
    step.require(step.value("-inf < low <= high < inf", low=low, high=high), _BAD_RANGE)
    # The type of edges comes from the program, so this is tested once the step is built.
    extent = step.written(step.value("max(high - low, -low, high)", low=low, high=high))
    step.require(
        f"{extent} <= (3.4028234e38 if edges.dtype == 'float' else 1.7976931348623157e308)",
        "range is too wide for edges of {edges.dtype}",
    )
    return low, high


def _ensure_finite_range(step: StepBuilder, measured: Value) -> None:
    is_given = step.written(fold("not", measured))
    no_range = "so it has no range to divide into bins"
    step.ensure(
        f"{is_given} or not isnan(most[0])", f"src holds NaN, {no_range}; replace it first, as in where(isnan(a), 0, a)"
    )
    step.ensure(
        f"{is_given} or -inf < least[0] and most[0] < inf",
        f"src holds infinity, {no_range}; limit it first, as in clip(a, low, high)",
    )
    step.ensure(
        f"{is_given} or most[0] - least[0] < inf", "the range of src is too wide for {src.dtype}; scale it down first"
    )
