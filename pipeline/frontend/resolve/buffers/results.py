"""What leaves the device when the tasks have ended: outputs, and what `expect` compares."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pipeline import formats
from pipeline.diagnostics import Problem, did_you_mean, listing, those_of
from pipeline.expr import syntax as tree
from pipeline.expr.values import UNKNOWN, HostVariable, Late, Value
from pipeline.formats import DataPath, Storage
from pipeline.formats.registry import format_of
from pipeline.frontend.resolve.batch.presence import batch_of, current_item
from pipeline.frontend.resolve.buffers.clashes import (
    check_distinct,
    check_not_a_slice,
    check_replaced_folders,
    warn_of_a_wildcard,
)
from pipeline.frontend.resolve.buffers.layouts import InputSource
from pipeline.frontend.resolve.compute.array_names import ARRAY_NAMES
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.buffer_views import shape_of
from pipeline.frontend.resolve.values.evaluation import evaluate, evaluate_constant, evaluate_text
from pipeline.frontend.resolve.values.given_paths import filled, given_path
from pipeline.frontend.resolve.values.name_checks import check_names
from pipeline.frontend.resolve.values.shapes import numbers_array
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.graph import Expectation, Output, Values, checked_rows
from pipeline.ir.operations import Operation
from pipeline.support.dtypes import Shape, Struct, host_layout

if TYPE_CHECKING:
    from pipeline.frontend.resolve.buffers.storage import OutputCalibrations

_REFERENCES = ("values", "file", "equals", "python")


def has_output(model: models.BufferTable) -> bool:
    return model.output is not None and model.output is not False


def find_outputs(scope: Scope, operations: Sequence[Operation]) -> dict[str, Output]:
    request, calibrations = scope.resolution.request, _calibrations(scope, operations)
    declared = [name for name, model in scope.spec.buffers.items() if has_output(model)]
    outputs: dict[str, Output] = {}
    for name in dict.fromkeys([*declared, *request.outputs, *(request.wanted or ())]):
        place = scope.place / "buffers" / name / "output"
        output = scope.findings.attempt(place, _output, scope, name, place, calibrations)
        outputs[name] = Output(None, place) if output is UNKNOWN else output
    check_distinct(scope, outputs)
    check_replaced_folders(scope, outputs)
    for name, model in scope.spec.buffers.items():
        place = scope.place / "buffers" / name
        if model.compression and not has_output(model) and name not in outputs:
            problem = Problem("conflicting-keys", f'"{name}" has a compression, but no output', "remove it")
            scope.findings.report(problem, (place / "compression").key)
        if "slice_axis" in model.model_fields_set and model.slice is None:
            problem = Problem("missing-key", f'"{name}" has a slice_axis, but no slice', "add slice, or remove it")
            scope.findings.report(problem, (place / "slice_axis").key)
    if calibrations:
        calibrations.check_guesses()
    return outputs


def _calibrations(scope: Scope, operations: Sequence[Operation]) -> OutputCalibrations | None:
    """None where nothing has a spacing or axes, as is usual."""
    sources = [source for source in scope.definitions.known.values() if isinstance(source, InputSource)]
    in_files = any((header := source.stack or source.header) and header.calibration for source in sources)
    is_declared = any(model.is_calibrated for model in scope.spec.buffers.values())
    if not (in_files or is_declared or scope.resolution.draft.guessed_spacings):
        return None
    from pipeline.frontend.resolve.buffers.storage import OutputCalibrations

    return OutputCalibrations(scope, operations)


def _output(scope: Scope, name: str, place: SpecPlace, calibrations: OutputCalibrations | None) -> Output:
    request, model = scope.resolution.request, scope.spec.buffers.get(name)
    if not scope.names.is_buffer(name):
        remedy = did_you_mean(name, scope.spec.buffers, those_of("the spec", "buffers", scope.spec.buffers))
        raise Problem("unknown-buffer", f'the spec has no buffer "{name}" to give', remedy)
    scope.names.used.add(name)
    path = None
    batch, depth = batch_of(scope), tuple[int, ...]()
    if batch:
        stream, item = batch.outputs[name], current_item(scope, batch)
        path = stream.path.at(item) if stream.path and stream.path.keys <= item.keys() else None
        depth = (len(batch.keys[stream.slice].values),) if stream.slice else ()
    elif name in request.outputs:
        path = given_path(scope, request.outputs[name], place)
    elif model and isinstance(model.output, str):
        text = known(evaluate_text(scope, model.output, place))
        out_dir = request.out_dir and Path(filled(scope, str(request.out_dir), scope.place))
        path = DataPath.parse(text, out_dir or scope.folder)
        warn_of_a_wildcard(scope, path, place)
    columns = column_names(scope, name)
    buffer = scope.resolution.draft.buffers.get(name)
    if path is not None:
        formats.known_format(path, is_output=True)
        check_not_a_slice(scope, path)
    storage = Storage(compression=model.compression if model else None)
    if buffer is not None:
        if calibrations and path is not None:
            storage = storage._replace(calibration=calibrations.of(name))
        dtype, shape = host_layout(buffer.element, buffer.shape)
        shape = _with_depth(shape, depth, model.slice_axis if model else 0, scope.place / "buffers" / name)
        if calibrations and path is not None and not dtype.names:
            calibrations.check_axes(name, path, storage.calibration, len(shape))
        if path is not None and batch and batch.outputs[name].gathers:
            from pipeline.formats.tables.gathering import check_gatherable

            check_gatherable(path, dtype, shape)
            format_of(path).check_storage(path, shape, storage)
        elif path is not None:
            formats.check_storable(path, dtype, shape, storage)
        width = len(dtype.names) if dtype.names else shape[1] if len(shape) == 2 else 1
        if batch and batch.outputs[name].gathers and (clash := batch.keys.keys() & {*(columns or dtype.names or ())}):
            raise Problem("name-clash", f'"{min(clash)}" is both a batch key and a column', "rename one of them")
        if columns and (len(columns) != width or len(shape) > 2):
            message = f'there are {len(columns)} column names, but "{name}" has shape {list(shape)}'
            raise Problem(
                "values-shape", message, "give one name a column", place=scope.place / "buffers" / name / "columns"
            )
    return Output(path, place, columns, storage)


def _with_depth(shape: Shape, depth: Shape, axis: int, place: SpecPlace) -> Shape:
    if depth and not -len(shape) - 1 <= axis <= len(shape):
        message = f"slice_axis is {axis}, but the stack has {len(shape) + 1} axes"
        raise Problem("value-range", message, f"give an axis from 0 to {len(shape)}", place=place / "slice_axis")
    axis %= len(shape) + 1
    return shape[:axis] + depth + shape[axis:]


def column_names(scope: Scope, name: str) -> tuple[str, ...]:
    model = scope.spec.buffers.get(name)
    return tuple(model.columns) if model and model.columns is not None else scope.names.columns.get(name, ())


def _has_rows(scope: Scope, name: str) -> bool:
    return scope.spec.buffers[name].rows is not None or name in scope.names.row_variables


def find_row_counts(scope: Scope) -> dict[str, tuple[Value, SpecPlace]]:
    """For each buffer with `rows`, its own or a used spec's, how many of them are results."""
    counts: dict[str, tuple[Value, SpecPlace]] = {
        name: (HostVariable(variable), scope.place / "buffers" / name)
        for name, variable in scope.names.row_variables.items()
    }
    for name, model in scope.spec.buffers.items():
        if model.rows is not None:
            place = scope.place / "buffers" / name / "rows"
            counts[name] = (scope.findings.attempt(place, _row_count, scope, name, model.rows, place), place)
    return counts


