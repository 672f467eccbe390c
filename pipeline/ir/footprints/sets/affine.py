"""Affine functions of integer symbols, and their greatest value on a polyhedron."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

Span: TypeAlias = tuple[int, int]  # the first and the last value
Box: TypeAlias = dict[int, Span]  # by symbol

_MOST_INEQUALITIES = 120
_OBJECTIVE = -1


class Affine(NamedTuple):
    """`constant`, plus each symbol times its coefficient. As an inequality it means "this is at most 0"."""

    constant: int
    terms: tuple[tuple[int, int], ...] = ()  # sorted, and with no coefficient of 0

    @staticmethod
    def of(symbol: int) -> Affine:
        return Affine(0, ((symbol, 1),))

    def plus(self, other: Affine, factor: int = 1) -> Affine:
        terms = self.terms
        if other.terms:
            sums = dict(terms)
            for symbol, coefficient in other.terms:
                sums[symbol] = sums.get(symbol, 0) + coefficient * factor
            terms = tuple(sorted([term for term in sums.items() if term[1]]))
        return Affine(self.constant + other.constant * factor, terms)

    def minus(self, other: Affine) -> Affine:
        return self.plus(other, -1)

    def shifted(self, amount: int) -> Affine:
        return Affine(self.constant + amount, self.terms)

    def times(self, factor: int) -> Affine:
        terms = tuple([(symbol, coefficient * factor) for symbol, coefficient in self.terms]) if factor else ()
        return Affine(self.constant * factor, terms)

    def coefficient(self, symbol: int) -> int:
        return dict(self.terms).get(symbol, 0)

    def at(self, point: Mapping[int, int]) -> int:
        return self.constant + sum(coefficient * point[symbol] for symbol, coefficient in self.terms)

    def extremes(self, box: Box) -> Span:
        least = most = self.constant
        for symbol, coefficient in self.terms:
            first, last = box[symbol]
            least += coefficient * (first if coefficient > 0 else last)
            most += coefficient * (last if coefficient > 0 else first)
        return least, most

    def reduced(self) -> Affine:
        """The tightest inequality that the same integers satisfy."""
        divisor = math.gcd(*[coefficient for _, coefficient in self.terms])
        if divisor <= 1:
            return self
        terms = tuple([(symbol, coefficient // divisor) for symbol, coefficient in self.terms])
        return Affine(-(-self.constant // divisor), terms)


class OutOfSteps(Exception):
    """The question has taken as long as one may."""


class StepBudget:
    """Steps are counted, and not seconds, so that every machine gives the same answer."""

    def __init__(self, steps: int) -> None:
        self._left = steps

    def spend(self, steps: int = 1) -> None:
        self._left -= steps
        if self._left < 0:
            raise OutOfSteps


def upper_bound(value: Affine, box: Box, inequalities: Iterable[Affine], budget: StepBudget) -> int | None:
    """By Fourier-Motzkin elimination. No integer point exceeds it; None means that there is no such point."""
    bound = value.extremes(box)[1]
    rows = _connected(value, inequalities)
    if not rows:
        return bound
    scale = math.gcd(*[coefficient for _, coefficient in value.terms])
    negated = [(symbol, -coefficient // scale) for symbol, coefficient in value.terms]
    rows.append(Affine(0, ((_OBJECTIVE, 1), *negated)))
    while symbols := _by_cost(rows):
        symbol = symbols[0]
        first, last = box[symbol]
        uppers, lowers = [(1, Affine(-last, ((symbol, 1),)))], [(1, Affine(first, ((symbol, -1),)))]
        kept: list[Affine] = []
        for row in rows:
            if coefficient := row.coefficient(symbol):
                (uppers if coefficient > 0 else lowers).append((abs(coefficient), row))
            else:
                kept.append(row)
        budget.spend(len(uppers) * len(lowers))
        kept += [upper.times(b).plus(lower, a).reduced() for a, upper in uppers for b, lower in lowers]
        tightest: dict[tuple[tuple[int, int], ...], int] = {}
        for row in kept:
            if not row.terms or row.terms[0][0] != _OBJECTIVE:
                least, most = row.extremes(box)
                if least > 0:
                    return None
                if most <= 0:
                    continue
            tightest[row.terms] = max(row.constant, tightest.get(row.terms, row.constant))
        if len(tightest) > _MOST_INEQUALITIES:
            return bound
        rows = [Affine(constant, terms) for terms, constant in tightest.items()]
    return min([bound, *(value.constant - row.constant * scale for row in rows)])


def _connected(value: Affine, inequalities: Iterable[Affine]) -> list[Affine]:
    symbols = {symbol for symbol, _ in value.terms}
    found: list[Affine] = []
    rest = list(inequalities)
    while joining := [row for row in rest if any(symbol in symbols for symbol, _ in row.terms)]:
        found += joining
        symbols.update(symbol for row in joining for symbol, _ in row.terms)
        rest = [row for row in rest if row not in joining]
    return found


def _by_cost(rows: list[Affine]) -> list[int]:
    """The symbols to eliminate. One whose coefficients are all 1 or -1 goes first, since that loses nothing."""
    costs: dict[int, tuple[bool, int]] = {}
    for row in rows:
        is_objective = row.terms[0][0] == _OBJECTIVE
        for symbol, coefficient in row.terms[is_objective:]:
            is_lossy, count = costs.get(symbol, (False, 0))
            costs[symbol] = is_lossy or (abs(coefficient) > 1 and not is_objective), count + 1
    return sorted(costs, key=costs.__getitem__)
