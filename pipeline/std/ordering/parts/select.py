"""The tasks of a radix selection, for `median` and `percentile`."""

from __future__ import annotations

from pipeline.expr.values import items_of
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.ir.operations import Neighbourhood
from pipeline.std.ordering.sort import cpu_span, key_bytes
from pipeline.std.rules import NULL, ceil_div, group_size, has_few_threads

_MOST_PLACES = 8  # the kernel takes them as an int8
_ITEMS = 256
_EACH = 64  # elements for each work-item
_DIGITS = 256


def build(step: StepBuilder) -> None:
    (lines, length), passes = step.shape("src"), key_bytes(step)
    places = list(items_of(known(step.value("places"))))
    step.buffer("dst", shape=[lines, len(places)])
    if not lines:
        return
    if lines == 1 or step.may_be_cut("src", parts=lines):
        step.is_joined_by("select")
    else:
        step.is_local([Neighbourhood(0), None])
    span = declare_selection(step, len(places), lines * length)
    step.buffer("counts", dtype="uint32", shape=[lines, len(places), _DIGITS])
    step.buffer("prefixes", dtype="ulong" if passes == 8 else "uint", shape=[lines, len(places)])
    step.buffer("remainders", like="prefixes", dtype="uint32")

    tiles = ceil_div(length, span)
    for number in range(passes):
        shift = 8 * (passes - 1 - number)
        args: dict[str, object] = {"length": length, "tiles": tiles, "span": span, "shift": shift}
        step.task(name=f"count{number}", kernel="select_count", args=args, groups=lines * tiles)
        args = {"places": (places * _MOST_PLACES)[:_MOST_PLACES], "shift": shift, "dst": NULL if shift else "dst"}
        access = {} if shift else {"dst": "write"}
        step.task(name=f"narrow{number}", kernel="select_narrow", args=args, groups=lines, access=access)


def declare_selection(step: StepBuilder, wanted: int, size: int) -> int:
    """The program. Gives how many elements a work-group counts."""
    items = 1 if has_few_threads(step) else group_size(step, _ITEMS)
    types = {"SRC": "{src.dtype}", "DST": "{src.dtype}", "RANK": "ulong" if key_bytes(step) == 8 else "uint"}
    sizes = {"WANTED": wanted, "ITEMS": items, "FEW_THREADS": has_few_threads(step)}
    step.program("select", ["elements.cl", "keys.cl", "select.cl"], "", **types, **sizes)
    return cpu_span(step, size) if has_few_threads(step) else items * _EACH
