"""The tasks of `std:filter_labels`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import launch_on_grid, require_labels
from pipeline.std.measures.ranks import most_labels, rank_labels, strips_of
from pipeline.std.rules import require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    require_labels(step, "src")
    most = step.value("inf if max_area == [] else max_area")
    step.require(step.value("min_area <= most", most=most), "min_area must be a number, and no more than max_area")
    step.is_joined_by("filter_labels")
    limits = {
        "least": step.value("ceil(clip(min_area, 0, 2**31 - 1))"),
        "most": step.value("floor(clip(most, 0, 2**31 - 1))", most=most),
    }
    room = rank_labels(step, ["filter_labels.cl"])
    step.buffer("numbers", dtype="int32", shape=max(1, most_labels(step)))
    launch_on_grid(step, "count_areas", "", strips_of(step), areas="numbers", **room)
    step.task(kernel="number_kept", args=limits, groups=1, access={"count": "write"})
    step.task(kernel="renumber", args=room, **{"global": prod(step.shape("src"))}, access={"dst": "write"})
