"""Which work-items a tile launches along one axis, and how much of each result is then right."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

from pipeline.expr.values import Size, Value, add, both, evaluator, fold, multiply
from pipeline.tiles.cuts import AxisCut, Margin, widest
from pipeline.tiles.kernels.digits import Digit
from pipeline.tiles.kernels.reaches import Reach


class Interval(NamedTuple):
    first: Size
    stop: Size


@dataclass(frozen=True)
class AxisLimits:
    """A course, for named buffers. A work-item is launched if all that it may touch is right."""

    digit: Digit | None
    reaches: Mapping[str, Reach]
    lengths: Mapping[str, int]
    is_aligned: bool  # windows start and shrink by multiples of the digit's scale

    @property
    def _anchor(self) -> int:
        """A work-item belongs to the tile whose core has this index beyond its digit's."""
        return next(iter(self.reaches.values())).touched[0]

    def _bounds(self, before: Mapping[str, Margin]) -> tuple[int, int]:
        """The least and the most of a digit times its scale: past the origin, and past that less the shrinkage."""
        margins = {name: before[name] if reach.reads else Margin() for name, reach in self.reaches.items()}
        return (
            max(margins[name].low - reach.touched[0] for name, reach in self.reaches.items()),
            min(self.lengths[name] - 1 - margins[name].high - reach.touched[1] for name, reach in self.reaches.items()),
        )

    def margins(self, before: Mapping[str, Margin]) -> dict[str, Margin]:
        """An element is right if every work-item that may write it is launched."""
        least, most = self._bounds(before)
        below, above = least - 1, most + 1  # the nearest that are left out
        if self.digit and self.is_aligned:
            below, above = below - below % self.digit.scale, above + -above % self.digit.scale
        return {
            name: widest([Margin(below + reach.written[1] + 1, self.lengths[name] - above - reach.written[0])])
            for name, reach in self.reaches.items()
            if reach.written
        }

    def margin_of_core(self, before: Mapping[str, Margin]) -> Margin:
        """What lets a tile launch all the work-items that it owns."""
        least, most = self._bounds(before)
        return widest([Margin(least + self._anchor, min(self.lengths.values()) - 1 - most - self._anchor)])

    def launched(self, cut: AxisCut, before: Mapping[str, Margin]) -> Interval:
        """The digit's values. If the cut wraps, they go on beyond its ends."""
        assert self.digit is not None
        least, most = self._bounds(before)
        first, stop = (self._first_from(add(cut.origin, end), cut) for end in (least, most + 1 - cut.shrinkage))
        if cut.wraps:
            return Interval(first, stop)
        lowest, highest = self.digit.values[0], self.digit.values[1] + 1
        return Interval(
            fold("if", cut.origin, fold("max", first, lowest), lowest),
            fold("if", fold("<", cut.origin, cut.shrinkage), fold("min", stop, highest), highest),
        )

    def _first_from(self, index: Size, cut: AxisCut) -> Size:
        """The least value of the digit whose place is not before that index."""
        assert self.digit is not None
        if not cut.wraps or cut.length % self.digit.scale == 0:
            return cast(Size, fold("ceil_div", index, self.digit.scale))
        turns, within = fold("//", index, cut.length), fold("%", index, cut.length)
        return add(multiply(turns, self.digit.count_in(cut.length)), fold("ceil_div", within, self.digit.scale))

    def most_launched(self, cut: AxisCut, launched: Interval) -> int:
        assert self.digit is not None
        count = fold("-", launched.stop, launched.first)
        ends = (cast(int, evaluator(count)({cut.origin.name: origin})) for origin in (0, cut.shrinkage))
        most = max(self.digit.count_in(cut.window) + 1, *ends)
        return most if cut.wraps else min(most, self.digit.values[1] + 1 - self.digit.values[0])

    def owned(self, cut: AxisCut) -> Interval:
        """Over all tiles, each of the digit's values comes once."""
        assert self.digit is not None
        first, stop = (self._first_from(add(end, -self._anchor), cut) for end in (cut.start, cut.stop))
        if cut.wraps:
            return Interval(first, stop)
        return Interval(
            fold("if", cut.start, first, self.digit.values[0]),
            fold("if", fold("<", cut.stop, cut.length), stop, self.digit.values[1] + 1),
        )

    def holds_layers(self, cut: AxisCut, before: Mapping[str, Margin]) -> Value:
        """For a course with no digit: whether this tile launches it."""
        least, most = self._bounds(before)
        return both(
            fold("<=", cut.origin, max(0, -least)), fold(">=", cut.origin, min(cut.shrinkage, cut.shrinkage - most))
        )
