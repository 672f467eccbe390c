"""Functions that make an array out of numbers. A kernel works out each element where it is needed."""

from __future__ import annotations

import math
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.functions import shown
from pipeline.expr.values import Late, Value, fold, is_list, kind_of
from pipeline.frontend.resolve.compute.complex_terms import joined, parts_of
from pipeline.frontend.resolve.compute.functions.arguments import (
    checked_shape,
    constant,
    count,
    flag,
    integers,
    scalar_type,
    shape_of,
)
from pipeline.frontend.resolve.compute.functions.joining import items
from pipeline.frontend.resolve.compute.functions.reindexing import calculated, position, uniform
from pipeline.frontend.resolve.compute.promotion import ArrayShape, ArrayValue, broadcast, cast, converted, is_float
from pipeline.frontend.resolve.values.shapes import shape_text
from pipeline.ir.views import View
from pipeline.support.dtypes import COMPLEX_PARTS

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def _scalar(binder: ArrayBinder, dtype: Any, default: str, function: str) -> str:
    return binder.held(default if dtype is None else scalar_type(dtype, f"the dtype of {function}"))


def _shape(shape: Any, function: str) -> ArrayShape:
    sizes = integers(shape, f"a size in {function}")
    return checked_shape(tuple(count(size, f"a size in {function}") for size in sizes), function)


def _filled(binder: ArrayBinder, value: Any, scalar: str, shape: ArrayShape) -> ArrayValue:
    if not isinstance(operand := binder.operand(value), ArrayValue):
        whole = fold("int", operand) if "int" in scalar and kind_of(operand) == "float" else operand
        return ArrayValue(converted(whole, scalar), shape)
    if broadcast([operand, uniform(0, scalar, shape)]) != shape:
        message = f"a value of shape {shape_text(operand.shape)} cannot fill {shape_text(shape)}"
        raise Problem("broadcast", message, "counted from the right, its sizes must equal those or be 1")
    return uniform(operand, scalar, shape)


def _plain(function: str, value: int, binder: ArrayBinder, shape: Any, dtype: Any = None) -> ArrayValue:
    return uniform(value, _scalar(binder, dtype, "float64", function), _shape(shape, function))


def _plain_like(function: str, value: int, binder: ArrayBinder, a: Any, dtype: Any = None) -> ArrayValue:
    array = binder.array(a)
    return uniform(value, _scalar(binder, dtype, array.scalar, function), shape_of(array))


def full(binder: ArrayBinder, shape: Any, fill_value: Any, dtype: Any = None) -> ArrayValue:
    scalar = _scalar(binder, dtype, binder.array(fill_value).scalar, "full")
    return _filled(binder, fill_value, scalar, _shape(shape, "full"))


def array(binder: ArrayBinder, object: Any, dtype: Any = None) -> ArrayValue:
    if isinstance(object, list) or (isinstance(object, Late) and is_list(object)):
        object = binder.call("stack", [array(binder, item) for item in items(binder, object, "array")])
    value = binder.array(object)
    return cast(value, _scalar(binder, dtype, value.scalar, "array"))


def _finite(value: Any, what: str) -> Any:
    if not isinstance(constant(value, what), int | float) or (isinstance(value, float) and not math.isfinite(value)):
        raise Problem("wrong-type", f"{what} is {shown(value)}", "give a finite number")
    return value


def arange(binder: ArrayBinder, start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> ArrayValue:
    if stop is None:
        start, stop = 0, start
    given = (0 if start is None else start, stop, 1 if step is None else step)
    start, stop, step = bounds = [_finite(bound, "a bound of arange") for bound in given]
    if step == 0:
        raise Problem("value-range", "the step of arange is 0", "use a step above or below 0")
    is_whole = not any(isinstance(bound, float) for bound in bounds)
    scalar = _scalar(binder, dtype, "int64" if is_whole else "float64", "arange")
    if scalar == "bool":
        raise Problem("compute-type", "arange cannot count in bool", "use an integer dtype")
    size = -((start - stop) // step) if is_whole else fold("ceil", fold("/", stop - start, step))
    shape = checked_shape((max(0, size),), "arange")
    # As in NumPy, the step is the difference of the first two elements, once they have the type.
    first, second = (_filled(binder, value, scalar, ()) for value in (start, start + step if size > 1 else start))
    working = "float32" if scalar == "float16" else scalar
    first, second, place = (cast(value, working) for value in (first, second, position(shape, 0)))
    if (start, step) != (0, 1):
        place = calculated("+", first, calculated("*", place, calculated("-", second, first)))
    return ArrayValue(converted(place, scalar), shape)


def linspace(
    binder: ArrayBinder, start: Any, stop: Any, num: Any = 50, endpoint: Any = True, *, dtype: Any = None
) -> ArrayValue:
    shape = checked_shape((size := count(num, "the number of values of linspace"),), "linspace")
    has_end = flag(endpoint, "the endpoint of linspace")
    first, last = _end(binder, start), _end(binder, stop)
    length = binder.apply("-", [last, first])
    step = binder.apply("/", [length, max(1, size - has_end)])
    working = binder.held(step.scalar if isinstance(step, ArrayValue) else "float64")
    place = position(shape, 0)
    values = calculated("+", calculated("*", cast(place, working), step), first)
    if has_end and size > 1:
        values = calculated("where", calculated("==", place, size - 1), last, values)
    scalar = _scalar(binder, dtype, working, "linspace")
    return ArrayValue(converted(calculated("floor", values) if "int" in scalar else values, scalar), shape)


def _end(binder: ArrayBinder, given: Any) -> ArrayValue | Value:
    """A float on the host, or one element on the device."""
    if not isinstance(given, View | ArrayValue):
        return fold("float", given if isinstance(given, Late) else _finite(given, "an end of linspace"))
    value = binder.array(given)
    if shape_of(value) not in ((), (1,)):
        raise Problem("broadcast", f"an end of linspace has shape {shape_text(value.shape)}", "give one number")
    return value if is_float(value.scalar) else cast(value, "float64")


def geomspace(binder: ArrayBinder, start: Any, stop: Any, num: Any = 50) -> ArrayValue:
    return binder.array(fold("geomspace", *(constant(each, "an argument of geomspace") for each in (start, stop, num))))


def nan_to_num(
    binder: ArrayBinder, x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> ArrayValue:
    if not flag(copy, "nan_to_num's copy"):
        raise Problem("value-range", "nan_to_num cannot change its argument", "write a = nan_to_num(a, nan=...)")
    value = result = binder.array(x)
    if not is_float(value.scalar):
        return value
    if value.scalar in COMPLEX_PARTS:
        parts = (ArrayValue(part, value.shape) for part in parts_of(value.term))
        real, imag = (nan_to_num(binder, part, True, nan, posinf, neginf) for part in parts)
        return ArrayValue(joined(real.term, imag.term), real.shape)
    most = float(np.finfo(binder.held(value.scalar)).max)
    for mask, given, default in (
        (calculated("isnan", value), nan, 0.0),
        (calculated("==", value, math.inf), posinf, most),
        (calculated("==", value, -math.inf), neginf, -most),
    ):
        result = calculated(
            "where", mask, cast(binder.operand(default if given is None else given), value.scalar), result
        )
    return result


FUNCTIONS = {
    **{name: partial(_plain, name, value) for name, value in (("zeros", 0), ("ones", 1))},
    **{name: partial(_plain_like, name, value) for name, value in (("zeros_like", 0), ("ones_like", 1))},
    **{function.__name__: function for function in (full, array, arange, linspace, geomspace, nan_to_num)},
}
