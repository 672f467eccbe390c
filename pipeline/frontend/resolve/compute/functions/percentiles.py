"""Medians and percentiles, which are selected from long rows, and read off other lines once they are sorted."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import nan, prod
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Value, fold, is_list, items_of, multiply
from pipeline.frontend.resolve.compute.functions.arguments import axes_of, fixed_shape, flag, one_of
from pipeline.frontend.resolve.compute.functions.joining import concatenate
from pipeline.frontend.resolve.compute.functions.ordering import along_lines
from pipeline.frontend.resolve.compute.promotion import ArrayValue, cast, elementwise, is_float
from pipeline.frontend.resolve.compute.steps import reshaped, step_scalar, use_step
from pipeline.ir.views import View
from pipeline.support.limits import STEP_ELEMENTS

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_PICKING = {"lower": "floor", "higher": "ceil", "nearest": "round"}  # the methods that give one of the values
_METHODS = ("linear", "midpoint", *_PICKING)
_SHORTEST_SELECTED = 4097  # a shorter line is sorted in one launch
_MOST_SELECTED = 8  # places at once, as in std/ordering/parts/select.py


@dataclass(frozen=True)
class _Ranked:
    """Some places of the sorted lines. `at` takes a number in the list of those that were asked for."""

    binder: ArrayBinder
    first: View  # the first element of each line that is held, in the shape of the result
    stride: int  # in bytes
    held_at: Sequence[Value]

    def at(self, number: int, further: Value = 0) -> ArrayValue:
        """`further` is 1 for the next place, if that is also the next in the list."""
        offset = multiply(fold("+", self.held_at[number], further), self.stride)
        return self.binder.array(replace(self.first, offset=offset))

    def or_nan(self, value: ArrayValue) -> ArrayValue:
        """NaN is sorted last, and one is enough to spoil a line."""
        if not is_float(self.first.scalar):
            return value
        return elementwise("where", [elementwise("isnan", [self.at(-1)]), nan, value])


@dataclass(frozen=True)
class _Lines:
    binder: ArrayBinder
    function: str
    array: ArrayValue
    merged: tuple[int, ...]  # its shape, with the reduced axes as one
    axis: int
    shape: tuple[int, ...]  # of the result
    kept_ones: Sequence[int]  # the axes of the result that are there for keepdims

    @property
    def length(self) -> int:
        return self.merged[self.axis]

    def all_nan(self, scalar: str) -> ArrayValue:
        return ArrayValue(cast(nan, scalar).term, self.shape)

    def ranked(self, places: Sequence[Value]) -> _Ranked:
        places = [*places, self.length - 1] if is_float(self.array.scalar) else places
        before, after = self.merged[: self.axis], self.merged[self.axis + 1 :]
        may_be_cut = self.binder.scope.resolution.request.keeps_steps or self.length > STEP_ELEMENTS  # a sort cannot be
        if self.length >= _SHORTEST_SELECTED and prod(after) == 1 and (len(places) <= _MOST_SELECTED or may_be_cut):
            src = self.binder.contiguous(self.array, step_scalar(self.array.scalar))
            selected = self._selected(reshaped(src, (prod(before), self.length)), places)
            held, places = reshaped(selected, (*before, len(places), *after)), range(len(places))
        else:
            held = along_lines(self.binder, self.function, "sort", self.array, self.merged, self.axis)
        strides = list(held.strides)
        stride = strides.pop(self.axis)
        for number in self.kept_ones:
            strides.insert(number, 0)
        assert isinstance(stride, int)
        return _Ranked(self.binder, replace(held, shape=self.shape, strides=tuple(strides)), stride, places)

    def _selected(self, src: View, places: Sequence[Value]) -> View:
        """It has a column for each place."""
        if len(places) <= _MOST_SELECTED:
            params = {"places": fold("list", *places)}
            return use_step(self.binder, self.function, "ordering/parts/select", {"src": src}, params)[0]
        starts = range(0, len(places), _MOST_SELECTED)
        parts = [self._selected(src, places[start : start + _MOST_SELECTED]) for start in starts]
        return self.binder.stored(concatenate(self.binder, parts, 1))


def _lines(binder: ArrayBinder, function: str, array: ArrayValue, axis: Any, keepdims: Any) -> _Lines:
    shape = fixed_shape(array, function)
    axes = sorted(axes_of(axis, len(shape), function))
    kept = [number for number in range(len(shape)) if number not in axes]
    before = [number for number in kept if not axes or number < axes[0]]
    if axes and axes[-1] - axes[0] >= len(axes):
        view, before = binder.viewed(array), kept
        order = [*kept, *axes]
        array = binder.array(replace(view, shape=_picked(shape, order), strides=_picked(view.strides, order)))
    merged = (*_picked(shape, before), prod(_picked(shape, axes)), *_picked(shape, kept[len(before) :]))
    ones = axes if flag(keepdims, f"the keepdims of {function}") else []
    sizes = tuple(1 if number in ones else shape[number] for number in sorted(kept + ones))
    return _Lines(binder, function, array, merged, len(before), sizes, ones)


def _picked(items: tuple[Any, ...], numbers: list[int]) -> tuple[Any, ...]:
    return tuple(items[number] for number in numbers)


def median(binder: ArrayBinder, a: Any, axis: Any = None, *, keepdims: Any = False) -> ArrayValue:
    array = binder.array(a)
    lines = _lines(binder, "median", array, axis, keepdims)
    scalar = binder.held(array.scalar if is_float(array.scalar) else "float64")
    if not lines.length:
        return _whole(lines.all_nan(scalar), axis)
    ranked = lines.ranked(range((lines.length - 1) // 2, lines.length // 2 + 1))
    middle = ranked.at(0)
    if lines.length % 2 == 0:
        pair = [each if is_float(each.scalar) else cast(each, scalar) for each in (middle, ranked.at(1))]
        middle = elementwise("/", [elementwise("+", [*pair]), 2])
    return _whole(cast(ranked.or_nan(middle), scalar), axis)


def _whole(value: ArrayValue, axis: Any) -> ArrayValue:
    """As with the other reductions, no axis gives the shape [1]."""
    return replace(value, shape=(1,)) if axis is None and value.shape == () else value


def percentile(
    binder: ArrayBinder, a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
) -> Any:
    array, method = binder.array(a), one_of(method, _METHODS, "the method of percentile")
    percents = list(map(_percent, items_of(q) if is_list(q) else (q,)))
    lines = _lines(binder, "percentile", array, axis, keepdims)
    keeps_type = (method in _PICKING and lines.length > 0) or (is_float(array.scalar) and not is_list(q))
    scalar = binder.held(array.scalar if keeps_type else "float64")
    values = _percentiles(lines, percents, method, scalar)
    if not is_list(q):
        return _whole(values[0], axis)
    stacked = binder.temporary(scalar, (len(values), *lines.shape))
    for number, value in enumerate(values):
        row = replace(stacked, shape=stacked.shape[1:], strides=stacked.strides[1:])
        binder.assign(replace(row, offset=multiply(number, stacked.strides[0])).narrowed(), value)
    return stacked


def _percent(q: Any) -> Value:
    if not isinstance(q, int | float | Late) or is_list(q):
        message = "the q of percentile is not a number, or a list of numbers"
        raise Problem("wrong-type", message, "use numbers, params or variables, as in percentile(a, [1, 99])")
    is_valid = fold("&", fold(">=", q, 0), fold("<=", q, 100))
    message = "the q of percentile must be from 0 to 100"
    return fold("*", q, fold("required", is_valid, message, "write 50 for the median", "value-range"))


def _percentiles(lines: _Lines, percents: list[Value], method: str, scalar: str) -> list[ArrayValue]:
    if not lines.length or not percents:
        return [lines.all_nan(scalar) for _ in percents]
    exact = [fold("*", lines.length - 1, fold("/", percent, 100)) for percent in percents]
    if method in _PICKING:
        ranked = lines.ranked([fold(_PICKING[method], place) for place in exact])
        return [cast(ranked.or_nan(ranked.at(number)), scalar) for number in range(len(exact))]
    below = [fold("floor", place) for place in exact]
    ranked = lines.ranked([one for low in below for one in (low, fold("min", fold("+", low, 1), lines.length - 1))])
    shares = [fold("-", *pair) for pair in zip(exact, below, strict=True)]
    if method == "midpoint":
        shares = [fold("*", fold(">", share, 0), 0.5) for share in shares]
    return [_between(ranked, 2 * number, share, scalar) for number, share in enumerate(shares)]


def _between(ranked: _Ranked, number: int, share: Value, scalar: str) -> ArrayValue:
    low, high = ranked.at(number), ranked.at(number + 1)
    # NumPy subtracts floats in their own type. Integers could wrap around in theirs.
    gap = elementwise("-", [each if is_float(each.scalar) else cast(each, scalar) for each in (high, low)])
    # It starts from the nearer neighbour, so that each end is met exactly.
    is_nearer_high = fold(">=", share, 0.5)
    nearer = cast(ranked.at(number, is_nearer_high), scalar)
    step = elementwise("*", [cast(gap, scalar), fold("-", share, is_nearer_high)])
    return ranked.or_nan(elementwise("+", [nearer, step]))


FUNCTIONS = {"median": median, "percentile": percentile}
