"""The type and shape of each buffer, from its declaration, its data or its first statement."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Problem, did_you_mean
from pipeline.expr.functions import shown
from pipeline.expr.values import UNKNOWN, Late, Size, walk
from pipeline.formats import DataPath, Header
from pipeline.frontend.resolve.batch.presence import batch_of, current_item
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.buffer_views import type_of
from pipeline.frontend.resolve.values.evaluation import (
    at_least,
    evaluate_constant,
    evaluate_sizes,
    evaluate_text,
    known_now,
)
from pipeline.frontend.resolve.values.given_paths import given_path, plain_input
from pipeline.frontend.resolve.values.shapes import less_lanes, numbers_array
from pipeline.frontend.resolve.values.types import element_type
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.support import limits
from pipeline.support.dtypes import C_NAMES, COMPLEX_PARTS, DType, ElementType, Numeric, Shape, Struct, host_layout


@dataclass(frozen=True)
class InputSource:
    """What an input turned out to be. A raw file has no header, and an absent input has none either."""

    path: DataPath | None = None
    header: Header | None = None
    present: bool = True
    index: int | None = None  # of the slice that `header` describes
    axis: int = 0
    stack: Header | None = None  # of the whole file, for a slice


def has_input(model: models.BufferTable) -> bool:
    return model.input is not None and model.input is not False


def _entry(scope: Scope, name: str) -> tuple[models.BufferTable, SpecPlace]:
    if ("buffers", name) in scope.loaded.damaged:
        raise Undetermined
    return scope.spec.buffers[name], scope.place / "buffers" / name


def define_source(scope: Scope, name: str) -> Any:
    model, place = _entry(scope, name)
    return scope.findings.attempt(place / "input", _find_source, scope, name, model.input, place / "input")


def _find_source(scope: Scope, name: str, declared: str | bool, place: SpecPlace) -> InputSource:
    request = scope.resolution.request
    given = request.inputs.get(name) if scope.is_root else None
    if isinstance(given, Header):
        return InputSource(header=given)
    batch = batch_of(scope)
    stream, item = (batch.inputs.get(name), current_item(scope, batch)) if batch else (None, {})
    if batch and stream and stream.path:
        if len(item) < len(batch.keys):
            return InputSource(present=False)
        given = stream.path.at(item)
    if isinstance(given, str):
        given = plain_input(given) or given_path(scope, given, place)
    try:
        if given is None and isinstance(declared, str):
            given = DataPath.parse(known(evaluate_text(scope, declared, place)), scope.folder)
        if given is None:
            remedy = f"give it with --input {name}=FILE, or in the inputs of run()"
            raise Problem("input-missing", f'the input "{name}" is not given', remedy)
        formats.known_format(given)
        header = formats.probe(given, _struct_dtype(scope, name))
        if header and stream and stream.slice:
            axis = formats.slice_axis(given, header.shape, stream.axis)
            return InputSource(given, header.slice(axis), True, item[stream.slice], axis, header)
        return InputSource(given, header)
    except Problem as problem:
        if problem.code != "input-missing" or request.needs_inputs:
            raise
        scope.findings.leave(problem, place)
        return InputSource(given, present=False)


def _struct_dtype(scope: Scope, name: str) -> DType | None:
    """A table that is read into structs has one of them a row."""
    element = type_of(scope, name) if scope.spec.buffers[name].dtype else None
    return host_layout(element, ())[0] if isinstance(element, Struct) else None


def _liked(scope: Scope, like: str, place: SpecPlace, kind: str) -> Any:
    scope.names.used.add(like)
    if not scope.names.is_buffer(like):
        remedy = did_you_mean(like, scope.spec.buffers, "name a buffer of this spec")
        raise Problem("unknown-buffer", f'unknown buffer "{like}"', remedy, place=place)
    if scope.definitions[Key(kind, like)] is None:
        message = f'"{like}" takes its {"dtype" if kind == "type" else kind} from a statement that comes later'
        raise Problem("buffer-undeclared", message, f'declare the dtype and shape of "{like}"', place=place)
    return scope.definitions[Key(kind, like)]


def define_type(scope: Scope, name: str) -> Any:
    """The element type; None if a statement is to give it."""
    model, place = _entry(scope, name)
    if model.dtype is not None:
        text = known(evaluate_text(scope, model.dtype, place / "dtype"))
        return scope.findings.attempt(place / "dtype", element_type, scope, text)
    if model.like is not None:
        return _liked(scope, model.like, place / "like", "type")
    if name in (bound := scope.caller.inputs or {}):
        return bound[name].element
    if has_input(model):
        return _type_of_source(name, known(scope.definitions[Key("source", name)]))
    if model.values is not None:
        return Numeric(known(scope.definitions[Key("values", name)]).dtype.name)
    if model.random is not None:
        return Numeric("float64")
    if model.fill is not None:
        raise Problem("missing-key", f'"{name}" has a fill, but no dtype', 'give it one, such as dtype = "float32"')
    return None


def _type_of_source(name: str, source: InputSource) -> Numeric:
    if not source.present:
        raise Undetermined
    if source.header is None:
        raise Problem("missing-key", f'"{name}" is read from a raw file, which has no dtype', "give it a dtype")
    dtype = source.header.dtype
    if dtype.name not in (*C_NAMES, *COMPLEX_PARTS):
        remedy = (
            "give it a dtype: a struct from the kernels" if dtype.names else "save the data as numbers of up to 64 bits"
        )
        raise Problem("input-format", f'the input "{name}" holds {dtype}, which OpenCL has no name for', remedy)
    return Numeric(dtype.name)


def define_shape(scope: Scope, name: str) -> Any:
    """The shape in whole elements; None if a statement is to give it."""
    model, place = _entry(scope, name)
    if model.shape is not None:
        return scope.findings.attempt(place / "shape", _declared_shape, scope, model.shape, place / "shape")
    if model.like is not None:
        return _liked(scope, model.like, place / "like", "shape")
    if name in (bound := scope.caller.inputs or {}):
        view = bound[name]
        if view.is_unknown:
            raise Undetermined
        element = known(scope.definitions[Key("type", name)])
        shape = view.shape if element == view.element else less_lanes(view.as_scalars().shape, element)
        if any(isinstance(size, Late) and UNKNOWN not in walk(size) for size in shape):
            message = f'"{name}" is given a view whose length is not known before the run'
            remedy = "pass a row such as a[t], or a window of one length such as a[t:t+8]"
            raise Problem("not-constant", message, remedy)
        return tuple(known_now(size, f'the shape of "{name}"') for size in shape)
    if has_input(model):
        source, element = known(scope.definitions[Key("source", name)]), type_of(scope, name)
        return _shape_of_source(source, element, place / "input")
    if model.values is not None:
        values = known(scope.definitions[Key("values", name)])
        return less_lanes(values.shape, type_of(scope, name)) if model.dtype else values.shape
    if model.random is not None or model.fill is not None:
        raise Problem("missing-key", f'"{name}" has no shape', 'give it a shape, or like = "another buffer"')
    return None


def _declared_shape(scope: Scope, raw: Any, place: SpecPlace) -> Shape:
    sizes = known(evaluate_sizes(scope, raw, place))
    shape = tuple(at_least(known_now(size, "a shape"), 0, "a size in shape") for size in sizes)
    if len(shape) > limits.DIMENSIONS or prod(size or 1 for size in shape) > limits.BUFFER_BYTES >> 7:
        raise Problem("limit", f"the shape {shown(shape)} is beyond any device", "use fewer or smaller sizes")
    return shape


def _shape_of_source(source: InputSource, element: ElementType, place: SpecPlace) -> tuple[Size, ...]:
    if not source.present or element is UNKNOWN:
        raise Undetermined
    if source.header is not None:
        return less_lanes(source.header.shape, element)
    assert source.path is not None
    dtype, lanes = host_layout(element, ())
    count, left_over = divmod(source.path.file.stat().st_size, dtype.itemsize * prod(lanes))
    if left_over:
        message = f'"{source.path}" does not hold a whole number of {element}'
        raise Problem("input-shape", message, "check the dtype, and that the file has no header", place=place)
    return (count,)


def define_values(scope: Scope, name: str) -> Any:
    """The `values` list as an array; of tables, if they are structs."""
    model, place = _entry(scope, name)
    if model.dtype is not None and not isinstance(type_of(scope, name), Numeric):
        return np.array(model.values, dtype=object)
    items = known(evaluate_constant(scope, model.values, place / "values", "values"))
    return scope.findings.attempt(place / "values", numbers_array, items)
