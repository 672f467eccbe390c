"""The tasks of `std:label`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.rules import ceil_div, group_size, in_3_dimensions, require_1_to_3_dimensions

# The greatest label that each narrow type holds exactly.
MOST_LABELS = {"bool": 1, "char": 127, "uchar": 255, "short": 2**15 - 1, "ushort": 2**16 - 1, "float": 2**24 - 1}


def build(step: StepBuilder) -> None:
    require_1_to_3_dimensions(step)
    step.require(step.value("1 <= connectivity <= src.ndim"), "connectivity must be from 1 to {src.ndim}")
    step.is_joined_by("label")

    depth, height, width = in_3_dimensions(step.shape("src"))
    lines, items = depth * height, group_size(step, 256)
    words = lines * ceil_div(width, 32)
    groups = ceil_div(words, items)
    files = ["elements.cl", "shared_words.cl", "sum_before.cl", "unite.cl", "label.cl"]
    step.program("label", files, SRC="{src.dtype}", DST="{dst.dtype}", ITEMS=items)
    step.buffer("words", dtype="uint32", shape=words)
    step.buffer("parents", dtype="int32", shape=lines * ceil_div(width, 2))
    step.buffer("totals", dtype="int32", shape=groups)

    def launch(name: str, args: dict[str, int], groups: int, **keys: object) -> None:
        step.task(name=name, kernel=f"label_{name}", args=args, groups=groups, **keys)

    sizes = {"lines": lines, "width": width}
    launch("pack", sizes, groups, local=items, access={"words": "write"})
    launch("join", {**sizes, "height": height}, groups, local=items)
    launch("flatten", sizes, groups, access={"totals": "write"})
    launch("offsets", {"groups": groups}, 1, access={"count": "write"})
    launch("number", sizes, groups)
    launch("unpack", sizes, ceil_div(lines * ceil_div(width, 128) * 32, items), local=items, access={"dst": "write"})

    most = MOST_LABELS.get(step.constant("dst.dtype"))
    if most and ceil_div(lines * width, 2) > most:
        step.ensure(
            f"count[0] <= {most}",
            f"there are more components than the {most} that a dst of {{dst.dtype}} can number; declare it as int32",
        )
