"""A correlation along one axis, which may be known only during the run."""

from __future__ import annotations

from pipeline.expr.values import fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import group_size, lines_along
from pipeline.std.windows import along_one_axis, neighbourhoods

# From so many taps, along the last axis and along any other, a mean is taken block by block.
_WIDE_ON_CPU = (16, 16)
_WIDE_ON_GPU = (128, 64)  # blocks of a row scatter its reads


def build(step: StepBuilder) -> None:
    items = group_size(step, 256)
    planes, length, stride = lines_along(step, "axis")
    sizes = {"planes": planes, "length": length, "stride": stride}
    files, types = ["elements.cl", "edges.cl", "correlate.cl"], {"SRC": "{src.dtype}", "DST": "{dst.dtype}"}
    if step.is_given("weights"):
        step.program("correlate", files, **types)
        is_wide = False
    else:
        step.program("correlate", [*files, "wide_mean.cl"], **types, IS_MEAN=1)
        row, column = _WIDE_ON_CPU if step.target.is_cpu else _WIDE_ON_GPU
        is_wide = step.value(f"taps >= ({row} if stride == 1 else {column})", **sizes)
    (needed,) = neighbourhoods([step.value("taps")], [step.value("before")], [step.value("mode")])
    step.is_local(along_one_axis(step, needed._replace(period=fold("if", is_wide, step.value("taps"), 1))))
    if is_wide is not False:
        step.buffer("ends", like="src", dtype="real")
        step.task(
            kernel="wide_mean",
            when=is_wide,
            args=sizes,
            groups=step.value(f"ceil_div(planes * ceil_div(length, taps) * stride, {items})", **sizes),
            local=items,
            access={"dst": "write", "ends": "write"},
        )
    step.task(
        kernel="correlate_rows",
        when=step.value("not wide and stride == 1", **sizes, wide=is_wide),
        args={"lines": planes, "length": length},
        groups=step.value(f"ceil_div(planes * ceil_div(length, 128) * 32, {items})", **sizes),
        local=items,
        access={"dst": "write"},
    )
    step.task(
        kernel="correlate_columns",
        when=step.value("not wide and stride > 1", **sizes, wide=is_wide),
        args=sizes,
        groups=step.value(f"ceil_div(planes * ceil_div(length, 8) * stride, {items})", **sizes),
        local=items,
        access={"dst": "write"},
    )