def _row_count(scope: Scope, name: str, raw: Any, place: SpecPlace) -> Value:
    count, shape = evaluate(scope, raw, place), shape_of(scope, name)
    if shape == ():
        raise Problem("values-shape", f'"{name}" has no rows', "remove rows")
    if shape is not UNKNOWN and not isinstance(count, Late):
        checked_rows(count, shape[0], name)
    return count


def find_expectations(scope: Scope) -> list[Expectation]:
    found = []
    for name, model in scope.spec.buffers.items():
        if model.expect is not None:
            scope.names.used.add(name)
            place = scope.place / "buffers" / name / "expect"
            found.append(scope.findings.attempt(place, _expectation, scope, name, model.expect, place))
    return [expectation for expectation in found if expectation is not UNKNOWN]


def _expectation(scope: Scope, name: str, model: models.ExpectTable, place: SpecPlace) -> Expectation:
    keys = [key for key in _REFERENCES if getattr(model, key) is not None]
    if len(keys) != 1:
        message = f"expect has both {keys[0]} and {keys[1]}" if keys else "expect has nothing to compare with"
        raise Problem("conflicting-keys" if keys else "missing-key", message, f"give one of {listing(_REFERENCES)}")
    if model.ulp is not None and (model.rtol is not None or model.atol is not None):
        raise Problem("conflicting-keys", "expect has both ulp and rtol or atol", "keep one kind of tolerance")
    tolerances = {
        key: scope.findings.attempt(place / key, _tolerance, evaluate_constant(scope, raw, place / key, key), key)
        for key in ("rtol", "atol", "ulp")
        if (raw := getattr(model, key)) is not None
    }
    inner = place / keys[0]
    reference = scope.findings.attempt(inner, _reference, scope, name, keys[0], getattr(model, keys[0]), inner)
    if reference is UNKNOWN or UNKNOWN in tolerances.values():
        raise Undetermined
    return Expectation(name, reference, place, **tolerances)


