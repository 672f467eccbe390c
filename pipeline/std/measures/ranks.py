"""Number the labels that occur in src, in order, however far apart they are. `ranks.cl` says how."""

from __future__ import annotations

from math import prod

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.grids import grid_of
from pipeline.std.rules import ceil_div, group_size

# How many elements of a column one work-item combines before it adds them to their object.
STRIP = 64
# How many neighbouring elements one work-item looks through for labels.
SPAN = 8

_LEVELS = 3  # as in ranks.cl
_GREATEST = {"char": 2**7 - 1, "uchar": 2**8 - 1, "short": 2**15 - 1, "ushort": 2**16 - 1, "int": 2**31 - 1}
_HEADERS = ["elements.cl", "shared_words.cl", "sum_before.cl"]


def most_labels(step: StepBuilder) -> int:
    return min(prod(step.shape("src")), _greatest_label(step))


def _greatest_label(step: StepBuilder) -> int:
    return _GREATEST.get(step.constant("src.dtype"), 2**32 - 1)


def strips_of(step: StepBuilder) -> list[int]:
    """The range that has a work-item for each strip."""
    width, height, depth, _ = grid_of(step)
    return [width, ceil_div(height, STRIP), depth]


def rank_labels(step: StepBuilder, files: list[str], folder: str = "", **defines: str | int) -> dict[str, int]:
    """Declares the program, with the step's own `files`. Gives the argument that its kernels need for `rank_of`.

    `folder` leads from the step's spec to this module's. Afterwards `found[3]` is the number of labels.
    """
    size, items, greatest = prod(step.shape("src")), group_size(step, 256), _greatest_label(step)
    top, room = (greatest >> 5 * _LEVELS) + 1, max(1, min(size, (greatest >> 5) + 1, max(2**20, size // 16)))
    defines |= {"SRC": "{src.dtype}", "ITEMS": items, "STRIP": STRIP, "SPAN": SPAN, "TOP_WORDS": top}
    step.program("measure", _HEADERS + [folder + file for file in ("ranks.cl", *files)], "", **defines)
    step.buffer("words", dtype="uint32", shape=top + (_LEVELS - 1) * room)
    step.buffer("ranks", like="words")
    step.buffer("found", dtype="int32", shape=_LEVELS + 1)
    step.task(kernel="clear_words", **{"global": "words.size"}, access={"words": "write", "ranks": "write"})
    groups = ceil_div(size, items * SPAN)
    for level in range(_LEVELS):
        args = {"level": level, "room": room}
        marking = args | {"size": size}
        step.task(name=f"mark{level}", kernel="mark_labels", args=marking, groups=groups, local=items)
        step.task(name=f"rank{level}", kernel="rank_words", args=args, groups=1)
    if step.constant("src.dtype") in ("long", "ulong"):
        step.ensure("found[0] == 0", f"src has a label above {greatest}; number the objects with std:label")
    if room < min(size, (greatest >> 5) + 1):
        message = f"src has more than {room} labels that are far apart; number the objects with std:label"
        step.ensure(f"found[1] <= {room} and found[2] <= {room}", message)
    return {"room": room}
