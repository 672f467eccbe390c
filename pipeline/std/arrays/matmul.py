"""The tasks of `std:matmul`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import WIDE, ceil_div, group_size, has_little_local_memory, in_3_dimensions

_TILE = 128
_MOST_ELEMENTS = 2**31 - 2**20


def build(step: StepBuilder) -> None:
    # This gives dst its default type. Nothing reads the value, so the planner drops the task.
    step.buffer("one_left", like="src", shape=1)
    step.buffer("one_right", like="other", shape=1)
    step.task(name="promote", compute="promoted = max(one_left, one_right)")

    step.require(step.value("1 <= src.ndim <= 3 and 1 <= other.ndim <= 3"), "src and other must have 1 to 3 dimensions")
    left, right = step.shape("src"), step.shape("other")
    left_layers, rows, depth = in_3_dimensions(left)
    right_layers, right_depth, columns = in_3_dimensions((*right, 1) if len(right) == 1 else right)
    layers = right_layers if left_layers == 1 else left_layers
    step.require(
        depth == right_depth and right_layers in (1, layers),
        "shapes {src.shape} and {other.shape} cannot be multiplied",
    )
    size = layers * rows * columns
    step.require(size < _MOST_ELEMENTS, "the result would have too many elements")
    step.require(
        step.value("src.dtype != 'bool' or other.dtype != 'bool'"),
        "src and other must not both be bool; cast one to an integer",
    )
    axes = ((layers, 3 in (len(left), len(right))), (rows, len(left) > 1), (columns, len(right) > 1))
    step.buffer("dst", shape=[length for length, is_kept in axes if is_kept] or [1])

    items = group_size(step, 256)
    slab = f"{{4 if dst.dtype in {list(WIDE)} else 8}}" if has_little_local_memory(step) else 8
    types = {"SRC": "{src.dtype}", "OTHER": "{other.dtype}", "DST": "{dst.dtype}"}
    step.program("matmul", ["elements.cl", "matmul.cl"], **types, ITEMS=items, SLAB=slab)
    args = {
        "rows": rows,
        "columns": columns,
        "depth": depth,
        "src_step": 0 if left_layers == 1 else rows * depth,
        "other_step": 0 if right_layers == 1 else depth * columns,
    }
    is_thin = min(rows, columns) < 16 or items < 256
    lanes = min(items, _lanes(columns, depth))
    step.task(
        kernel="matmul_tiles",
        when=not is_thin,
        args=args,
        groups=layers * ceil_div(rows, _TILE) * ceil_div(columns, _TILE),
        access={"dst": "write"},
    )
    step.task(
        kernel="matmul_thin",
        when=is_thin,
        args={"size": size, **args, "lanes": lanes},
        groups=ceil_div(size * lanes, items),
        access={"dst": "write"},
    )


def _lanes(columns: int, depth: int) -> int:
    """How many work-items share one sum of a thin product."""
    if columns >= 16 or depth < 64:
        return 1
    return 32 if depth < 4096 else 256
