"""Which part of a work-item's id tells its place along an axis of a buffer.

Under a flat range over an array of shape (d, h, w), the id is a number with three digits: `i / (h * w)`, `i / w % h`
and `i % w`. Under a range of the array's own shape, each id is one digit. What is found here is only a guess: the
reaches are then proved for it.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from math import lcm, prod
from typing import NamedTuple

from pipeline.ir.footprints.sets.affine import Affine, Span
from pipeline.ir.footprints.sets.cells import Cell, floor_quotient
from pipeline.tiles.kernels.questions import BoundArray, LaunchFacts


class Digit(NamedTuple):
    """`(id - base) % period // unit`. Each step of it moves `scale` indices along the axis."""

    dimension: int
    unit: int
    period: int | None
    scale: int
    values: Span

    def count_in(self, length: int) -> int:
        """How many of its steps cover so many indices."""
        return -(-length // self.scale)


def digits_of(
    facts: LaunchFacts, array: BoundArray, cases: Sequence[tuple[Cell, Affine]], ids: Sequence[Span]
) -> list[Digit]:
    """Outer axes first. `cases` are accesses to the array, and `ids` those of the work-items that write anything."""
    dimensions = [number for number, (first, last) in enumerate(ids) if last - first >= facts.granule(number)]
    slopes = slopes_of(cases, dimensions)
    digits: list[Digit] = []
    for axis in (axis for axis, length in enumerate(array.shape) if length > 1):
        within = [number for number, slope in slopes.items() if 0 < slope < array.stride(axis - 1)]
        if within:
            number = max(within, key=slopes.__getitem__)
            digit = _digit(facts, number, ids[number], *(array.stride(n) / slopes[number] for n in (axis, axis - 1)))
            outer = [each.unit for each in digits if each.dimension == number]
            if digit and (not outer or (digit.period and outer[-1] % digit.period == 0)):
                digits.append(digit)
    return digits


def slopes_of(cases: Sequence[tuple[Cell, Affine]], dimensions: Sequence[int]) -> dict[int, Fraction]:
    """In bytes for each id. They are those of the most usual case, which is that of an array's inside."""
    sloped = [(cell, {number: _slope(offset, number, cell) for number in dimensions}) for cell, offset in cases]
    return max(sloped, key=lambda each: (sum(map(bool, each[1].values())), _volume(each[0])), default=(None, {}))[1]


def _digit(facts: LaunchFacts, dimension: int, ids: Span, per_index: Fraction, per_axis: Fraction) -> Digit | None:
    """The fractions count ids."""
    unit = lcm(per_index.numerator, facts.granule(dimension))
    scale = int(unit / per_index)
    first, last = (each - facts.base(dimension) for each in ids)
    if last - first < per_axis + unit:
        digit = Digit(dimension, unit, None, scale, (first // unit, last // unit))
    elif per_axis % unit == 0:
        digit = Digit(dimension, unit, int(per_axis), scale, (0, int(per_axis) // unit - 1))
    else:
        return None
    return digit if digit.values[0] < digit.values[1] else None


def in_digits(whole: Cell, facts: LaunchFacts, digits: Sequence[Digit], ids: Sequence[Span]) -> list[Affine]:
    """Narrow the cell to `ids`, and give each digit a coordinate, so that a kernel's own divisions come out exactly."""
    coordinates: dict[tuple[int, int], Affine] = {}
    for number, (first, last) in enumerate(ids):
        own = [each for each in digits if each.dimension == number]
        radices = sorted({1, *(each.unit for each in own), *(each.period or 1 for each in own)})
        total = Affine(base := facts.base(number))
        for radix, above in zip(radices, [*radices[1:], None], strict=True):
            span = (0, above // radix - 1) if above else ((first - base) // radix, (last - base) // radix)
            coordinates[number, radix] = whole.coordinate(span)
            total = total.plus(coordinates[number, radix], radix)
        whole.add_facts(total.shifted(-last), total.times(-1).shifted(first))
        whole.symbols.ids[number] = total
    return [coordinates[digit.dimension, digit.unit] for digit in digits]


def _slope(value: Affine, dimension: int, cell: Cell) -> Fraction:
    """How fast it grows with an id, on average."""
    slope = Fraction(value.coefficient(dimension))
    for symbol, coefficient in value.terms:
        derived = cell.symbols.derivations.get(symbol)
        if derived and derived.function is floor_quotient and not derived.right.terms and derived.right.constant:
            first, last = cell.box[symbol]
            dividend = derived.left.extremes(cell.box)
            # A quotient that changes once, near an end, turns an index round. One of a short range says little.
            if last - first > 1 or dividend[1] - dividend[0] >= 1.5 * derived.right.constant:
                slope += coefficient * _slope(derived.left, dimension, cell) / derived.right.constant
    return slope


def _volume(cell: Cell) -> int:
    return prod(cell.box[axis][1] - cell.box[axis][0] + 1 for axis in range(3))
