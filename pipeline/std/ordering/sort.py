"""The tasks of `std:sort`. Short lines go through a sorting network, and long ones through a radix sort.

A CPU sorts keys of 8 bytes by buckets instead, and values of 4 bytes by merging in its vectors.
"""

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
_CPU_WIDE_NETWORK = 256  # the longest for keys of 8 bytes
_CPU_JOBS_A_UNIT = 4
_CPU_SAMPLES = 8 * _DIGITS  # of a line that is parted into buckets
_MERGED_BLOCK = 2**13
_SHORTEST_MERGED = 64
_LONGEST_MERGED = 2**24  # beyond this, the passes through memory far outnumber a radix sort's
_MERGING_VECTOR_WIDTH = 8


def build(step: StepBuilder) -> None:
    add_sort(step, gives_places=False)


def key_bytes(step: StepBuilder) -> int:
    return _BYTES[step.constant("src.dtype").removeprefix("u")]


def add_sort(step: StepBuilder, gives_places: bool, folder: str = "") -> None:
    """dst gets the sorted values or, as uint32, their places. `folder` leads from the step's spec to this file."""
    lines = lines_of(step)
    if not lines.size:
        return
    itemsize = key_bytes(step)
    tile_bytes = max(4, itemsize) + 2 * gives_places  # for each element

    def program(*names: str, **sizes: int) -> None:
        files = ["elements.cl", "keys.cl", *(f"{folder}{name}.cl" for name in ("sort", *names))]
        types = {"SRC": "{src.dtype}", "DST": "{src.dtype}", "RANK": "ulong" if itemsize == 8 else "uint"}
        step.program(names[-1], files, "", **types, PLACES=gives_places, FEW_THREADS=has_few_threads(step), **sizes)

    if has_few_threads(step):
        items, each = 1, 1
        longest = _CPU_WIDE_NETWORK if itemsize == 8 else _CPU_NETWORK_BYTES // (_CPU_LANES * 4 * (1 + gives_places))
    else:
        room = min(_LOCAL_BYTES, step.target.local_mem_size // (2 if has_little_local_memory(step) else 1))
        items = group_size(step, _ITEMS if room >= _LOCAL_BYTES else _ITEMS // 2)
        longest = min(_LONGEST_NETWORK, 1 << (room // tile_bytes).bit_length() - 1)
        fitting = (room - 37 * items - 4 * _DIGITS) // (items * tile_bytes)  # beside the tallies and the moves
        each = max(1, min(_MOST_EACH, fitting - 1 | 1))
    if has_few_threads(step) and itemsize == 4 and not gives_places and _suits_merging(step, lines, longest):
        step.keep_apart()
        program("merges", BLOCK=_MERGED_BLOCK)
        _add_merges(step, lines)
        return
    if lines.length <= longest:
        program("network", ITEMS=items, TILE=longest)
        _add_network(step, lines, longest)
        return
    if has_few_threads(step):
        step.keep_apart()
    if has_few_threads(step) and itemsize == 8:
        program("radix", "buckets", BY_SPLITTERS=1, SAMPLES=_CPU_SAMPLES)
        (_add_lines if lines.length <= _CPU_SPAN else _add_buckets)(step, lines, gives_places)
    else:
        by_votes = step.target.has_ptx and items == _DIGITS
        program("radix", *["radix_votes"] * by_votes, ITEMS=items, EACH=each, BY_SPLITTERS=0, BY_VOTES=by_votes)
        _add_passes(
            step, lines, itemsize, cpu_span(step, lines.size) if has_few_threads(step) else items * each, gives_places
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


def _suits_merging(step: StepBuilder, lines: Lines, longest_network: int) -> bool:
    """The network takes neighbouring columns together, so it keeps those that it has room for."""
    shortest = _SHORTEST_MERGED if lines.stride == 1 else longest_network + 1
    return step.target.vector_width >= _MERGING_VECTOR_WIDTH and shortest <= lines.length <= _LONGEST_MERGED


def _add_merges(step: StepBuilder, lines: Lines) -> None:
    """Between passes the lines lie one after another, in dst and a spare buffer by turns."""
    passes = (ceil_div(lines.length, _MERGED_BLOCK) - 1).bit_length()
    if passes:
        step.buffer("spare", like="dst")

    def launch(name: str, kernel: str, passes_left: int, share: int, args: dict[str, object]) -> str:
        """Each work-item makes `share` results. Gives the buffer that has them."""
        result, dst_stride = ("dst", "spare")[passes_left % 2], 1 if passes_left else lines.stride
        args |= {"dst": result, "length": lines.length, "dst_stride": dst_stride, "is_last": int(not passes_left)}
        groups = lines.count * ceil_div(lines.length, share)
        step.task(name=name, kernel=kernel, args=args, groups=groups, access={"dst": "write"})
        return result

    runs = launch("sort", "sort_blocks", passes, _MERGED_BLOCK, {"src": "src", "stride": lines.stride})
    for number in range(1, passes + 1):
        run = _MERGED_BLOCK << number - 1
        span = min(2 * run, _CPU_SPAN)
        runs = launch(f"merge{number}", "merge_runs", passes - number, span, {"src": runs, "run": run, "span": span})


def cpu_span(step: StepBuilder, size: int) -> int:
    """A work-item's share of so many elements."""
    return max(_CPU_SPAN, ceil_div(size, _CPU_JOBS_A_UNIT * step.target.compute_units))


def _room(step: StepBuilder, size: int, gives_places: bool) -> dict[str, object]:
    """The buffers in which buckets.cl sorts, as arguments."""
    types = {"ranks": "{src.dtype}", "spare_ranks": "uint64"}  # radix_scatter puts values in the first
    types |= dict.fromkeys(("places", "spare_places") if gives_places else (), "uint32")
    for name, dtype in types.items():
        step.buffer(name, dtype=dtype, shape=size)
    return {"places": NULL, "spare_places": NULL} | {name: name for name in types}


def _written(args: dict[str, object], *names: str) -> dict[str, str]:
    return {name: "write" for name in names if args.get(name) is not NULL}


def _add_lines(step: StepBuilder, lines: Lines, gives_places: bool) -> None:
    share = ceil_div(lines.count, _CPU_JOBS_A_UNIT * step.target.compute_units)
    groups = ceil_div(lines.count, share)
    room = _room(step, groups * lines.length, gives_places)
    args = room | {"lines": lines.count, "length": lines.length, "stride": lines.stride, "share": share}
    step.task(name="sort", kernel="sort_lines", args=args, groups=groups, access=_written(args, "dst", *room))


def _add_buckets(step: StepBuilder, lines: Lines, gives_places: bool) -> None:
    span, room = cpu_span(step, lines.size), _room(step, lines.size, gives_places)
    tiles, along = _declare_counts(step, lines, span), {"length": lines.length, "stride": lines.stride}
    step.buffer("splitters", dtype="uint64", shape=[lines.count, _DIGITS])
    step.buffer("sampled", like="splitters", shape=[lines.count, 2, _CPU_SAMPLES])
    access = {"sampled": "write", "splitters": "write"}
    step.task(name="sample", kernel="choose_splitters", args=along, groups=lines.count, access=access)
    args = {"src": "src", "src_stride": lines.stride}
    moves = {"dst": "ranks", "places": room["places"], "from": NULL, "dst_stride": 1, "is_first": 1, "is_last": 0}
    _add_pass(step, 0, lines, span, args, moves)
    args, access = room | along | {"tiles": tiles}, _written(room, "dst", "spare_ranks", "spare_places")
    step.task(name="sort", kernel="sort_buckets", args=args, groups=lines.count * _DIGITS, access=access)


def _declare_counts(step: StepBuilder, lines: Lines, span: int) -> int:
    """Gives the number of tiles in a line."""
    tiles = ceil_div(lines.length, span)
    step.buffer("counts", dtype="uint32", shape=[lines.count, _DIGITS * tiles])
    step.buffer("ends", like="counts")
    return tiles


def _add_pass(
    step: StepBuilder, number: int, lines: Lines, span: int, reads: dict[str, object], moves: dict[str, object]
) -> None:
    """`reads` are arguments of both kernels, and `moves` are those that only the scatter has."""
    tiles = ceil_div(lines.length, span)
    groups = lines.count * tiles
    args = reads | {"lines": lines.count, "length": lines.length, "tiles": tiles, "span": span}
    step.task(name=f"count{number}", kernel="radix_count", args=args, groups=groups, access={"counts": "write"})
    step.task(name=f"ends{number}", use="std:cumsum", args={"src": "counts", "dst": "ends", "axis": 1})
    access = _written(moves, "dst", "places")
    step.task(name=f"scatter{number}", kernel="radix_scatter", args=args | moves, groups=groups, access=access)


def _add_passes(step: StepBuilder, lines: Lines, passes: int, span: int, gives_places: bool) -> None:
    """Between passes the lines lie one after another, in dst and a spare buffer by turns."""
    _declare_counts(step, lines, span)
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
        reads = {"src": source, "src_stride": lines.stride if is_first else 1, "shift": 8 * number}
        moves = {"dst": target, "places": result if gives_places else NULL, "from": earlier}
        moves |= {"dst_stride": lines.stride if is_last else 1, "is_first": int(is_first), "is_last": int(is_last)}
        _add_pass(step, number, lines, span, reads, moves)
        source, earlier = target, moves["places"]
