"""A sliding minimum or maximum along one axis. Its size may be known only during the run."""

from __future__ import annotations

from pipeline.expr.values import fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import WIDE, group_size, has_little_local_memory, lines_along
from pipeline.std.windows import along_one_axis, neighbourhoods


def build(step: StepBuilder) -> None:
    items = group_size(step, 256)
    planes, length, stride = lines_along(step, "axis")
    tile = 1024 if step.constant("src.dtype") in WIDE and has_little_local_memory(step) else 2048
    files = ["elements.cl", "edges.cl", "extreme.cl"]
    step.program("extreme", files, SRC="{src.dtype}", DST="{src.dtype}", ITEMS=items, TILE=tile)
    is_tiled = stride == 1 and length >= 64 and step.value(f"size <= {tile // 2}")
    (needed,) = neighbourhoods([step.value("size")], [step.value("before")], [step.value("mode")])
    step.is_local(along_one_axis(step, needed))
    step.task(
        kernel="extreme_rows",
        when=is_tiled,
        args={"length": length},
        groups=f"{planes} * ceil_div({length}, {tile + 1} - size)",
        access={"dst": "write"},
    )
    step.task(
        kernel="extreme_columns",
        when=fold("not", is_tiled),
        args={"planes": planes, "length": length, "stride": stride},
        groups=f"ceil_div({planes} * ceil_div({length}, size) * {stride}, {items})",
        local=items,
        access={"dst": "write"},
    )
