"""Erosions and dilations by a box, a ball or a footprint."""

from __future__ import annotations

from functools import reduce
from math import prod

from pipeline.expr.values import Late, Value, fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, require_1_to_5_dimensions
from pipeline.std.strips import launch_strips
from pipeline.std.windows import (
    box_sizes,
    mirrored,
    mode_number,
    mode_numbers,
    neighbourhoods,
    reach_before,
    require_each,
    require_short_loops,
    whole_numbers,
    window_args,
)

_ROWS = 8  # that a work-item makes; sweep.cl is written for this many
_CPU_LANES = 8  # elements side by side that it makes on a CPU, in rows of at least twice as many
_SMALL_BOX = 9  # up to this height and this many columns, one sweep is cheaper than a pass for each axis
_BLOCK = 8  # rows that a first pass joins, for a tall footprint
_TALL = 25  # rows, from which that pass pays
_MOST_RUNS = 1 << 18  # of a ball; room for them all is kept if its radius is late
_MOST_BALL_BOX = 1 << 27  # elements of the box round a ball, which one work-group scans


def add_passes(step: StepBuilder, *passes: tuple[str, str, str]) -> None:
    """Each pass is "erode" or "dilate", with its source and its target. A target other than dst is declared here."""
    require_1_to_5_dimensions(step)
    given = [name for name in ("size", "radius") if step.value(name) != ()] + ["footprint"] * step.is_given("footprint")
    step.require(len(given) <= 1, f"give only one of {' and '.join(given)}")
    kind = given[0] if given else "size"
    sizes = _sizes(step, kind) if given else (3,) * len(step.shape("src"))
    for _, _, target in passes:
        if target != "dst":
            step.buffer(target, like="src")

    axes = neighbourhoods(sizes, reach_before(step, sizes), mode_numbers(step))
    step.is_local(axis._replace(reach=fold("*", axis.reach, len(passes))) for axis in axes)

    if _is_separable(step, kind, sizes):
        for name, source, target in passes:
            box = {"size": sizes, "origin": "origin", "mode": "mode", "cval": "cval"}
            sense = {"greatest": name == "dilate", "is_mirrored": name == "dilate"}
            step.task(name=name, use="parts/extreme.toml", args={"src": source, "dst": target, **box, **sense})
        return
    mode, shape, before = mode_number(step), step.shape("src"), reach_before(step, sizes)
    if len(shape) == 1:  # runs lie along the last axis but one
        shape, sizes, before = (*shape, 1), (*sizes, 1), (*before, 0)
    _find_runs(step, kind, window_args(shape, sizes, before))
    for name, source, target in passes:
        window = window_args(shape, sizes, mirrored(sizes, before) if name == "dilate" else before)
        _sweep(step, name, source, target, {**window, "mode": mode})


def _sizes(step: StepBuilder, kind: str) -> tuple[Value, ...]:
    """Of the box round the footprint."""
    if kind == "size":
        return box_sizes(step)
    if kind == "footprint":
        step.require(
            step.value("footprint.ndim == src.ndim and footprint.size > 0"),
            "footprint must be {src.ndim}-D, as src is, and not empty",
        )
        return step.shape("footprint")
    sizes = tuple(fold("+", fold("*", radius, 2), 1) for radius in whole_numbers(step, "radius", 0))
    step.shape("src")
    volume = reduce(lambda left, right: fold("*", left, right), sizes)
    columns = fold("//", volume, sizes[max(0, len(sizes) - 2)])
    require_each(
        step,
        [
            fold("<=", volume, _MOST_BALL_BOX),
            fold("<=", columns, _MOST_RUNS),
            *(fold("<", one, 2**20) for one in sizes),
        ],
        "radius is too large for a ball; use size, for a box",
    )
    return sizes


def _is_separable(step: StepBuilder, kind: str, sizes: tuple[Value, ...]) -> bool:
    if kind == "footprint":
        return False
    if len(step.shape("src")) == 1 or any(isinstance(size, Late) for size in sizes):
        return kind == "size" or len(sizes) == 1
    if sum(size > 1 for size in sizes) <= 1:
        return True
    is_small = max(sizes[-2], prod(sizes) // sizes[-2]) <= _SMALL_BOX
    return kind == "size" and (not is_small or isinstance(step.constant("mode"), tuple))


def _find_runs(step: StepBuilder, kind: str, window: dict[str, list[Value]]) -> None:
    planes, height, width, _ = window["box"]
    items, files = group_size(step, 256), ["elements.cl", "parts/runs.cl"]
    args: dict[str, Value] = {"box": window["box"]}
    runs = columns = fold("*", planes, width)  # the most that there can be
    if kind == "footprint":
        step.program("runs", files, DST="int", ITEMS=items, FOOTPRINT="{footprint.dtype}")
        step.ensure("count[0] > 0", "footprint is all zeros")
        runs = columns * ceil_div(height, 2)
    else:
        step.program("runs", files, DST="int", ITEMS=items)
        args |= {"stack": window["stack"], "is_ball": kind == "radius"}
    require_short_loops(step, fold("+", fold("*", columns, height), fold("*", runs, 2 * _ROWS)))
    step.buffer("runs", dtype="int4", shape=_MOST_RUNS if isinstance(runs, Late) else runs)
    step.buffer("count", dtype="int32", shape=1)
    step.task(name="runs", kernel="find_runs", args=args, groups=1, access={"count": "write"})


def _sweep(step: StepBuilder, name: str, source: str, target: str, args: dict[str, Value]) -> None:
    ndim, is_dilation = len(step.shape("src")), name == "dilate"
    planes, height, width, _ = args["shape"]
    in_vectors = (
        step.target.is_cpu and not step.target.cuts_loops_short
    )  # llvmpipe makes its own, and builds ours slowly
    lanes = _CPU_LANES if in_vectors and width >= 2 * _CPU_LANES else 1
    step.program(
        name,
        ["elements.cl", "edges.cl", "keys.cl", "planes.cl", "strips.cl", "parts/sweep.cl"],
        SRC="{src.dtype}",
        DST="{src.dtype}",
        GREATEST=is_dilation,
        IS_DEEP=ndim > 3,
        ROWS=_ROWS,
        LANES=lanes,
    )
    is_tall, blocks = fold(">=", args["box"][1], _TALL), source
    if is_tall is not False:
        blocks = f"{name}_blocks"
        step.buffer(blocks, like="src")
        window = {"axis": max(0, ndim - 2), "size": _BLOCK, "before": 0, "greatest": is_dilation}
        step.task(
            name=blocks, use="parts/extreme_axis.toml", when=is_tall, args={"src": source, "dst": blocks, **window}
        )
    buffers = {"src": source, "blocks": blocks, "dst": target, "block": fold("if", is_tall, _BLOCK, 1)}
    strips = planes, height, ceil_div(width, lanes)
    launch_strips(step, strips, _ROWS, args | buffers, name=name, kernel=f"{name}.sweep_runs")
