"""Resolve `[batch]`. Its keys are params whose values come with each item."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import Any

from pipeline import formats
from pipeline.diagnostics import Problem, did_you_mean, listing, those_of
from pipeline.expr import text as holes
from pipeline.expr.functions import shown
from pipeline.expr.values import UNKNOWN, ElementRead, HostVariable, Late, Value, kind_of, walk
from pipeline.formats import DataPath
from pipeline.frontend.resolve.batch.earlier_results import EarlierResults
from pipeline.frontend.resolve.batch.files import check_present, file_values, slice_count
from pipeline.frontend.resolve.batch.presence import current_item
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.evaluation import evaluate_constant, known_now
from pipeline.frontend.resolve.values.given_paths import as_in_a_spec, has_braces, names_a_key, plain_input
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.batch import Batch, BatchKey, Hole, PathPattern, Pieces, Stream
from pipeline.support import limits

_FOUND_ON_DISK = ("files", "slices")


def define_key(scope: Scope, name: str) -> Value:
    """A key as the spec's expressions see it: a variable, unless each of its values is planned for by itself."""
    batch = scope.resolution.request.batch
    if batch is not None and name in batch.fixed:
        return current_item(scope, batch).get(name, UNKNOWN)
    return _variable(scope, name)


def _variable(scope: Scope, name: str) -> HostVariable:
    on_disk = scope.spec.batch[name] in _FOUND_ON_DISK
    return HostVariable(name, "int" if on_disk else kind_of(_sweep(scope, name)))


def _sweep(scope: Scope, name: str) -> tuple[Any, ...]:
    values: tuple[Any, ...] = known(scope.definitions[Key("sweep", name)])
    return values


def define_sweep(scope: Scope, name: str, raw: Any) -> tuple[Any, ...]:
    place = scope.place / "batch" / name
    if isinstance(raw, str) and raw.isidentifier() and not scope.names.kind_of(raw):
        remedy = did_you_mean(raw, _FOUND_ON_DISK, 'write "files", "slices" or a list of values')
        raise Problem("batch-key", f'"{raw}" is not a kind of batch key', remedy, place=place)
    values = known(evaluate_constant(scope, raw, place, "a sweep"))
    values = values if isinstance(values, tuple) else (values,)
    if not values or len(set(values)) < len(values):
        message = f'the sweep of "{name}" is {shown(values)}'
        raise Problem("batch-key", message, "give it one or more values, all different", place=place)
    return values


def define_batch(scope: Scope) -> Batch:
    request = scope.resolution.request
    if request.batch is not None:
        scope.names.used.update(scope.spec.batch)
        return request.batch
    if any(path[0] in ("batch", "buffers") for path in scope.loaded.damaged):
        raise Undetermined
    inputs, outputs = {}, {}
    for name, model in scope.spec.buffers.items():
        place = scope.place / "buffers" / name
        _check_slice(scope, model, place)
        sliced = model.slice if scope.spec.batch.get(model.slice or "") == "slices" else None
        path = _input_pattern(scope, request.inputs.get(name), model.input, place / "input")
        if path and (path.keys or sliced):
            inputs[name] = Stream(path, sliced, axis=model.slice_axis)
        if name in request.outputs:
            written = _given_pattern(scope, request.outputs[name], place / "output")
            outputs[name] = Stream(written, model.slice, gathers=model.gather, axis=model.slice_axis)
        elif model.output:
            written_to = _output_pattern(scope, model.output, place / "output")
            outputs[name] = Stream(written_to, model.slice, gathers=model.gather, axis=model.slice_axis)
        if model.gather:
            _check_gather(scope, name, model, outputs.get(name), place / "gather")
    for name in request.outputs:
        if name not in scope.spec.buffers:
            outputs[name] = Stream(_given_pattern(scope, request.outputs[name], scope.place / "buffers"))
    carried = tuple(name for name, model in scope.spec.buffers.items() if model.carry)
    batch = Batch(
        _keys(scope, inputs, EarlierResults(scope.loaded.path, scope.spec.batch, outputs)), inputs, outputs, carried
    )
    for name in dict.fromkeys([*outputs, *carried]):
        scope.findings.attempt(scope.place / "buffers" / name / "output", _check_result, scope, batch, name)
    return batch


