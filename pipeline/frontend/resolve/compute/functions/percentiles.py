"""Medians and percentiles, which are read off the sorted lines."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import nan, prod
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Value, fold, is_list, items_of, multiply
from pipeline.frontend.resolve.compute.functions.arguments import axes_of, fixed_shape, flag, one_of
from pipeline.frontend.resolve.compute.functions.ordering import along_lines
from pipeline.frontend.resolve.compute.promotion import ArrayValue, cast, elementwise, is_float
from pipeline.ir.views import View
from pipeline.support.dtypes import Shape

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_PICKING = {"lower": "floor", "higher": "ceil", "nearest": "round"}  # the methods that give one of the values
_METHODS = ("linear", "midpoint", *_PICKING)


@dataclass(frozen=True)
class _SortedLines:
    binder: ArrayBinder
    least: View  # the first element of each line, in the shape of the result
    length: int
    stride: int  # in bytes

    def at(self, place: Value) -> ArrayValue:
        return self.binder.array(replace(self.least, offset=multiply(place, self.stride)))

    def or_nan(self, value: ArrayValue) -> ArrayValue:
        """NaN is sorted last, and one is enough to spoil a line."""
        if not is_float(self.least.scalar):
            return value
        return elementwise("where", [elementwise("isnan", [self.at(self.length - 1)]), nan, value])

    def all_nan(self, scalar: str) -> ArrayValue:
        return ArrayValue(cast(nan, scalar).term, self.least.shape)


def _sorted_lines(binder: ArrayBinder, function: str, array: ArrayValue, axis: Any, keepdims: Any) -> _SortedLines:
    shape = fixed_shape(array, function)
    axes = sorted(axes_of(axis, len(shape), function))
    kept = [number for number in range(len(shape)) if number not in axes]
    before = [number for number in kept if not axes or number < axes[0]]
    if axes and axes[-1] - axes[0] >= len(axes):
        view, before = binder.viewed(array), kept
        order = [*kept, *axes]
        array = binder.array(replace(view, shape=_picked(shape, order), strides=_picked(view.strides, order)))
    length = prod(shape[number] for number in axes)
    merged = (*_picked(shape, before), length, *_picked(shape, kept[len(before) :]))
    ordered = along_lines(binder, function, "sort", array, merged, len(before))
    strides = list(ordered.strides)
    stride = strides.pop(len(before))
    sizes = list(_picked(shape, kept))
    for number in axes if flag(keepdims, f"the keepdims of {function}") else ():
        sizes.insert(number, 1)
        strides.insert(number, 0)
    assert isinstance(stride, int)
    return _SortedLines(binder, replace(ordered, shape=tuple(sizes), strides=tuple(strides)), length, stride)


def _picked(items: tuple[Any, ...], numbers: list[int]) -> Shape:
    return tuple(items[number] for number in numbers)


def median(binder: ArrayBinder, a: Any, axis: Any = None, *, keepdims: Any = False) -> ArrayValue:
    array = binder.array(a)
    lines = _sorted_lines(binder, "median", array, axis, keepdims)
    scalar = binder.held(array.scalar if is_float(array.scalar) else "float64")
    if not lines.length:
        return _whole(lines.all_nan(scalar), axis)
    middle = lines.at(lines.length // 2)
    if lines.length % 2 == 0:
        pair = [
            each if is_float(each.scalar) else cast(each, scalar) for each in (lines.at(lines.length // 2 - 1), middle)
        ]
        middle = elementwise("/", [elementwise("+", [*pair]), 2])
    return _whole(cast(lines.or_nan(middle), scalar), axis)


def _whole(value: ArrayValue, axis: Any) -> ArrayValue:
    """As with the other reductions, no axis gives the shape [1]."""
    return replace(value, shape=(1,)) if axis is None and value.shape == () else value


def percentile(
    binder: ArrayBinder, a: Any, q: Any, axis: Any = None, *, method: Any = "linear", keepdims: Any = False
) -> Any:
    array, method = binder.array(a), one_of(method, _METHODS, "the method of percentile")
    percents = list(map(_percent, items_of(q) if is_list(q) else (q,)))
    lines = _sorted_lines(binder, "percentile", array, axis, keepdims)
    keeps_type = (method in _PICKING and lines.length > 0) or (is_float(array.scalar) and not is_list(q))
    scalar = binder.held(array.scalar if keeps_type else "float64")
    values = [_percentile(lines, percent, method, scalar) for percent in percents]
    if not is_list(q):
        return _whole(values[0], axis)
    stacked = binder.temporary(scalar, (len(values), *lines.least.shape))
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


def _percentile(lines: _SortedLines, percent: Value, method: str, scalar: str) -> ArrayValue:
    if not lines.length:
        return lines.all_nan(scalar)
    place = fold("*", lines.length - 1, fold("/", percent, 100))
    if method in _PICKING:
        return cast(lines.or_nan(lines.at(fold(_PICKING[method], place))), scalar)
    below = fold("floor", place)
    share = fold("-", place, below)
    if method == "midpoint":
        share = fold("*", fold(">", share, 0), 0.5)
    low, high = lines.at(below), lines.at(fold("min", fold("+", below, 1), lines.length - 1))
    # NumPy subtracts floats in their own type. Integers could wrap around in theirs.
    gap = elementwise("-", [each if is_float(each.scalar) else cast(each, scalar) for each in (high, low)])
    # It starts from the nearer neighbour, so that each end is met exactly.
    is_nearer_high = fold(">=", share, 0.5)
    nearer = cast(lines.at(fold("+", below, is_nearer_high)), scalar)
    step = elementwise("*", [cast(gap, scalar), fold("-", share, is_nearer_high)])
    return lines.or_nan(elementwise("+", [nearer, step]))


FUNCTIONS = {"median": median, "percentile": percentile}
