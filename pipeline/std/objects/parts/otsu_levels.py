"""Otsu's threshold of integers, from a table of counts or from the sorted values."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import NULL, WIDE, count_type, group_size

_LEVELS = {"char": 2**8, "uchar": 2**8, "short": 2**16, "ushort": 2**16}
_LARGEST_TABLE = 2**20


def build(step: StepBuilder) -> None:
    source, target, size = step.constant("src.dtype"), step.constant("dst.dtype"), prod(step.shape("src"))
    is_narrow, levels, items = source in _LEVELS, _LEVELS.get(source, _LARGEST_TABLE), group_size(step, 256)
    types = {"SRC": source, "DST": target, "TALLY": "{counts.dtype}"}
    step.program("otsu", ["elements.cl", "otsu.cl", "otsu_levels.cl"], "", **types, ITEMS=items)
    step.buffer("counts", dtype=count_type(size), shape=levels)
    step.buffer("fits", dtype="int32", shape=1)

    step.task(name="range", compute="least = min(src)\nmost = max(src)\n")
    step.task(name="choose", let={"is_sorted": not is_narrow and f"most[0] - least[0] >= {levels}"})
    counted = {"src": "src", "least": "least", "most": "most", "dst": "counts", "room": levels}
    threshold = {"name": "threshold", "kernel": "otsu_levels", "groups": 1, "access": {"dst": "write", "fits": "write"}}
    step.task(name="count", use="../counting/levels.toml", args=counted)
    if is_narrow or step.may_be_cut("src"):
        step.task(**threshold, when=is_narrow or "not is_sorted", args={"sorted": NULL, "size": 0})
        if not is_narrow:
            message = f"src is too large to sort, and its values span {levels:,} or more; convert it to float32 first"
            step.ensure("not is_sorted", message)
    else:
        step.buffer("sorted", like="src", shape=size)
        step.task(name="sort", use="std:sort", when="is_sorted", args={"src": "src", "dst": "sorted", "axis": []})
        step.task(**threshold, args={"size": size})
    is_exact = target == source or (target == "float" and is_narrow) or (target == "double" and source not in WIDE)
    if not is_exact:
        message = f"the threshold does not fit in a dst of {target}; declare dst with the dtype of src, {source}"
        step.ensure("fits[0]", message)