def _tolerance(value: Any, key: str) -> Any:
    if value is not UNKNOWN and not (isinstance(value, int | float) and value >= 0):
        raise Problem("value-range", f"{key} is {value}", "give a number of 0 or more")
    return value


def _check_reference_file(scope: Scope, name: str, path: DataPath, place: SpecPlace) -> None:
    formats.known_format(path)
    request, buffer = scope.resolution.request, scope.resolution.draft.buffers.get(name)
    if request.machine is not None and not request.testing:
        return  # a run has no use for it
    try:
        layout = host_layout(buffer.element, buffer.shape) if buffer else None
        header = formats.probe(path, layout[0] if layout and layout[0].names else None)
        if header and layout and not _has_rows(scope, name):
            formats.check_shape(path, header.shape, layout[1])
    except Problem as problem:
        if problem.code != "input-missing" or request.testing:
            raise
        scope.findings.leave(problem, place)


def _reference(scope: Scope, name: str, key: str, raw: Any, place: SpecPlace) -> Any:
    if key == "python":
        from pipeline.frontend.resolve.code.functions import function_name

        return function_name(scope, raw, place)
    if key == "equals":
        syntax = tree.parse_expression(raw) if isinstance(raw, str) else tree.Literal(raw)
        check_names(scope, syntax, {}, arrays=ARRAY_NAMES)
        return syntax
    if key == "file":
        text = known(evaluate_text(scope, raw, place))
        path = DataPath.parse(text, scope.folder)
        _check_reference_file(scope, name, path, place)
        return path
    buffer = scope.resolution.draft.buffers.get(name)
    if buffer is not None and isinstance(buffer.element, Struct):
        raise Problem("wrong-type", "structs cannot be expected as values", "use file, equals or python")
    items = known(evaluate_constant(scope, raw, place, "values"))
    array = numbers_array(items)
    if buffer is None:
        return Values(array)
    shape = host_layout(buffer.element, buffer.shape)[1]
    if _has_rows(scope, name) and (row := prod(shape[1:])):
        shape = (array.size // row, *shape[1:])
    if array.shape not in (shape, (prod(shape),)):
        message = f'the expected values have shape {list(array.shape)}, but "{name}" has {list(shape)}'
        raise Problem("values-shape", message, "give one value for each element, flat or nested")
    return Values(array.reshape(shape))
