"""The tasks of `std:histogram`."""

from __future__ import annotations

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import FLOATS, count_type, group_size

REAL = "{'float' if src.dtype == 'float' else 'double'}"
_BAD_RANGE = "range must be [low, high], finite and in that order"


def build(step: StepBuilder) -> None:
    declare_program(step, "histogram.cl")
    step.require(step.value("bins >= 1"), "bins must be 1 or more")
    low, high = _limits(step)
    has_no_range = fold("==", step.length(step.value("range")), 0)
    measured = step.value("has_no_range and src.size > 0", has_no_range=has_no_range)
    add_counts(step, "counting/bins.toml", measured, low, high)
    step.task(name="widen", compute="dst = counts")


def declare_program(step: StepBuilder, file: str) -> None:
    step.program("histogram", ["elements.cl", file], SRC="{src.dtype}", DST=REAL, ITEMS=group_size(step, 256))


def add_counts(step: StepBuilder, counting: str, measured: Value, low: Value, high: Value) -> None:
    """Make `edges` and `counts`, and if the range is `measured` also `least` and `most`. `counting` is a path."""
    items = group_size(step, 256)
    step.buffer("least", like="src", shape=1)
    step.buffer("most", like="least")
    step.buffer("counts", dtype=count_type(step.constant("src.size")), shape="bins")
    step.task(name="range", when=measured, compute="least = min(src)\nmost = max(src)\n")
    step.task(
        name="edges",
        kernel="histogram_edges",
        args={"measured": measured, "low": low, "high": high},
        groups=f"ceil_div(bins + 1, {items})",
        local=items,
        access={"edges": "write"},
    )
    step.task(name="count", use=counting, args={"src": "src", "edges": "edges", "dst": "counts"})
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
