"""The tasks of `std:watershed`: the level at which the flood reaches each element, and then where it came from."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import (
    grid_of,
    grid_task,
    launch_on_grid,
    require_connectivity,
    require_labels,
    require_shape_of_src,
)
from pipeline.std.rules import WIDE, require_1_to_3_dimensions

# A round at least halves the pools that can still spill, and there are fewer than 2^31.
SPILL_ROUNDS = 33
# A round of sweeps takes a path round one more bend of a plateau. What they have not reached is a tie like any other.
SWEEP_ROUNDS = 128
# Lakes are crossed only in the first rounds, since those of a noisy image wind through all of it.
LAKE_ROUNDS = 4

_HEADERS = ["elements.cl", "grid.cl", "shared_words.cl", "forest.cl", "unite.cl", "watershed.cl"]


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    require_connectivity(step)
    require_labels(step, "markers")
    require_shape_of_src(step, "markers")
    types = {"SRC": "{src.dtype}", "DST": "{markers.dtype}"}
    if step.is_given("mask"):
        require_shape_of_src(step, "mask")
        types["MASK"] = "{mask.dtype}"
    height = "ulong" if step.constant("src.dtype") in WIDE else "uint"
    step.program("ends", [*_HEADERS, "keys.cl", "watershed_ends.cl"], HEIGHT=height, **types)
    step.program("flood", [*_HEADERS, "watershed_levels.cl", "watershed_paths.cl"], HEIGHT=height)
    held = {"heights levels": height, "roles links": "uchar", "parents pools exits outlets": "int", "distances": "uint"}
    for names, dtype in held.items():
        for name in names.split():
            step.buffer(name, like="src", dtype=dtype)

    launch_on_grid(step, "survey", "heights roles")
    _find_levels(step)
    _measure_plateaus(step)
    launch_on_grid(step, "point_back", "parents outlets")
    launch_on_grid(step, "join_stranded")
    launch_on_grid(step, "find_outlets")
    launch_on_grid(step, "attach_stranded")
    launch_on_grid(step, "paint", "dst")


def _find_levels(step: StepBuilder) -> None:
    launch_on_grid(step, "descend", "parents pools levels exits")
    step.buffer("spilled", dtype="int32", shape=1)
    body = [grid_task(step, kernel) for kernel in ("gather_pools", "find_exits", "spill")]
    step.task(name="flood", **{"for": f"turn in range({SPILL_ROUNDS})"}, until="spilled[0] <= turn", body=body)


def _measure_plateaus(step: StepBuilder) -> None:
    launch_on_grid(step, "find_shores", "distances links")
    step.buffer("swept", dtype="int32", shape=1)
    grid, body = grid_of(step), []
    for axis in range(grid[3]):
        lines = [min(1, length) if number == axis else length for number, length in enumerate(grid[:3])]
        task = grid_task(step, "sweep", "", lines, axis=axis, crosses_lakes=f"int(turn < {LAKE_ROUNDS})")
        body.append({"name": f"sweep_{'xyz'[axis]}", **task})
    loop = {"for": f"turn in range({SWEEP_ROUNDS})", "until": "swept[0] <= turn", "must_converge": False}
    step.task(name="share", **loop, body=body)
