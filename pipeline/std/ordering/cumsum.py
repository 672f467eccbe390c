"""The tasks of `std:cumsum`.

Where there are too few lines to fill the device, each is cut into chunks. One launch adds up each chunk, and the
last starts each from the sum of those before it. So no work-group waits for another, and the order is fixed.
"""

from __future__ import annotations

from math import isqrt

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.ordering.lines import Lines, lines_of
from pipeline.std.rules import FLOATS, NULL, WIDE, ceil_div, group_size, has_few_threads, has_little_local_memory

_ITEMS = 256
_EACH = 15  # elements of a tile for each work-item; odd, so that neighbours keep to different banks
_GROUPS_PER_UNIT = 32
_ITEMS_PER_UNIT = 2048
_SHORTEST_CHUNK = 64  # of a column on a GPU
_LONGEST_CHUNK = 8192  # on a device that cuts long loops short
_CPU_WIDTH = 1024  # columns for each work-item
_CPU_CHUNK = 2**16  # the fewest elements that are worth a thread
_CPU_FEWEST_UNITS = 4  # chunks are read twice, which fewer threads do not make up for


def build(step: StepBuilder) -> None:
    lines, target = lines_of(step), step.constant("dst.dtype")
    if not lines.size:
        return
    # A sum's low bits are the same in any width, and unsigned types may wrap around.
    total = target if target in FLOATS else "ulong" if target in WIDE else "uint"
    types = {"SRC": step.constant("src.dtype"), "DST": target, "SUM": total, "TRUTHS": int(target == "bool")}
    if lines.stride == 1 and not has_few_threads(step):
        _scan_rows(step, lines, types)
    else:
        _scan_columns(step, lines, types)


def _scan_rows(step: StepBuilder, lines: Lines, types: dict[str, str]) -> None:
    length = lines.length
    items, units = group_size(step, _ITEMS), step.target.compute_units
    each = _EACH // (1 + (types["SUM"] in WIDE)) - 2 * has_little_local_memory(step)
    step.program("rows", ["elements.cl", "sums.cl", "cumsum_rows.cl"], "", **types, ITEMS=items, EACH=each)

    tile = items * each
    band = length * max(1, tile // length)
    wanted = 1 if lines.count >= 4 * units else ceil_div(_GROUPS_PER_UNIT * units, lines.count)
    span = tile * ceil_div(band, tile * wanted)
    if step.target.cuts_loops_short:
        span = min(span, tile * _LONGEST_CHUNK // 64)
    chunks = ceil_div(band, span)
    groups = ceil_div(lines.size, band) * chunks
    args = {"totals": "totals" if chunks > 1 else NULL, "length": length, "span": span, "chunks": chunks}
    if chunks > 1:
        step.buffer("totals", dtype=types["SUM"], shape=groups)
        step.task(name="totals", kernel="cumsum_row_totals", args=args, groups=groups, access={"totals": "write"})
    args |= {"size": lines.size, "band": band}
    step.task(name="scan", kernel="cumsum_rows", args=args, groups=groups, access={"dst": "write"})


def _scan_columns(step: StepBuilder, lines: Lines, types: dict[str, str]) -> None:
    length = lines.length
    width, items = (_CPU_WIDTH, 1) if has_few_threads(step) else (1, group_size(step, _ITEMS))
    step.program("columns", ["elements.cl", "sums.cl", "cumsum_columns.cl"], "", **types, ITEMS=items, WIDTH=width)

    strips = lines.planes * ceil_div(lines.stride, width)
    span = ceil_div(length, _column_chunks(step, lines, strips))
    chunks = ceil_div(length, span)
    args = {"planes": lines.planes, "stride": lines.stride, "chunks": chunks}
    cut = args | {"length": length, "span": span}

    def launch(name: str, kernel: str, work: int, writes: str, **args: object) -> None:
        step.task(name=name, kernel=kernel, args=args, groups=ceil_div(work, items), access={writes: "write"})

    if chunks > 1:
        step.buffer("totals", dtype=types["SUM"], shape=lines.count * chunks)
        step.buffer("carries", like="totals")
        launch("totals", "cumsum_column_totals", strips * chunks, "totals", **cut)
        launch("carries", "cumsum_carries", lines.count, "carries", **args)
    launch("scan", "cumsum_columns", strips * chunks, "dst", **cut, carries="carries" if chunks > 1 else NULL)


def _column_chunks(step: StepBuilder, lines: Lines, strips: int) -> int:
    target, length = step.target, lines.length
    units = target.compute_units
    if has_few_threads(step):
        is_cut = units >= _CPU_FEWEST_UNITS and 2 * strips < units
        return max(1, min(units // strips, lines.size // strips // _CPU_CHUNK)) if is_cut else 1
    wanted = _ITEMS_PER_UNIT * units // strips
    # One work-item goes through the totals of a column's chunks, so they should not outnumber a chunk's elements.
    chunks = min(wanted, isqrt(length), length // _SHORTEST_CHUNK) if wanted >= 8 else 1
    return max(1, chunks, ceil_div(length, _LONGEST_CHUNK) if target.cuts_loops_short else 1)
