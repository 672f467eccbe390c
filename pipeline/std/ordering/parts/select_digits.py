"""What a radix selection does on one tile."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.ordering.parts.select import declare_selection
from pipeline.std.rules import ceil_div


def build(step: StepBuilder) -> None:
    size, (lines, wanted) = step.constant("src.size"), step.shape("prefixes")
    span = declare_selection(step, wanted, size)
    tiles = ceil_div(size // lines, span)
    step.task(kernel="select_count", args={"counts": "dst", "tiles": tiles, "span": span}, groups=lines * tiles)
