"""The range that a tile launches in one dimension, and the arguments from which the kernel works out its true ids."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from pipeline.expr.values import Size, add, fold, multiply, product
from pipeline.ir.footprints.sets.affine import Span
from pipeline.ir.geometry import Sizes
from pipeline.tiles.kernels.digits import Digit
from pipeline.tiles.kernels.limits import Interval
from pipeline.tiles.kernels.questions import LaunchFacts
from pipeline.tiles.kernels.wrapping import IdRule, Segment

# A range is rounded up to these, so that the planner finds good work-groups for it.
_FLAT_MULTIPLE, _MULTIPLES = 256, (64, 4, 1)


class CutDigit(NamedTuple):
    digit: Digit
    launched: Interval
    most: int  # that any tile launches
    turn: int | None  # how many values it has, if they go round
    owned: Interval | None  # if the kernel must know


class TileRange(NamedTuple):
    rule: IdRule
    size: Size
    offset: Size
    values: dict[str, Size]  # by the wrapper's keys


def tile_range(facts: LaunchFacts, dimension: int, ids: Span, cut: Sequence[CutDigit], is_cpu: bool) -> TileRange:
    """`cut` has the digits of this dimension, and `ids` are those that have any effect."""
    base, local = facts.base(dimension), facts.local[dimension] if facts.local else None
    values: dict[str, Size] = {"base": base, "least": ids[0], "most": ids[1], "zero": 0}
    values |= {"global_size": facts.sizes[dimension], "global_offset": facts.offset[dimension]}
    if local:
        values |= {"local_size": local, "num_groups": facts.sizes[dimension] // local}
    segments, intervals, most = [], [], []
    radix: int | None = 1
    for n, each in enumerate(sorted(cut, key=lambda each: each.digit.unit)):
        assert radix is not None
        factor = each.digit.unit // radix  # the digits below it that are not cut go with it
        first, stop = (multiply(end, factor) for end in each.launched)
        if len(cut) == 1 and each.digit.period is None and not each.turn:
            first, stop = fold("max", first, ids[0] - base), fold("min", stop, ids[1] + 1 - base)
        if each.owned:
            own, disown = (fold("-", multiply(end, factor), first) for end in each.owned)
            values |= {f"own{n}": own, f"disown{n}": disown}
        segments.append(Segment(radix, each.turn and each.turn * factor, bool(each.owned)))
        intervals.append(Interval(first, stop))
        most.append(each.most * factor)
        radix = each.digit.period
    if radix is not None:
        first, stop = (ids[0] - base) // radix, (ids[1] - base) // radix + 1
        segments.append(Segment(radix, None, False))
        intervals.append(Interval(first, stop))
        most.append(stop - first)
    counts = [fold("max", fold("-", stop, first), 0) for first, stop in intervals]
    for n, (segment, (first, _)) in enumerate(zip(segments, intervals, strict=True)):
        values |= {f"first{n}": fold("%", first, segment.period) if segment.period else first, f"count{n}": counts[n]}
    multiple = _FLAT_MULTIPLE if len(facts.sizes) == 1 else _MULTIPLES[dimension]
    in_vectors = facts.code.needs_full_vectors and not dimension
    size = prod(most) + (-prod(most) % multiple if in_vectors or prod(most) > 2 * multiple else 0)
    is_guarded = _needs_a_guard(segments, cut, (ids[0] - base, ids[1] - base))
    # Intel's compiler gathers each element by itself, 4 times as slowly, if anything is added to the first id.
    is_offset = is_cpu and not dimension and len(segments) == 1 and not segments[0].period
    rule = IdRule(tuple(segments), local, is_guarded, size >= 1 << 32, is_offset, in_vectors and bool(cut))
    offset = add(base, intervals[0].first) if is_offset else 0
    values["stop"] = add(offset, total := product(counts))
    return TileRange(rule, total if facts.code.cooperates else size, offset, values)


def tile_local(facts: LaunchFacts) -> Sizes | None:
    if facts.code.cooperates:
        return facts.local
    return (_MULTIPLES[0], 1, 1)[: len(facts.sizes)] if facts.code.needs_full_vectors else None


def _needs_a_guard(segments: Sequence[Segment], cut: Sequence[CutDigit], ids: Span) -> bool:
    """Whether whole values of the highest digit may hold other ids than those."""
    top = segments[-1]
    if top.period:
        return ids != (0, top.radix * top.period - 1)
    unit = max([top.radix, *(each.digit.unit for each in cut)])
    return len(segments) > 1 and bool(ids[0] % unit or (ids[1] + 1) % unit)
