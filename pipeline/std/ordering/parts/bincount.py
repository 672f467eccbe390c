"""The tasks of `bincount`."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import NULL, ceil_div, group_size, has_few_threads

_ITEMS = 256
_EACH = 128  # elements for each work-item
_LOCAL_BINS = 4096
_CPU_SPAN = 2**16  # the fewest elements that are worth a thread


def build(step: StepBuilder) -> None:
    step.is_joined_by("sums")
    if has_few_threads(step):
        add_tables(step, is_weighted=False)
        return
    size, items = prod(step.shape("src")), group_size(step, _ITEMS)
    sizes = {"ITEMS": items, "EACH": _EACH, "LOCAL_BINS": min(_LOCAL_BINS, step.target.local_mem_size // 8)}
    step.program("bincount", ["elements.cl", "bincount.cl"], "", SRC="{src.dtype}", DST="uint", FEW_THREADS=0, **sizes)
    step.task(name="count", kernel="bincount_groups", args={"size": size}, groups=ceil_div(size, items * _EACH))


def add_tables(step: StepBuilder, is_weighted: bool) -> None:
    """Each thread of a CPU adds into a table of its own."""
    size, length = prod(step.shape("src")), step.constant("length")
    types = {"SRC": "{src.dtype}", "DST": "{dst.dtype}", "WEIGHT": "{weights.dtype}" if is_weighted else "uint"}
    step.program("bincount", ["elements.cl", "bincount.cl"], "", **types, WEIGHTED=is_weighted, FEW_THREADS=1)
    count = max(1, min(step.target.compute_units, size // max(_CPU_SPAN, length)))
    if count > 1:
        step.buffer("tables", like="dst", shape=[count, length])
    args = {"tables": "tables" if count > 1 else "dst", "weights": "weights" if is_weighted else NULL}
    step.task(
        name="count", kernel="bincount_tables", args=args | {"size": size, "span": ceil_div(size, count)}, groups=count
    )
    if count > 1:
        step.task(
            name="merge", kernel="bincount_merge", args={"count": count}, access={"dst": "write"}, **{"global": length}
        )