def _check_slice(scope: Scope, model: models.BufferTable, place: SpecPlace) -> None:
    if model.slice is None:
        return
    if model.slice not in scope.spec.batch:
        remedy = did_you_mean(model.slice, scope.spec.batch, those_of("the spec", "batch keys", scope.spec.batch))
        raise Problem("unknown-name", f'[batch] has no key "{model.slice}"', remedy, place=place / "slice")
    scope.names.used.add(model.slice)
    reads_stack = isinstance(model.input, str | bool) and model.input and scope.spec.batch[model.slice] == "slices"
    if model.carry or not (reads_stack or model.output):
        remedy = 'slice is for an input whose key is "slices", or for an output that has no carry'
        raise Problem("batch-key", "slice has no meaning here", remedy, place=place / "slice")


def _check_gather(scope: Scope, name: str, model: models.BufferTable, stream: Stream | None, place: SpecPlace) -> None:
    if model.slice or model.carry:
        message = f'"{name}" has both gather and {"slice" if model.slice else "carry"}'
        raise Problem("conflicting-keys", message, "keep one", place=place)
    if stream is None or stream.path is None:
        remedy = f'give it a path, as in output = "{name}.csv"'
        raise Problem("batch-output", f'gather writes a table, but "{name}" has no file', remedy, place=place)
    scope.names.used.update(scope.spec.batch)


def _input_pattern(scope: Scope, given: Any, declared: Any, place: SpecPlace) -> PathPattern | None:
    if isinstance(given, str) and not names_a_key(scope, given):
        given = plain_input(given) or given
    if isinstance(given, str | DataPath):
        return _given_pattern(scope, given, place)
    return _pattern(scope, declared, scope.folder, place) if given is None and isinstance(declared, str) else None


def _output_pattern(scope: Scope, declared: str | bool, place: SpecPlace) -> PathPattern | None:
    if not isinstance(declared, str):
        return None
    out_dir = scope.resolution.request.out_dir
    pattern = _pattern(scope, declared, out_dir or scope.folder, place)
    if out_dir is None or not has_braces(str(out_dir)) or pattern.is_absolute:
        return pattern
    return replace(pattern, base=Path(), file=(*_given_pattern(scope, str(out_dir), place).file, "/", *pattern.file))


def _given_pattern(scope: Scope, given: str | DataPath, place: SpecPlace) -> PathPattern:
    if isinstance(given, DataPath):
        return PathPattern(Path(), (given.text,), (given.member,) if given.member else (), place)
    try:
        return _pattern(scope, as_in_a_spec(scope, given, place), Path(), place)
    except Problem as problem:
        problem.place = place
        raise


def _pattern(scope: Scope, written: str, base: Path, place: SpecPlace) -> PathPattern:
    sides: list[list[str | Hole]] = [[]]
    scope.batch_path = place
    try:
        for piece in holes.parse_text(written):
            piece_or_text = piece if isinstance(piece, str) else _bound(scope, piece, place)
            if isinstance(piece_or_text, Hole) or len(sides) > 1:
                sides[-1].append(piece_or_text)
            else:
                file, separator, member = piece_or_text.partition("::")
                sides[0].append(file.replace("\\", "/"))
                sides += [[member]] if separator else []
    except Problem as problem:
        problem.place = place
        raise
    scope.batch_path = None
    member_pieces: Pieces = tuple(sides[1]) if len(sides) > 1 else ()
    return PathPattern(base, tuple(sides[0]) or ("",), member_pieces, place)


