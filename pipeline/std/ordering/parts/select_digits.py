"""What a radix selection does on one tile."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.ordering.parts.select import declare_selection
from pipeline.std.rules import ceil_div


def build(step: StepBuilder) -> None:
    size = step.constant("src.size")
    span = declare_selection(step, step.constant("prefixes.size"), size)
    args = {"counts": "dst", "length": "size", "tiles": ceil_div(size, span), "span": span}
    step.task(kernel="select_count", args=args, groups=ceil_div(size, span))
