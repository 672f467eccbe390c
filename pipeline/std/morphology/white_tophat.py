"""The tasks of `std:white_tophat`."""

from __future__ import annotations

import numpy as np

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.morphology.parts.grey import add_passes
from pipeline.std.rules import group_size
from pipeline.support.dtypes import builtin_types


def build(step: StepBuilder) -> None:
    add_passes(step, ("erode", "src", "eroded"), ("dilate", "eroded", "opened"))
    # A wider type from the caller holds differences that src's would not. A narrower one is converted to, and checked.
    own, asked = (builtin_types()[step.constant(f"{buffer}.dtype")].scalar for buffer in ("src", "dst"))
    if not (asked.startswith("float") or np.can_cast(own, asked)):
        step.buffer("dst", dtype=own)
    files, items = ["elements.cl", "parts/top_hat.cl"], group_size(step, 256)
    step.program("top_hat", files, SRC="{src.dtype}", DST="{dst.dtype}", IS_MASK="{dst.dtype == 'bool'}")
    step.task(
        kernel="top_hat",
        args={"size": "src.size"},
        groups=f"ceil_div(src.size, {items})",
        local=items,
        access={"dst": "write"},
    )
