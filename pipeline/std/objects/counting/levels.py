"""The counts of each level of some integers."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import group_size


def build(step: StepBuilder) -> None:
    step.is_joined_by("counts")
    items = group_size(step, 256)
    step.program("levels", ["levels.cl"], SRC="{src.dtype}", ITEMS=items)
    step.task(name="count", kernel="otsu_count", args={"counts": "dst"}, groups=f"ceil_div(src.size, {items * 128})")
