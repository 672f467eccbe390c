"""Sets of points as a few boxes. They may leave points out, but never hold a wrong one."""

from __future__ import annotations

import itertools
import math

from pipeline.ir.footprints.sets.affine import Affine, Box, StepBudget
from pipeline.ir.footprints.sets.cells import Cell, floor_quotient

_MOST_BOXES = 24
_MOST_SLICES = 6


def boxes_within(cell: Cell, value: Affine) -> tuple[Affine, list[Box]]:
    """Points of an exact cell, with `value` in their terms. Their boxes have just the symbols that it has."""
    box, guards = dict(cell.box), list(cell.guards)
    free = set(cell.coordinates)
    # A quotient and its remainder take the place of a coordinate, as group and local id take that of a global id.
    derivations = {symbol: each for symbol in box if (each := cell.symbols.derivations.get(symbol))}
    needed = {symbol for each in (value, *guards) for symbol, _ in each.terms}
    for symbol, (_, dividend, _) in reversed(derivations.items()):
        needed.update(each for each, _ in dividend.terms if symbol in needed)
    dividends = {symbol: each.left for symbol, each in derivations.items() if symbol in needed}
    for symbol in dividends:
        (function, _, divisor), dividend = derivations[symbol], dividends[symbol]
        old = next((each for each, factor in dividend.terms if factor == 1 and each in free), None)
        if function is not floor_quotient or divisor.terms or old is None:
            return value, []
        remainder = cell.symbols.number(("remainder", symbol))
        change = Affine.of(remainder).plus(Affine.of(symbol), divisor.constant).minus(dividend)
        first, last = box.pop(old)
        guards += [Affine.of(old).shifted(-last), Affine.of(old).times(-1).shifted(first)]
        value, *guards = (each.plus(change, each.coefficient(old)) for each in (value, *guards))
        dividends.update({later: each.plus(change, each.coefficient(old)) for later, each in dividends.items()})
        box[remainder] = (0, divisor.constant - 1)
        free = (free - {old}) | {symbol, remainder}
    boxes = [{symbol: span for symbol, span in box.items() if symbol in free}]
    for guard in guards:
        parts = (part for each in boxes for part in _not_above_zero(guard, each, cell.symbols.budget))
        boxes = sorted(parts, key=_volume)[-_MOST_BOXES:]
    return value, [{symbol: each[symbol] for symbol, _ in value.terms} for each in boxes]


def union(boxes: list[Box], symbols: list[int], budget: StepBudget) -> list[Box]:
    """The same points as boxes that do not overlap, and that are as long as they can be along the last symbols."""
    if not (boxes and symbols):
        return [{}] if boxes else []
    symbol, *inner = symbols
    edges = sorted({edge for box in boxes for edge in (box[symbol][0], box[symbol][1] + 1)})
    slabs: list[tuple[int, int, list[Box]]] = []
    for first, stop in itertools.pairwise(edges):
        budget.spend(1 + len(boxes) // 16)
        section = union([box for box in boxes if box[symbol][0] <= first <= box[symbol][1]], inner, budget)
        start = slabs.pop()[0] if slabs and slabs[-1][2] == section else first
        slabs.append((start, stop - 1, section))
    return [box | {symbol: (first, last)} for first, last, section in slabs for box in section]


def _not_above_zero(value: Affine, box: Box, budget: StepBudget) -> list[Box]:
    """The whole slices along the steepest axis that qualify, and what qualifies of the next few."""
    budget.spend()
    least, most = value.extremes(box)
    if most <= 0:
        return [box]
    if least > 0:
        return []
    varying = [term for term in value.terms if box[term[0]][0] < box[term[0]][1]]
    axis, slope = max(varying, key=lambda term: abs(term[1]))
    first, last = box[axis]
    failing = -(-most // abs(slope))  # how many slices hold a point that does not qualify
    whole = (first, last - failing) if slope > 0 else (first + failing, last)
    found = [box | {axis: whole}] if whole[0] <= whole[1] else []
    edges = range(max(whole[1] + 1, first), last + 1) if slope > 0 else range(min(whole[0] - 1, last), first - 1, -1)
    for edge in edges[:_MOST_SLICES]:
        found += _not_above_zero(value, box | {axis: (edge, edge)}, budget)
    return found


def _volume(box: Box) -> int:
    return math.prod(last - first + 1 for first, last in box.values())
