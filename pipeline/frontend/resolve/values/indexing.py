"""NumPy's basic indexing, on views whose indices may not be known before the run."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

from pipeline.diagnostics import Problem, did_you_mean, those_of
from pipeline.expr.functions import whole_number
from pipeline.expr.values import UNKNOWN, Late, Size, add, fold, multiply
from pipeline.frontend.resolve.context.unknown import unknown_view
from pipeline.ir.views import View, dense_strides
from pipeline.support import limits
from pipeline.support.dtypes import ElementType, Struct


class Slice(NamedTuple):
    """A slice."""

    start: Any = None
    stop: Any = None
    step: Any = None


def indexed(view: View, indices: list[Any], name: str) -> View:
    """`name` is the buffer's, for messages."""
    if len(indices) == 1 and isinstance(indices[0], str):
        return _field(view, indices[0])
    parts = [part for index in indices for part in (index if isinstance(index, Slice) else (index,))]
    if view.is_unknown or any(part is UNKNOWN for part in parts):
        return unknown_view(view.buffer, view.element)
    taken = sum(index is not None and index is not ... for index in indices)
    if taken > len(view.shape) or (... in indices and indices[-1] is not ...):
        view = view.as_scalars()
    indices = spelled_out(indices, len(view.shape), name)

    axes = iter(zip(view.shape, view.strides, strict=True))
    offset = view.offset
    kept: list[tuple[Size, Size]] = []
    for index in indices:
        size, stride = (1, 0) if index is None else next(axes)
        if index is None or isinstance(index, Slice):
            start, length, step = cut(index or Slice(), size)
            offset = add(offset, multiply(start, stride))
            kept.append((length, multiply(stride, step)))
        else:
            offset = add(offset, multiply(fold("checked_index", index, size, name), stride))
    shape, strides = tuple(size for size, _ in kept), tuple(stride for _, stride in kept)
    return replace(view, shape=shape, strides=strides, offset=offset).narrowed()


def spelled_out(indices: list[Any], ndim: int, name: str) -> list[Any]:
    """The indices, with a slice for each axis that `...` stands for or that is left out."""
    taken = sum(index is not None and index is not ... for index in indices)
    if taken > ndim:
        raise Problem("index-range", f'"{name}" is {ndim}-D, but has {taken} indices', "use fewer indices")
    if indices.count(...) > 1 or ndim + indices.count(None) > limits.DIMENSIONS:
        raise Problem("index-kind", f'the index into "{name}" has too many ... or None', "use fewer of them")
    rest = indices.index(...) if ... in indices else len(indices)
    return [*indices[:rest], *[Slice()] * (ndim - taken), *indices[rest + 1 :]]


def cut(index: Slice, size: Size) -> tuple[Size, Size, int]:
    """The start, length and step of a slice of an axis."""
    if index == Slice():
        return 0, size, 1
    bounds = (index.start, index.stop, step := _step(index), size)
    start = 0 if index.start in (None, 0) and step > 0 else fold("slice_start", *bounds)
    return start, fold("slice_length", *bounds), step


def _step(cut: Slice) -> int:
    if isinstance(cut.step, Late):
        raise Problem("not-constant", "a slice's step must be known before the run", "use a number or a param")
    step = 1 if cut.step is None else whole_number(cut.step, "a slice's step")
    if step == 0:
        raise Problem("index-range", "a slice's step is 0", "use a step of 1 or more, or a negative one")
    return step


def _field(view: View, name: str) -> View:
    struct = view.element
    if struct is UNKNOWN:
        return view
    if not isinstance(struct, Struct):
        raise Problem("index-kind", f'{struct} has no fields, so "{name}" is no index', "use a number")
    fields = {field.name: field for field in struct.fields}
    if name not in fields:
        remedy = did_you_mean(name, fields, those_of("it", "fields", fields, 99))
        raise Problem("unknown-field", f'{struct} has no field "{name}"', remedy)
    field = fields[name]
    if view.is_unknown:
        return unknown_view(view.buffer, field.type)
    strides = view.strides + dense_strides(field.shape, field.type.itemsize)
    offset = add(view.offset, field.offset)
    return View(view.buffer, field.type, view.shape + field.shape, strides, offset, view.span).narrowed()


def reinterpreted(view: View, element: ElementType) -> View:
    """The same bytes as another type. As in NumPy, the last axis takes up a change of size."""
    if view.is_unknown:
        return unknown_view(view.buffer, element)
    old, new = view.element.itemsize, element.itemsize
    if old == new:
        return replace(view, element=element)
    shape, strides = view.shape or (1,), view.strides or (old,)
    row_bytes = multiply(shape[-1], old)
    if (strides[-1] != old and shape[-1] != 1) or (isinstance(row_bytes, int) and row_bytes % new):
        raise Problem(
            "view-type",
            f"the last axis does not hold a whole number of {element} side by side",
            f"view a contiguous last axis whose bytes divide by {new}",
        )
    return replace(view, element=element, shape=(*shape[:-1], fold("//", row_bytes, new)), strides=(*strides[:-1], new))
