"""The tasks of `std:regionprops`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import grid_task, launch_on_grid, require_labels, require_shape_of_src
from pipeline.std.measures.ranks import most_labels, rank_labels, strips_of


def build(step: StepBuilder) -> None:
    step.require(step.value("2 <= src.ndim <= 3"), "src must have 2 or 3 dimensions, not {src.ndim}")
    require_labels(step, "src")
    asked = step.constant("max_rows")
    step.require(asked == () or (isinstance(asked, int) and asked >= 0), "max_rows must be 0, 1, 2 or so on")
    has_intensity, shape = step.is_given("intensity"), step.shape("src")
    if has_intensity:
        require_shape_of_src(step, "intensity")
    rows = min(most_labels(step), max(2**20, prod(shape) // 64) if asked == () else asked)

    is_of_a_tile = step.constant("_of_a_tile")
    if not is_of_a_tile:
        step.is_joined_by("regionprops")

    types = {"INTENSITY": "{intensity.dtype}"} if has_intensity else {}
    types |= {"OF_A_TILE": "1"} if is_of_a_tile else {}
    sizes = rank_labels(step, ["tallies.cl", "regionprops.cl"], "", NDIM=len(shape), **types) | {"rows": rows}
    step.buffer("tallies", dtype="Tally", shape=rows)
    step.buffer("dst", dtype="Region", shape=rows)
    written = {"tallies": "write", "count": "write"}
    step.task(kernel="start_tallies", args={"rows": rows}, **{"global": max(1, rows)}, access=written)
    launch_on_grid(step, "tally_shapes", "", strips_of(step), **sizes)
    if has_intensity:
        for name, of_deviations in (("sum", 0), ("sum_deviations", 1)):
            task = grid_task(step, "tally_intensities", "", strips_of(step), of_deviations=of_deviations, **sizes)
            step.task(name=name, **task)
    step.task(kernel="write_table", **{"global": rows}, access={"dst": "write"})
    if rows < most_labels(step):
        holder = "one tile of src has more labels than its" if is_of_a_tile else "src has more labels than the table's"
        step.ensure(f"found[3] <= {rows}", f"{holder} {rows} rows; raise max_rows")
