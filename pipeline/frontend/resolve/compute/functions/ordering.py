"""Running sums, sorting and counting. Each uses a step of the library."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.functions.arguments import (
    axis_of,
    fixed_shape,
    flag,
    integer,
    one_of,
    scalar_type,
)
from pipeline.frontend.resolve.compute.promotion import ArrayValue, cast, elementwise, is_float
from pipeline.frontend.resolve.compute.steps import reshaped, step_scalar, use_step
from pipeline.frontend.resolve.values.shapes import shape_text
from pipeline.ir.views import View
from pipeline.support import limits
from pipeline.support.dtypes import Numeric, Shape

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_KINDS = ("quicksort", "mergesort", "heapsort", "stable")


def cumsum(binder: ArrayBinder, a: Any, axis: Any = None, dtype: Any = None) -> ArrayValue:
    array = binder.array(a)
    usual = np.ones(1, array.scalar).cumsum().dtype.name
    wanted = binder.held(usual if dtype is None else scalar_type(dtype, "the dtype of cumsum"))
    if is_float(array.scalar) or wanted == "float16":
        array = cast(array, wanted)
    sums = _along(binder, "cumsum", "cumsum", array, axis, _type=str(Numeric(step_scalar(wanted))))
    return cast(sums, wanted)


def sort(binder: ArrayBinder, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> ArrayValue:
    _check_kind("sort", kind, stable)
    array = binder.array(a)
    return cast(_along(binder, "sort", "sort", array, axis), array.scalar)


def argsort(binder: ArrayBinder, a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> ArrayValue:
    _check_kind("argsort", kind, stable)
    return cast(_along(binder, "argsort", "ordering/parts/argsort", binder.array(a), axis), "int64")


def _check_kind(function: str, kind: Any, stable: Any) -> None:
    """One algorithm serves for all."""
    if kind is not None:
        one_of(kind, _KINDS, f"the kind of {function}")
    if stable is not None:
        flag(stable, f"the stable of {function}")


def _along(binder: ArrayBinder, function: str, step: str, array: ArrayValue, axis: Any, **params: Any) -> ArrayValue:
    """A step along one axis, or along the flattened array."""
    shape = fixed_shape(array, function)
    if axis is None or not shape:
        shape = (prod(shape),)
    axis = 0 if axis is None else axis_of(axis, len(shape), function)
    return binder.array(reshaped(along_lines(binder, function, step, array, shape, axis, **params), shape))


def along_lines(
    binder: ArrayBinder, function: str, step: str, array: ArrayValue, shape: Shape, axis: int, **params: Any
) -> View:
    """The `dst` of a step that works along an axis, for the array as if it had that shape."""
    src = reshaped(binder.contiguous(array, step_scalar(array.scalar)), shape)
    return use_step(binder, function, step, {"src": src}, {"axis": axis, **params})[0]


def bincount(binder: ArrayBinder, x: Any, weights: Any = None, minlength: Any = 0, *, length: Any = None) -> ArrayValue:
    array = binder.array(x)
    shape = fixed_shape(array, "bincount")
    if is_float(array.scalar):
        raise Problem("compute-type", f"bincount counts whole numbers, not {array.scalar}", "cast first: int32(x)")
    if len(shape) != 1:
        message = f"bincount takes a 1-D array, but is given the shape {shape_text(shape)}"
        raise Problem("broadcast", message, "flatten it first: x.reshape(-1)")
    bins = _bins(minlength, length)
    src = binder.contiguous(array)
    _check_values(binder, binder.array(src), bins if length is None else None)
    if weights is None:
        counting = {"length": bins, "_type": "uint32" if shape[0] < 2**32 else "int64"}
        (counts,) = use_step(binder, "bincount", "ordering/parts/bincount", {"src": src}, counting)
        return cast(binder.array(counts), "int64")
    weighing = binder.array(weights)
    if fixed_shape(weighing, "bincount") != shape:
        message = f"bincount is given {shape[0]} values, but weights of shape {shape_text(weighing.shape)}"
        raise Problem("broadcast", message, "give one weight for each value")
    inputs = {"src": src, "weights": cast(weighing, step_scalar(weighing.scalar))}
    params = {"length": bins, "_type": str(Numeric(binder.held("float64")))}
    return binder.array(use_step(binder, "bincount", "ordering/parts/binsum", inputs, params)[0])


def _bins(minlength: Any, length: Any) -> int:
    if length is None and minlength == 0:
        message = "the length of bincount's result would depend on the data"
        raise Problem("not-constant", message, "give it one, as in bincount(x, length=256)")
    fewest = integer(minlength, "the minlength of bincount")
    bins = fewest if length is None else integer(length, "the length of bincount")
    if not 0 <= fewest <= bins < limits.STEP_ELEMENTS:
        message = f"bincount cannot have {bins:,} bins" + (f" with minlength={fewest}" if 0 != fewest != bins else "")
        raise Problem("value-range", message, f"give a length from 0 to {limits.STEP_ELEMENTS - 1:,}, and no minlength")
    return bins


def _check_values(binder: ArrayBinder, values: ArrayValue, minlength: int | None) -> None:
    """`length` leaves out the values past it. With `minlength`, NumPy would give a longer result."""
    faults = []
    if values.scalar.startswith("int"):
        message = f'bincount is given a negative value in "{binder.text}"'
        faults.append(Fault(elementwise("<", [values, 0]), Problem("value-range", message, "add an offset first")))
    if minlength is not None:
        message = f'bincount is given a value of {minlength} or more in "{binder.text}", but its result cannot grow'
        remedy = "raise minlength, or write length in its place to leave such values out"
        faults.append(Fault(elementwise(">=", [values, minlength]), Problem("value-range", message, remedy)))
    binder.check_on_device(faults, binder.place)


FUNCTIONS = {"cumsum": cumsum, "sort": sort, "argsort": argsort, "bincount": bincount}
