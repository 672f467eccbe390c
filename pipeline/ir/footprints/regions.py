"""Sets of work-items, as a few boxes. A region may leave work-items out, but never holds a wrong one."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TypeAlias

from pipeline.ir.effects import Loop, Term
from pipeline.ir.footprints.linear import COMPARISONS, Box, Launch, Linear

Region: TypeAlias = list[Box]

_MOST_BOXES = 12
_OPPOSITES = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "==": "!=", "!=": "=="}
_ONE = Linear(1)


def where(launch: Launch, condition: Term, truth: bool, region: Region) -> Region:
    """The part of `region` in which `condition` surely is `truth`."""
    if condition.operator in ("&&", "||"):
        left, right = condition.operands
        if (condition.operator == "&&") == truth:
            return where(launch, right, truth, where(launch, left, truth, region))
        return union(where(launch, left, truth, region), where(launch, right, truth, region))
    if condition.operator == "!":
        return where(launch, condition.operands[0], not truth, region)
    if condition.operator not in COMPARISONS:
        condition = Term("!=", (condition, Term("constant")))
    symbol = condition.operator if truth else _OPPOSITES[condition.operator]
    found = []
    for box in region:
        first, second = (launch.linear(operand, box) for operand in condition.operands)
        if first is not None and second is not None:
            found += _compared_with_zero(first.minus(second), symbol, box)
    return union(found)


def passes(launch: Launch, loop: Loop, box: Box) -> tuple[Box, Region]:
    """`box` with an axis for the loop's passes, and the part of that in which the body surely runs."""
    opening = (*box, (0, 1))
    counter = launch.linear(loop.counter, opening)
    limit = launch.linear(loop.limit, opening)
    if counter is None or limit is None:
        return opening, []
    excess = counter.minus(limit)
    if not excess.slopes or excess.slopes[-1] <= 0:
        return opening, []
    widest_gap = -excess.extremes((*box, (0, 0)))[0]
    # The pass that fails the test is included, so that a counter which wraps around is noticed.
    whole = (*box, (0, max(1, -(-widest_gap // excess.slopes[-1]))))
    if launch.linear(loop.counter, whole) != counter or launch.linear(loop.limit, whole) != limit:
        return whole, []
    return whole, _not_above_zero(excess.plus(_ONE), whole)


def union(*regions: Iterable[Box]) -> Region:
    boxes: Region = []
    for region in regions:
        for box in region:
            position = 0
            while position < len(boxes):
                if joined := _joined(box, boxes[position]):
                    box = joined
                    del boxes[position]
                    position = 0
                else:
                    position += 1
            boxes.append(box)
    if len(boxes) > _MOST_BOXES:
        boxes.sort(key=_volume, reverse=True)
    return boxes[:_MOST_BOXES]


def intersection(region: Region, other: Region) -> Region:
    """`other` may have fewer axes than `region`. It does not limit the rest."""
    found = []
    for box in region:
        for limits in other:
            shared = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in zip(box, limits, strict=False)]
            if all(first <= last for first, last in shared):
                found.append((*shared, *box[len(limits) :]))
    return union(found)


def _compared_with_zero(value: Linear, symbol: str, box: Box) -> Region:
    match symbol:
        case "<=":
            return _not_above_zero(value, box)
        case "<":
            return _not_above_zero(value.plus(_ONE), box)
        case ">=":
            return _not_above_zero(value.times(-1), box)
        case ">":
            return _not_above_zero(_ONE.minus(value), box)
        case "!=":
            return _compared_with_zero(value, "<", box) + _compared_with_zero(value, ">", box)
    return intersection(_not_above_zero(value, box), _not_above_zero(value.times(-1), box))


def _not_above_zero(value: Linear, box: Box) -> Region:
    """The whole slices along the steepest axis that qualify, and what qualifies of the next slice."""
    least, most = value.extremes(box)
    if most <= 0:
        return [box]
    if least > 0:
        return []
    varying = [axis for axis, (first, last) in enumerate(box) if first < last]
    axis = max(varying, key=lambda axis: abs(value.slopes[axis]))
    slope = value.slopes[axis]
    first, last = box[axis]
    failing = -(-most // abs(slope))  # how many slices hold a point that does not qualify
    if slope > 0:
        whole, edge = (first, last - failing), max(last - failing + 1, first)
    else:
        whole, edge = (first + failing, last), min(first + failing - 1, last)
    found = [_with_axis(box, axis, whole)] if whole[0] <= whole[1] else []
    return found + _not_above_zero(value, _with_axis(box, axis, (edge, edge)))


def _with_axis(box: Box, axis: int, span: tuple[int, int]) -> Box:
    return (*box[:axis], span, *box[axis + 1 :])


def _joined(one: Box, other: Box) -> Box | None:
    """The box that is exactly the two together, if there is one."""
    pairs = list(zip(one, other, strict=True))
    hull = tuple([(min(a[0], b[0]), max(a[1], b[1])) for a, b in pairs])
    if hull in (one, other):
        return hull
    differing = [(a, b) for a, b in pairs if a != b]
    if len(differing) > 1:
        return None
    a, b = differing[0]
    return hull if max(a[0], b[0]) <= min(a[1], b[1]) + 1 else None


def _volume(box: Box) -> int:
    return math.prod(last - first + 1 for first, last in box)
