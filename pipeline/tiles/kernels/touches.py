"""The accesses of a launch to one buffer, as indices along each of its axes."""

from __future__ import annotations

from collections.abc import Iterable
from math import prod

from pipeline.ir.footprints.accesses import MemoryAccess
from pipeline.ir.footprints.sets.affine import Affine, Span, upper_bound
from pipeline.ir.footprints.sets.cells import Cell
from pipeline.ir.footprints.sets.executions import Executions, is_certain
from pipeline.tiles.kernels.questions import BoundArray

_ZERO = Affine(0)


class Touch:
    """One piece of an access: a clamped index has one for the inside, and one for each edge."""

    def __init__(self, access: MemoryAccess, cell: Cell, offset: Affine, array: BoundArray) -> None:
        self.access, self._cell, self._array = access, cell, array
        self.is_certain = is_certain(cell, offset)
        self.follows_data = not cell.symbols.is_known(offset)
        ends = (cell.quotient(offset.shifted(byte), array.itemsize) for byte in (0, access.size - 1))
        self._elements = list(dict.fromkeys(ends))
        self._along: dict[int, list[Affine]] = {}

    def indices(self, axis: int, beyond: Affine = _ZERO, period: int | None = None) -> Span:
        """The least and the most by which one exceeds `beyond`. With a period, by the shorter way round."""
        cell = self._cell
        gaps = [index.minus(beyond) for index in self._indices(axis)]
        if period:
            gaps = [cell.remainder(gap.shifted(period // 2), period).shifted(-(period // 2)) for gap in gaps]
        return hull(map(cell.extremes, gaps))

    @property
    def elements(self) -> Span:
        return hull(map(self._cell.extremes, self._elements))

    def seems_to_wrap(self, axis: int) -> bool:
        """A guess: nothing is known to hold the index within the array, or it moves by about the axis's length."""
        if self.elements[0] < 0 or self.elements[1] >= prod(self._array.shape):
            return True
        index = self._indices(axis)[0]
        numbers = (index.constant, *(factor for _, factor in index.terms))
        return bool(index.terms) and any(2 * abs(number) > self._array.shape[axis] for number in numbers)

    def may_meet(self, other: Touch, place: Affine) -> bool:
        """Whether both may touch one element, in work-items that differ in `place`. Raises OutOfSteps."""
        axes = range(len(self._array.shape))
        ends = [(self._indices(axis), other._indices(axis)) for axis in axes]
        shift = max(self._cell.box) + 1

        def apart(value: Affine) -> Affine:
            """In symbols of the other work-item's own."""
            return Affine(value.constant, tuple((symbol + shift, factor) for symbol, factor in value.terms))

        box = self._cell.box | {symbol + shift: span for symbol, span in other._cell.box.items()}
        rows = [*self._cell.inequalities, *map(apart, other._cell.inequalities)]
        for own, others in ends:
            rows += [own[0].minus(apart(others[-1])), apart(others[0]).minus(own[-1])]
        if any(row.extremes(box)[0] > 0 for row in rows):
            return False
        rows, gap = [row for row in rows if row.terms], place.minus(apart(place))
        bounds = (upper_bound(gap.times(sign), box, rows, self._cell.symbols.budget) for sign in (1, -1))
        return any(bound is not None and bound > 0 for bound in bounds)

    def _indices(self, axis: int) -> list[Affine]:
        if axis not in self._along:
            cell, array = self._cell, self._array
            layers = [cell.quotient(each, array.stride(axis) // array.itemsize) for each in self._elements]
            if not array.is_outermost(axis):
                # An access that runs on into the next layer of an outer axis has all the indices between.
                outer = cell.quotient(layers[0], array.shape[axis])
                layers = [each.plus(outer, -array.shape[axis]) for each in layers]
                if cell.extremes(layers[-1])[1] >= array.shape[axis] and len(layers) > 1:
                    layers = [Affine(0), Affine(array.shape[axis] - 1)]
            self._along[axis] = layers
        return self._along[axis]


def touches_of(executions: Executions, array: BoundArray) -> list[Touch]:
    return [
        Touch(access, cell, offset.shifted(start), array)
        for parameter, start in array.starts
        for access in executions.traced.of(parameter)
        for cell, offset in executions.of(access)
    ]


def hull(spans: Iterable[Span]) -> Span:
    firsts, lasts = zip(*spans, strict=True)
    return min(firsts), max(lasts)
