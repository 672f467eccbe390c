"""The tasks of `std:sort`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, lines_along, require_1_to_3_dimensions


def build(step: StepBuilder) -> None:
    is_flat = step.value("axis == []")
    if is_flat is not True:
        require_1_to_3_dimensions(step)
        step.require(step.value("-src.ndim <= axis < src.ndim"), "axis must be from {-src.ndim} to {src.ndim - 1}")

    size, items = prod(step.shape("dst")), group_size(step, 256)
    _, length, stride = (1, size, 1) if is_flat else lines_along(step, "axis % src.ndim")
    step.program("sort", ["elements.cl", "keys.cl", "sort.cl"], SRC="{src.dtype}", DST="{src.dtype}")
    step.buffer("keys", dtype="key", shape=size)
    launch = {
        "args": {"size": size, "length": length, "stride": stride},
        "groups": ceil_div(size, items),
        "local": items,
    }
    step.task(name="keys", kernel="sort_keys", **launch, access={"keys": "write"})
    step.task(
        name="sort",
        python="pipeline.std.arrays.algorithms:sort_lines",
        on_device=True,
        when=size > 0 and length > 1,
        args={"keys": "keys", "length": length},
        writes="keys",
    )
    step.task(name="values", kernel="sort_values", **launch, access={"dst": "write"})
