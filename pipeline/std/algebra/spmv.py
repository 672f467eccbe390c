"""The tasks of `std:spmv`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.algebra.products import promote
from pipeline.std.rules import FLOATS, NULL, ceil_div, group_size, has_few_threads
from pipeline.support import limits

_ITEMS = 256
_TERMS_PER_LANE = 4  # of an average row
_SHORTEST_PIECE, _LONGEST_PIECE = 256, 2048
_CPU_BLOCK = 256  # results for each work-item


def build(step: StepBuilder) -> None:
    promote(step, "data", "src")
    step.require(step.value("1 <= src.ndim <= 2"), "src must have 1 or 2 dimensions, not {src.ndim}")
    for name in ("indices", "indptr"):
        step.require(step.value(f"{name}.dtype not in {['bool', *FLOATS]}"), f"{name} must hold integers")
    step.require(step.value("indptr.ndim == 1 and indptr.size > 0"), "indptr must be 1-D, and 1 longer than dst")
    step.require(
        step.value("data.ndim == 1 and data.shape == indices.shape"),
        "data and indices must be 1-D and of one length, but have the shapes {data.shape} and {indices.shape}",
    )
    (width, *others), (entries,), rows = step.shape("src"), step.shape("data"), step.shape("indptr")[0] - 1
    columns = prod(others)
    step.require(rows * columns < limits.STEP_ELEMENTS, "the result would have too many elements")
    step.buffer("dst", shape=[rows, *others])
    if not rows * columns:
        return

    step.buffer("faults", dtype="int32", shape=1)
    _add_tasks(step, rows, {"rows": rows, "columns": columns, "width": width, "entries": entries})
    step.ensure("faults[0] & 1 == 0", "indptr must start at 0, never fall, and end at {data.size} at most")
    step.ensure("faults[0] & 2 == 0", "indices must be from 0 to {src.shape[0] - 1}, since src has {src.shape[0]} rows")


def _add_tasks(step: StepBuilder, rows: int, sizes: dict[str, int]) -> None:
    entries, columns, average = sizes["entries"], sizes["columns"], sizes["entries"] // rows
    items = 1 if has_few_threads(step) else group_size(step, _ITEMS)
    # Where src has many columns, neighbouring work-items read neighbours already.
    lanes = min(items, 1 << max(1, average // _TERMS_PER_LANE // columns).bit_length() - 1)
    block = _CPU_BLOCK if has_few_threads(step) else 1
    types = {"SRC": "src", "DST": "dst", "DATA": "data", "INDEX": "indices", "OFFSET": "indptr"}
    defines = {macro: f"{{{buffer}.dtype}}" for macro, buffer in types.items()}
    step.program("spmv", ["elements.cl", "spmv.cl"], "", **defines, ITEMS=items, LANES=lanes, BLOCK=block)

    piece = min(_LONGEST_PIECE, max(_SHORTEST_PIECE, 4 * average))
    pieces = 0 if has_few_threads(step) or entries * columns >= limits.STEP_ELEMENTS * piece else entries // piece
    args = {**sizes, "piece": piece if pieces > 1 else 0, "sums": "sums" if pieces > 1 else NULL}
    if pieces > 1:
        step.buffer("sums", dtype="{dst.dtype}", shape=[pieces, columns])
        groups = ceil_div(pieces * columns, items)
        step.task(name="pieces", kernel="spmv_pieces", args=args, groups=groups, access={"sums": "write"})
    groups = ceil_div(rows * columns * lanes, items * block)
    step.task(name="rows", kernel="spmv_rows", args=args, groups=groups, access={"dst": "write"})
