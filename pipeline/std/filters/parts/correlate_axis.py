"""A correlation along one axis, which may be known only during the run."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import group_size, lines_along, mode_number


def build(step: StepBuilder) -> None:
    mode, items = mode_number(step), group_size(step, 256)
    planes, length, stride = lines_along(step, "axis")
    sizes = {"planes": planes, "length": length, "stride": stride}
    step.program("correlate", ["elements.cl", "edges.cl", "correlate.cl"], SRC="{src.dtype}", DST="{dst.dtype}")
    step.task(
        kernel="correlate_rows",
        when=step.value("stride == 1", **sizes),
        args={"lines": planes, "length": length, "mode": mode},
        groups=step.value(f"ceil_div(planes * ceil_div(length, 128) * 32, {items})", **sizes),
        local=items,
        access={"dst": "write"},
    )
    step.task(
        kernel="correlate_columns",
        when=step.value("stride > 1", **sizes),
        args={**sizes, "mode": mode},
        groups=step.value(f"ceil_div(planes * ceil_div(length, 8) * stride, {items})", **sizes),
        local=items,
        access={"dst": "write"},
    )
