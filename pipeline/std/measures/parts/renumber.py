"""The second half of `std:filter_labels`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.measures.ranks import rank_labels


def build(step: StepBuilder) -> None:
    room = rank_labels(step, ["filter_labels.cl"], folder="../")
    step.task(kernel="renumber", args=room, **{"global": prod(step.shape("src"))}, access={"dst": "write"})
    step.task(compute="count = found[3:]")
