"""The tasks of `std:transpose`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, in_3_dimensions, require_1_to_3_dimensions

_TILE = 32


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    ndim, source = len(step.shape("src")), in_3_dimensions(step.shape("src"))
    added = 3 - ndim
    axes = [*range(added), *(added + axis for axis in _axes(step, ndim))]
    shape = [source[axis] for axis in axes]
    strides = [prod(source[axis + 1 :]) for axis in axes]
    step.buffer("dst", shape=shape[added:])
    if step.may_be_cut("src"):
        step.task(compute=f"dst = transpose(src, {_axes(step, ndim)})")
        return

    items = group_size(step, 256)
    step.program(
        "transpose", ["elements.cl", "transpose.cl"], SRC="{src.dtype}", DST="{src.dtype}", ITEMS=max(_TILE, items)
    )
    args = {"shape": [*shape, 0], "strides": [*strides, 0]}
    moved = int(axes[1] == 2)  # the axis of dst that src's last one becomes, if not the last
    is_tiled = axes[2] != 2 and min(source[2], shape[2]) >= 8 and items >= _TILE
    step.task(
        kernel="transpose_tiles",
        when=is_tiled,
        args={**args, "moved": moved},
        groups=ceil_div(shape[2], _TILE) * ceil_div(shape[moved], _TILE) * shape[1 - moved],
        access={"dst": "write"},
    )
    step.task(
        kernel="transpose_lines",
        when=not is_tiled,
        args=args,
        groups=ceil_div(prod(shape), items),
        local=items,
        access={"dst": "write"},
    )


def _axes(step: StepBuilder, ndim: int) -> list[int]:
    """The axes of src in dst's order, counted from 0."""
    given = step.constant("axes")
    if given == ():
        return list(reversed(range(ndim)))
    listed = given if isinstance(given, tuple) else ()
    axes = [int(axis) % ndim for axis in listed if axis in range(-ndim, ndim)]
    step.require(len(listed) == len(set(axes)) == ndim, f"axes must name each of src's {ndim} axes once")
    return axes
