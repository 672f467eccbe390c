"""Functions that give the same elements along other axes. A view stays a view."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import fold
from pipeline.frontend.resolve.compute.functions.arguments import (
    axes_of,
    axis_of,
    checked_shape,
    fixed_shape,
    integers,
    one_of,
    scalar_type,
    shape_of,
)
from pipeline.frontend.resolve.compute.functions.reindexing import Stepped, reshaped, viewed_anew
from pipeline.frontend.resolve.compute.promotion import cast
from pipeline.frontend.resolve.values.shapes import shape_text

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def reshape(binder: ArrayBinder, a: Any, shape: Any, order: Any = "C") -> Any:
    old, wanted = fixed_shape(binder.array(a), "reshape"), integers(shape, "a size in reshape")
    others = prod(size for size in wanted if size != -1)
    sizes = tuple(prod(old) // others if size == -1 and others else size for size in wanted)
    if wanted.count(-1) > 1 or min(sizes, default=0) < 0 or prod(sizes) != prod(old):
        raise Problem(
            "broadcast",
            f"an array of shape {shape_text(old)} cannot be reshaped to {shape_text(wanted)}",
            f"give sizes whose product is {prod(old)}; one of them may be -1",
        )
    if one_of(order, ("C", "F"), "the order of reshape") == "F":
        return transpose(binder, reshape(binder, transpose(binder, a), sizes[::-1]))
    return reshaped(binder, a, checked_shape(sizes, "reshape"))


def ravel(binder: ArrayBinder, a: Any, order: Any = "C") -> Any:
    return reshape(binder, a, -1, order)


def flatten(binder: ArrayBinder, a: Any, order: Any = "C") -> Any:
    return binder.array(ravel(binder, a, order))


def transpose(binder: ArrayBinder, a: Any, axes: Any = None) -> Any:
    shape = shape_of(binder.array(a))
    order = axes_of(axes, len(shape), "transpose")[:: -1 if axes is None else 1]
    if len(order) != len(shape):
        message = f"transpose is given {len(order)} of the axes of a {len(shape)}-D array"
        raise Problem("index-range", message, "name each axis once")
    indices = [Stepped(order.index(axis)) for axis in range(len(shape))]
    return viewed_anew(binder, a, tuple(shape[axis] for axis in order), indices)


def swapaxes(binder: ArrayBinder, a: Any, axis1: Any, axis2: Any) -> Any:
    ndim = len(shape_of(binder.array(a)))
    first, second = axis_of(axis1, ndim, "swapaxes"), axis_of(axis2, ndim, "swapaxes")
    return transpose(binder, a, tuple({first: second, second: first}.get(axis, axis) for axis in range(ndim)))


def moveaxis(binder: ArrayBinder, a: Any, source: Any, destination: Any) -> Any:
    ndim = len(shape_of(binder.array(a)))
    sources, places = axes_of(source, ndim, "moveaxis"), axes_of(destination, ndim, "moveaxis")
    if len(sources) != len(places):
        raise Problem("argument-count", "moveaxis needs a destination for each source", "give as many of each")
    moved, others = dict(zip(places, sources, strict=True)), (axis for axis in range(ndim) if axis not in sources)
    return transpose(binder, a, tuple(moved[axis] if axis in moved else next(others) for axis in range(ndim)))


def flip(binder: ArrayBinder, m: Any, axis: Any = None) -> Any:
    shape = shape_of(binder.array(m))
    axes = axes_of(axis, len(shape), "flip")
    indices = [
        Stepped(each, fold("slice_start", None, None, -1, size), -1) if each in axes else Stepped(each)
        for each, size in enumerate(shape)
    ]
    return viewed_anew(binder, m, shape, indices)


def expand_dims(binder: ArrayBinder, a: Any, axis: Any) -> Any:
    old = shape_of(binder.array(a))
    ndim = len(old) + len(integers(axis, "the axis of expand_dims"))
    added, sizes = axes_of(axis, ndim, "expand_dims"), iter(old)
    shape = checked_shape(tuple(1 if each in added else next(sizes) for each in range(ndim)), "expand_dims")
    return viewed_anew(binder, a, shape, [Stepped(each) for each in range(ndim) if each not in added])


def squeeze(binder: ArrayBinder, a: Any, axis: Any = None) -> Any:
    old = fixed_shape(binder.array(a), "squeeze")
    axes = axes_of(axis, len(old), "squeeze")
    if axis is not None and any(old[each] != 1 for each in axes):
        message = f"squeeze is given an axis of {shape_text(old)} whose size is not 1"
        raise Problem("index-range", message, "index that axis instead")
    return reshaped(binder, a, tuple(size for each, size in enumerate(old) if size != 1 or each not in axes))


def astype(binder: ArrayBinder, x: Any, dtype: Any) -> Any:
    return cast(binder.array(x), binder.held(scalar_type(dtype, "the dtype of astype")))


def copy(binder: ArrayBinder, a: Any) -> Any:
    """A statement reads all of its value before it writes, so nothing need be copied."""
    return binder.array(a)


FUNCTIONS = {
    function.__name__: function
    for function in (reshape, ravel, flatten, transpose, swapaxes, moveaxis, flip, expand_dims, squeeze, astype, copy)
}
