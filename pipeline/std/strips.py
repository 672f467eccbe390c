"""Launch the kernels that divide their work as headers/strips.cl does."""

from __future__ import annotations

from math import prod

from pipeline.expr.values import Value
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size
from pipeline.support.dtypes import Shape

_ITEMS = 256  # in a work-group
_LANES = 32  # its width, unless the array is narrower or has too few rows


def as_planes(shape: Shape) -> Shape:
    """How many planes an array has, and their height and width."""
    *outer, height, width = (1, *shape)
    return prod(outer), height, width


def launch_strips(step: StepBuilder, shape: Shape, rows: int, args: dict[str, Value], **keys: Value) -> None:
    """A kernel that writes all of `dst`, an array of that shape. Its program defines ROWS as `rows`."""
    planes, height, width = as_planes(shape)
    strips, items = planes * ceil_div(height, rows), group_size(step, _ITEMS)
    lanes = min(items, _power_of_two(width), max(_LANES, items // _power_of_two(strips)))
    across = ceil_div(width, lanes)
    step.task(
        args={"shape": [planes, height, width, 0], "across": across, **args},
        groups=[across * ceil_div(strips, items // lanes), 1],
        local=[lanes, items // lanes],
        access={"dst": "write"},
        **keys,
    )


def _power_of_two(least: int) -> int:
    return 1 << max(0, least - 1).bit_length()
