"""The tasks of `std:median`."""

from __future__ import annotations

from math import prod
from typing import Any

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, require_1_to_5_dimensions
from pipeline.std.windows import (
    box_sizes,
    mode_number,
    neighbourhoods,
    passes_over,
    reach_before,
    require_short_loops,
    window_args,
)
from pipeline.support.dtypes import builtin_types

_LARGEST_SMALL_BOX = 49  # elements; a kernel is built for each such box
_FILES = ("elements.cl", "edges.cl", "keys.cl", "planes.cl", "median.cl")


def build(step: StepBuilder) -> None:
    require_1_to_5_dimensions(step)
    sizes, mode = box_sizes(step), mode_number(step)
    shape, items = step.shape("src"), group_size(step, 128)
    step.constant("size")
    step.require(prod(sizes) < 2**31, "size makes a box of too many elements")
    key_bits = 8 * builtin_types()[step.constant("src.dtype")].itemsize  # each look at least halves their range
    require_short_loops(step, (key_bits + 1) * passes_over(sizes))
    before = reach_before(step, sizes)
    step.is_local(neighbourhoods(sizes, before, [mode] * len(sizes)))
    window = window_args(shape, sizes, before)
    box = window.pop("box")
    is_small = prod(sizes) <= _LARGEST_SMALL_BOX
    fixed: dict[str, Any] = dict(zip(("BOX_Z", "BOX_Y", "BOX_X"), box if is_small else (1, 1, 1), strict=False))
    step.program("median", _FILES, SRC="{src.dtype}", DST="{src.dtype}", **fixed, IS_DEEP=len(shape) > 3)
    step.buffer("keys", like="src", dtype="key")

    def launch(kernel: str, when: bool, work: int, writes: str, **args: object) -> None:
        groups = ceil_div(work, items)
        step.task(kernel=kernel, when=when, args=args, groups=groups, local=items, access={writes: "write"})

    planes, height, width, _ = window["shape"]
    launch("median_small", is_small, planes * ceil_div(height, 4) * width, "dst", **window, mode=mode)
    launch("median_keys", not is_small, prod(shape), "keys", size=prod(shape))
    launch("median_large", not is_small, prod(shape), "dst", **window, box=box, mode=mode)