def _bound(scope: Scope, hole: holes.ReplacementField, place: SpecPlace) -> str | Hole:
    """A hole that hangs on the keys stays one; any other is filled now."""
    binder = Binder(scope, place, {})

    def value_of(syntax: Any) -> Value:
        return binder.host(binder.bind_checked(syntax))

    value = value_of(hole.expression)
    layout = holes.fill_text(hole.format, lambda syntax: known_now(value_of(syntax), "a format"))
    if any(part is UNKNOWN or isinstance(part, ElementRead) for part in walk(value)):
        known_now(value, "a path")
    return Hole(value, layout) if isinstance(value, Late) else holes.format_value(value, layout)


def _keys(scope: Scope, inputs: dict[str, Stream], earlier: EarlierResults) -> dict[str, BatchKey]:
    kinds: dict[str, Any] = {name: raw if raw in _FOUND_ON_DISK else "sweep" for name, raw in scope.spec.batch.items()}
    values: dict[str, Sequence[Any]] = {name: _sweep(scope, name) for name in kinds if kinds[name] == "sweep"}
    place: SpecPlace = scope.place / "batch"
    try:
        _check_count(values)
        for name in (name for name in kinds if kinds[name] == "files"):
            place = scope.place / "batch" / name
            values[name] = file_values(name, inputs, earlier)
            _check_count(values)
        for name in (name for name in kinds if kinds[name] == "slices"):
            place = scope.place / "batch" / name
            if any(
                stream.path and stream.slice and not stream.path.keys <= values.keys() for stream in inputs.values()
            ):
                raise Problem("batch-key", "a stack's path cannot name a slices key", "take the key out of the path")
            values[name] = range(slice_count(name, inputs, values))
            _check_count(values)
        for name, stream in inputs.items():
            if stream.path and [kinds[key] for key in stream.path.keys] != ["files"]:
                check_present(name, stream.path, values)
    except Problem as problem:
        problem.place = problem.place or place
        if problem.code != "input-missing" or scope.resolution.request.needs_inputs:
            raise
        scope.findings.leave(problem, place)
    return {name: BatchKey(kind, values.get(name, ()), scope.place / "batch" / name) for name, kind in kinds.items()}


def _check_count(values: dict[str, Sequence[Any]]) -> None:
    count = prod(map(len, values.values()))
    if count > limits.BATCH_ITEMS:
        sizes = " x ".join(f"{len(some):,} values of {name}" for name, some in values.items())
        message = f"the batch has more than {limits.BATCH_ITEMS:,} items: {sizes}"
        raise Problem("limit", message, "run it in parts, or let one item do more, with a loop or a larger buffer")


def _check_result(scope: Scope, batch: Batch, name: str) -> None:
    stream, place = batch.outputs.get(name, Stream(None)), scope.place / "buffers" / name
    if stream.path is not None and batch.count:
        formats.known_format(stream.path.at(batch.first))
    if name in batch.carried:
        if name in batch.inputs:
            message = f'"{name}" has carry, but its input changes from item to item'
            raise Problem("conflicting-keys", message, "read each item into another buffer", place=place / "carry")
        return
    if stream.gathers:
        return
    named = stream.path.keys if stream.path else frozenset()
    if stream.slice and (stream.path is None or stream.slice in named):
        message = f'slice gathers the items into one file, so "{name}" needs a path that does not name "{stream.slice}"'
        raise Problem("batch-output", message, "give it such a path, or remove slice")
    if lacking := [key for key in batch.keys if key not in named and key != stream.slice]:
        raise Problem(
            "batch-output",
            f'each item would overwrite the output of "{name}", whose path does not name {listing(lacking)}',
            _ways_to_name(lacking, stream),
        )


def _ways_to_name(lacking: list[str], stream: Stream) -> str:
    """Each way, followed to the letter, settles every key."""
    holes = [f"{{{key}}}" for key in lacking]
    ways = [f"put {'_'.join(holes)} in its path"]
    if stream.slice:
        return f"{ways[0]}, or replace slice by gather = true for one table of all the items"
    rest = f" and {'_'.join(holes[:-1])} in the path" if holes[1:] else ""
    ways += [f'stack the items with slice = "{lacking[-1]}"{rest}', "make one table of them with gather = true"]
    return f"{', '.join(ways)}, or give it carry = true"
