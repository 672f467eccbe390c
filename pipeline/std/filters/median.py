"""The tasks of `std:median`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, in_3_dimensions, mode_number, require_1_to_3_dimensions

_LARGEST_SMALL_BOX = 49  # elements; a kernel is built for each such box
_FILES = ("elements.cl", "edges.cl", "keys.cl", "median.cl")


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    sizes = step.per_axis("size")
    step.require(step.value("min(sizes) >= 1", sizes=sizes), "size must be 1 or more")
    mode = mode_number(step)

    shape, items = in_3_dimensions(step.shape("src")), group_size(step, 128)
    step.constant("size")
    box = in_3_dimensions(sizes)
    is_small = prod(box) <= _LARGEST_SMALL_BOX
    depth, height, width = map(int, box) if is_small else (1, 1, 1)
    step.program("median", _FILES, SRC="{src.dtype}", DST="{src.dtype}", BOX_Z=depth, BOX_Y=height, BOX_X=width)
    step.buffer("keys", like="src", dtype="key")

    def launch(kernel: str, when: bool, work: int, writes: str, **args: object) -> None:
        groups = ceil_div(work, items)
        step.task(kernel=kernel, when=when, args=args, groups=groups, local=items, access={writes: "write"})

    strips = shape[0] * ceil_div(shape[1], 4) * shape[2]
    launch("median_small", is_small, strips, "dst", shape=[*shape, 0], mode=mode)
    launch("median_keys", not is_small, prod(shape), "keys", size=prod(shape))
    launch("median_large", not is_small, prod(shape), "dst", shape=[*shape, 0], box=[*box, 0], mode=mode)
