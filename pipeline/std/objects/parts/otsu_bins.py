"""Otsu's threshold of floats, from a histogram over their range."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.objects.histogram import REAL, add_counts, declare_program
from pipeline.std.rules import group_size


def build(step: StepBuilder) -> None:
    declare_program(step, "../histogram.cl")
    step.buffer("edges", dtype="real", shape="bins + 1")
    step.buffer("sizes", dtype="float32", shape=[2, "bins"])
    step.buffer("moments", like="sizes", dtype="real")
    add_counts(step, "../counting/bins.toml", True, 0, 1)
    types = {"SRC": "{src.dtype}", "DST": REAL, "COUNT": "{counts.dtype}"}
    step.program("otsu", ["elements.cl", "otsu.cl", "otsu_bins.cl"], "", **types, ITEMS=group_size(step, 64))
    step.task(name="sums", kernel="otsu_sums", local=1, access={"sizes": "write", "moments": "write"}, **{"global": 2})
    step.task(name="threshold", kernel="otsu_bins", groups=1, access={"dst": "write"})
