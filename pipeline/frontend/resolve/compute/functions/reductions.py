"""Reductions, of a whole array or along axes. Each is one statement, whose result lies in a temporary."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN, Value, fold, is_list
from pipeline.frontend.resolve.compute.functions.arguments import axes_of, axis_of, flag, scalar_type, shape_of
from pipeline.frontend.resolve.compute.promotion import ArrayValue, cast, converted, elementwise, is_float
from pipeline.ir.arrays import Statement, ViewRead
from pipeline.ir.views import View

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_NEED_AN_ELEMENT = ("min", "max", "nanmin", "nanmax", "argmin", "argmax")


def _sum(
    name: str, binder: ArrayBinder, /, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> ArrayValue:
    array = binder.array(a)
    scalar = np.ones(1, array.scalar).sum().dtype.name if dtype is None else scalar_type(dtype, f"the dtype of {name}")
    if name == "nansum" and is_float(array.scalar):
        array = elementwise("where", [elementwise("isnan", [array]), 0, array])
    return _reduce(binder, name, name.removeprefix("nan"), cast(array, binder.held(scalar)), axis, keepdims)


def _mean(
    name: str, binder: ArrayBinder, /, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> ArrayValue:
    return _reduce(binder, name, name, _as_floats(binder, name, a, dtype), axis, keepdims)


def _spread(
    name: str,
    binder: ArrayBinder,
    /,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> ArrayValue:
    if ddof is None or isinstance(ddof, View | ArrayValue | list | str | complex) or is_list(ddof):
        raise Problem("wrong-type", f"the ddof of {name} is not one number", "use a number, a param or a variable")
    return _reduce(binder, name, name, _as_floats(binder, name, a, dtype), axis, keepdims, ddof)


def _extreme(name: str, binder: ArrayBinder, /, a: Any, axis: Any = None, *, keepdims: Any = False) -> ArrayValue:
    array = binder.array(a)
    return _reduce(binder, name, name if is_float(array.scalar) else name.removeprefix("nan"), array, axis, keepdims)


def _index(name: str, binder: ArrayBinder, /, a: Any, axis: Any = None, *, keepdims: Any = False) -> ArrayValue:
    array = binder.array(a)
    axis = None if axis is None else axis_of(axis, len(shape_of(array)), name)
    return _reduce(binder, name, name, array, axis, keepdims)


def _truth(name: str, binder: ArrayBinder, /, a: Any, axis: Any = None, *, keepdims: Any = False) -> ArrayValue:
    truths = cast(binder.array(a), "bool")
    if name == "count_nonzero":
        return _reduce(binder, name, "sum", cast(truths, "int64"), axis, keepdims)
    return _reduce(binder, name, name, truths, axis, keepdims)


def _as_floats(binder: ArrayBinder, name: str, a: Any, dtype: Any) -> ArrayValue:
    array = binder.array(a)
    scalar = array.scalar if is_float(array.scalar) else "float64"
    if dtype is not None and not is_float(scalar := scalar_type(dtype, f"the dtype of {name}")):
        raise Problem("compute-type", f"{name} cannot be worked out in {scalar}", f"write {scalar}({name}(...))")
    return cast(array, binder.held(scalar))


def _reduce(
    binder: ArrayBinder, name: str, reduction: str, array: ArrayValue, axis: Any, keepdims: Any, ddof: Value = 0
) -> ArrayValue:
    """`name` is the function's, for messages."""
    keeps = flag(keepdims, f"keepdims of {name}")
    # The shape of an absent input is not needed to reduce all of it.
    sizes: Any = (UNKNOWN,) if array.shape is UNKNOWN and axis is None and not keeps else shape_of(array)
    axes = tuple(sorted(axes_of(axis, len(sizes), name)))
    shape = tuple(1 if number in axes else size for number, size in enumerate(sizes))
    if reduction in _NEED_AN_ELEMENT:
        sizes = tuple(fold("not_empty", size, name) if number in axes else size for number, size in enumerate(sizes))

    binder.check(array)
    scalar = "int64" if reduction.startswith("arg") else binder.held(array.scalar)
    value = converted(array, "float32" if array.scalar == "float16" else binder.held(array.scalar))
    total = binder.temporary(scalar, (1,) if axis is None else shape, "total")
    binder.emit(sizes, Statement(total, value, binder.text, reduction, axes=None if axis is None else axes, ddof=ddof))
    if axis is None:
        ndim = max(1, len(sizes)) if keeps else 1
        total = replace(total, shape=total.shape * ndim, strides=total.strides * ndim)
    elif not keeps:
        kept = [number for number in range(len(sizes)) if number not in axes]
        total = replace(total, shape=tuple(shape[n] for n in kept), strides=tuple(total.strides[n] for n in kept))
    return ArrayValue(ViewRead(total), total.shape)


_FAMILIES: dict[str, Any] = {
    "sum prod nansum": _sum,
    "mean nanmean": _mean,
    "std var": _spread,
    "min max nanmin nanmax": _extreme,
    "argmin argmax": _index,
    "any all count_nonzero": _truth,
}
FUNCTIONS = {name: partial(function, name) for names, function in _FAMILIES.items() for name in names.split()}
