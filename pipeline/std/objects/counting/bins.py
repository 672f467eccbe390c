"""The counts of a histogram."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.objects.histogram import declare_program
from pipeline.std.rules import group_size


def build(step: StepBuilder) -> None:
    step.is_joined_by("counts")
    declare_program(step, "../histogram.cl")
    groups = f"ceil_div(src.size, {group_size(step, 256) * 128})"
    step.task(name="count", kernel="histogram_count", args={"counts": "dst", "bins": "dst.size"}, groups=groups)
