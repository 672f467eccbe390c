"""Sets of executions of a statement: the integer points of a polyhedron.

A symbol is of one of three kinds. A *coordinate* is a global id or the number of a loop's pass. A *derived* symbol is
a function of earlier ones, such as a quotient. An *unknown* is any value in its span.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pipeline.ir.footprints.sets.affine import Affine, Box, Span, StepBudget, upper_bound
from pipeline.ir.kernel.nodes import Variable

AXES = 3  # symbols 0 to 2 are the global ids


class Derivation(NamedTuple):
    function: Callable[[int, int], int]
    left: Affine
    right: Affine


def floor_quotient(dividend: int, divisor: int) -> int:
    return dividend // divisor if divisor else 0


class RangeAxis(NamedTuple):
    offset: int
    size: int
    local: int | None


class SymbolTable:
    """Shared by the cells of one question."""

    def __init__(self, axes: list[RangeAxis], budget: StepBudget) -> None:
        self.axes = axes
        self.budget = budget
        self.late_sizes: dict[int, tuple[Affine, Affine]] = {}  # an axis's offset and size, if `axes` only bounds them
        self.ids = [Affine.of(axis) for axis in range(AXES)]  # a question may write them in coordinates of its own
        # Gives the cases of an unknown of which more can be told, and else None.
        self.follow: Callable[[Variable, Cell], list[tuple[Cell, Affine]] | None] = lambda variable, cell: None
        self.derivations: dict[int, Derivation] = {}
        self.unknown: set[int] = set()  # with those that are derived from one
        self._numbers: dict[Hashable, int] = {}

    def number(self, key: Hashable = None) -> int:
        """With no key, a new symbol."""
        return self._numbers.setdefault(object() if key is None else key, AXES + len(self._numbers))

    def is_known(self, value: Affine) -> bool:
        return not any(symbol in self.unknown for symbol, _ in value.terms)


@dataclass(slots=True, eq=False)
class Cell:
    """Every execution that it stands for lies in `box` and satisfies `inequalities`.

    If it `is_exact`, then each point that satisfies `guards` is one that happens.
    """

    symbols: SymbolTable
    box: Box
    inequalities: tuple[Affine, ...] = ()
    guards: tuple[Affine, ...] = ()
    is_exact: bool = True
    variables: dict[Variable, Affine] = field(default_factory=dict)  # up to wrap-around
    values: dict[int, Affine] = field(default_factory=dict)  # of expressions, by identity

    def copy(self) -> Cell:
        self.symbols.budget.spend()
        shape = dict(self.box), self.inequalities, self.guards, self.is_exact
        return Cell(self.symbols, *shape, dict(self.variables), dict(self.values))

    @property
    def is_empty(self) -> bool:
        """Whether that has come to light."""
        return any(first > last for first, last in self.box.values())

    def rebound(self, variables: Mapping[Variable, Affine]) -> Cell:
        """For another pass of a loop, in which the unknowns that are not in `variables` have new values."""
        cell = self.copy()
        cell.variables, cell.values = dict(variables), {}
        return cell

    def extremes(self, value: Affine) -> Span:
        """No point lies outside them, though none need reach them."""
        if self.inequalities and value.terms:
            most, negated_least = self._most(value), self._most(value.times(-1))
            if most is not None and negated_least is not None and -negated_least <= most:
                return -negated_least, most
        return value.extremes(self.box)

    def is_within(self, value: Affine, least: int, most: int) -> bool:
        first, last = value.extremes(self.box)
        if least <= first and last <= most:
            return True
        return self.implies(value.shifted(-most)) and self.implies(value.times(-1).shifted(least))

    def implies(self, inequality: Affine) -> bool:
        least, most = inequality.extremes(self.box)
        return most <= 0 or (least <= 0 and (self._most(inequality) or 0) <= 0)

    def where(self, *inequalities: Affine) -> list[Cell]:
        """The part in which all are at most 0: one cell or none."""
        cell = self
        for inequality in map(Affine.reduced, inequalities):
            least, most = inequality.extremes(cell.box)
            if most <= 0:
                continue
            if least > 0 or (cell.inequalities and cell.implies(inequality.times(-1).shifted(1))):
                return []
            if cell.inequalities and cell.implies(inequality):
                continue
            cell = cell.copy() if cell is self else cell
            cell.guards += (inequality,)
            cell.is_exact &= self.symbols.is_known(inequality)
            cell.add_facts(inequality)
            if cell.is_empty:
                return []
        return [cell]

    def between(self, value: Affine, least: int, most: int) -> list[Cell]:
        return self.where(value.shifted(-most), value.times(-1).shifted(least))

    def add_facts(self, *inequalities: Affine) -> None:
        box, rows = self.box, (*inequalities, *self.inequalities)
        self.symbols.budget.spend(len(rows))
        for row in rows:
            slack = -row.extremes(box)[0]
            for symbol, coefficient in row.terms:
                first, last = box[symbol]
                if (room := slack // abs(coefficient)) < last - first:
                    box[symbol] = (first, first + room) if coefficient > 0 else (last - room, last)
        self.inequalities = tuple(row for row in rows if row.extremes(box)[1] > 0)

    # New symbols. They add no guard, so the cell stands for the same executions, and is changed in place.

    def coordinate(self, span: Span) -> Affine:
        self.box[symbol := self.symbols.number()] = span
        return Affine.of(symbol)

    def unknown(self, span: Span, key: Hashable = None) -> Affine:
        if span[0] == span[1]:
            return Affine(span[0])
        self.symbols.unknown.add(symbol := self.symbols.number(key))
        self.box.setdefault(symbol, span)
        return Affine.of(symbol)

    def derived(self, derivation: Derivation, span: Span) -> Affine:
        symbols = self.symbols
        symbols.derivations[symbol := symbols.number(derivation)] = derivation
        if not (symbols.is_known(derivation.left) and symbols.is_known(derivation.right)):
            symbols.unknown.add(symbol)
        self.box.setdefault(symbol, span)
        return Affine.of(symbol)

    def quotient(self, dividend: Affine, divisor: int) -> Affine:
        """Rounded down, by a positive divisor."""
        multiples = tuple((symbol, factor // divisor) for symbol, factor in dividend.terms if factor % divisor == 0)
        whole = Affine(dividend.constant // divisor, multiples)
        rest = dividend.plus(whole, -divisor)
        least, most = (extreme // divisor for extreme in self.extremes(rest))
        if least == most:
            return whole.shifted(least)
        count = len(self.box)
        quotient = self.derived(Derivation(floor_quotient, rest, Affine(divisor)), (least, most))
        if len(self.box) > count:
            remainder = rest.plus(quotient, -divisor)
            self.add_facts(remainder.times(-1).reduced(), remainder.shifted(1 - divisor).reduced())
        return whole.plus(quotient)

    def remainder(self, dividend: Affine, divisor: int) -> Affine:
        return dividend.plus(self.quotient(dividend, divisor), -divisor)

    # Points

    @property
    def coordinates(self) -> list[int]:
        symbols = self.symbols
        return [symbol for symbol in self.box if symbol not in symbols.unknown and symbol not in symbols.derivations]

    def execution_at(self, coordinates: Mapping[int, int]) -> dict[int, int] | None:
        """The value of each known symbol, if the statement surely runs at these coordinates of the box."""
        point = dict(coordinates)
        for symbol in self.box:  # in the order in which they were made
            if symbol in self.symbols.derivations and symbol not in self.symbols.unknown:
                function, left, right = self.symbols.derivations[symbol]
                point[symbol] = function(left.at(point), right.at(point))
        return point if self.is_exact and all(guard.at(point) <= 0 for guard in self.guards) else None

    def _most(self, value: Affine) -> int | None:
        return upper_bound(value, self.box, self.inequalities, self.symbols.budget)
