"""The first half of `std:filter_labels`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import launch_on_grid
from pipeline.std.measures.ranks import most_labels, rank_labels, strips_of


def build(step: StepBuilder) -> None:
    room = rank_labels(step, ["filter_labels.cl"], folder="../")
    for name in ("labels", "areas"):
        step.buffer(name, shape=most_labels(step))
    launch_on_grid(step, "count_areas", "", strips_of(step), **room)
    step.task(kernel="list_labels", args=room, **{"global": prod(step.shape("src"))}, access={"count": "write"})
