"""The tasks of `std:sort`. Short lines go through a sorting network, and long ones through a radix sort."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.ordering.lines import Lines, lines_of
from pipeline.std.rules import NULL, ceil_div, group_size, has_few_threads, has_little_local_memory

_BYTES = {"bool": 1, "char": 1, "short": 2, "int": 4, "float": 4, "long": 8, "double": 8}
_ITEMS = 256
_LOCAL_BYTES = 36 << 10
_LONGEST_NETWORK = 4096
_SHORT_TILE = 2048  # elements for each work-group, where the lines are short rows
_MOST_EACH = 15  # of a radix sort's tile for each work-item
_DIGITS = 256
_CPU_NETWORK_BYTES = 256 << 10  # on the stack of a thread
_CPU_LANES = 8
_CPU_SPAN = 2**16  # the fewest elements that are worth a thread


def build(step: StepBuilder) -> None:
    add_sort(step, gives_places=False)


def add_sort(step: StepBuilder, gives_places: bool, folder: str = "") -> None:
    """dst gets the sorted values or, as uint32, their places. `folder` leads from the step's spec to this file."""
    lines = lines_of(step)
    if not lines.size:
        return
    itemsize = _BYTES[step.constant("src.dtype").removeprefix("u")]
    tile_bytes = max(4, itemsize) + 2 * gives_places  # for each element

    def program(name: str, **sizes: int) -> None:
        files = ["elements.cl", "keys.cl", f"{folder}sort.cl", f"{folder}{name}.cl"]
        types = {"SRC": "{src.dtype}", "DST": "{src.dtype}", "RANK": "ulong" if itemsize == 8 else "uint"}
        step.program(name, files, "", **types, PLACES=gives_places, FEW_THREADS=has_few_threads(step), **sizes)

    if has_few_threads(step):
        items, each = 1, 1
        longest = _CPU_NETWORK_BYTES // (_CPU_LANES * max(4, itemsize) * (1 + gives_places))
    else:
        room = min(_LOCAL_BYTES, step.target.local_mem_size // (2 if has_little_local_memory(step) else 1))
        items = group_size(step, _ITEMS if room >= _LOCAL_BYTES else _ITEMS // 2)
        longest = min(_LONGEST_NETWORK, 1 << (room // tile_bytes).bit_length() - 1)
        fitting = (room - 37 * items - 4 * _DIGITS) // (items * tile_bytes)  # beside the tallies and the moves
        each = max(1, min(_MOST_EACH, fitting - 1 | 1))
    if lines.length <= longest:
        program("network", ITEMS=items, TILE=longest)
        _add_network(step, lines, longest)
    else:
        program("radix", ITEMS=items, EACH=each)
        _add_passes(
            step, lines, itemsize, _cpu_span(step, lines) if has_few_threads(step) else items * each, gives_places
        )


def _add_network(step: StepBuilder, lines: Lines, longest: int) -> None:
    length_bits = (lines.length - 1).bit_length()
    args = {"lines": lines.count, "length": lines.length, "stride": lines.stride, "length_bits": length_bits}
    if has_few_threads(step):
        kernel, together = "sort_lanes", _CPU_LANES
    else:
        tile = min(longest, _SHORT_TILE) if lines.stride == 1 else longest
        args["line_bits"] = max(0, min(tile.bit_length() - 1 - length_bits, (lines.count - 1).bit_length()))
        kernel, together = "sort_tiles", 1 << args["line_bits"]
    step.task(name="sort", kernel=kernel, args=args, groups=ceil_div(lines.count, together), access={"dst": "write"})


def _cpu_span(step: StepBuilder, lines: Lines) -> int:
    return max(_CPU_SPAN, ceil_div(lines.size, 4 * step.target.compute_units))


def _add_passes(step: StepBuilder, lines: Lines, passes: int, span: int, gives_places: bool) -> None:
    """Between passes the lines lie one after another, in dst and a spare buffer by turns."""
    tiles = ceil_div(lines.length, span)
    groups = lines.count * tiles
    step.buffer("counts", dtype="uint32", shape=[lines.count, _DIGITS * tiles])
    step.buffer("ends", like="counts")
    results, values = ("dst", "spare"), ("even_values", "odd_values")
    for name in results[1:passes]:
        step.buffer(name, like="dst")
    for name in values[: passes - 1] if gives_places else ():
        step.buffer(name, like="src")
    source: object = "src"
    earlier: object = NULL
    for number in range(passes):
        is_first, is_last = number == 0, number == passes - 1
        result = results[(passes - 1 - number) % 2]
        target = result if not gives_places else NULL if is_last else values[number % 2]
        written = {"dst": target, "places": result if gives_places else NULL}
        args = {"src": source, "lines": lines.count, "length": lines.length, "tiles": tiles, "span": span}
        args |= {"src_stride": lines.stride if is_first else 1, "shift": 8 * number}
        step.task(name=f"count{number}", kernel="radix_count", args=args, groups=groups, access={"counts": "write"})
        step.task(name=f"ends{number}", use="std:cumsum", args={"src": "counts", "dst": "ends", "axis": 1})
        args |= written | {"from": earlier, "dst_stride": lines.stride if is_last else 1}
        args |= {"is_first": int(is_first), "is_last": int(is_last)}
        access = {name: "write" for name, buffer in written.items() if buffer is not NULL}
        step.task(name=f"scatter{number}", kernel="radix_scatter", args=args, groups=groups, access=access)
        source, earlier = target, written["places"]
