"""Expand `use` tasks in place, so that the planner sees one graph."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pipeline import limits
from pipeline.diagnostics import Note, Problem, did_you_mean, listing
from pipeline.dtypes import ElementType, Numeric
from pipeline.expr.values import UNKNOWN, Variable, kind_of
from pipeline.ir import operations as op
from pipeline.ir.rewrite import renamed
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.resolve.buffers.layouts import has_input
from pipeline.resolve.buffers.results import has_output
from pipeline.resolve.code.programs import existing_file
from pipeline.resolve.compute.requirements import check_requirements, check_results
from pipeline.resolve.compute.statements import ArrayBinder, awaits_value, declare_like
from pipeline.resolve.compute.wrapping import NARROW_INTEGERS
from pipeline.resolve.context.definitions import Key
from pipeline.resolve.context.resolution import Resolution
from pipeline.resolve.context.scope import Caller, Scope
from pipeline.resolve.context.spec_files import STANDARD_LIBRARY, is_standard
from pipeline.resolve.context.unknown import Undetermined, known
from pipeline.resolve.declarations import close_scope, open_scope
from pipeline.resolve.tasks.host_steps import named_arguments, view_or_value
from pipeline.resolve.tasks.loops import LowerInner
from pipeline.resolve.tasks.standard import (
    check_fit,
    check_standard_buffers,
    check_standard_type,
    warn_of_lost_precision,
)
from pipeline.resolve.values.buffer_views import view_of
from pipeline.resolve.values.element_reads import reads_elements
from pipeline.resolve.values.evaluation import evaluate, evaluate_text
from pipeline.spec import models
from pipeline.spec.loading import LoadedSpec, shown_path
from pipeline.spec.positions import SpecPlace


def standard_specs() -> dict[str, Path]:
    return {path.stem: path for path in sorted(STANDARD_LIBRARY.glob("*.toml"))}


def public_params(spec: models.Spec) -> list[str]:
    """A name with a leading underscore is the spec's own business."""
    return [name for name in spec.params if not name.startswith("_")]


def lower_use(
    scope: Scope, task: models.Task, origin: op.Origin, place: SpecPlace, lower_inner: LowerInner
) -> list[op.Operation]:
    resolution = scope.resolution
    loaded = _find(scope, str(task.use), place / "use")
    args, spec = named_arguments(task, place), loaded.spec
    _check_arguments(scope, loaded, args, place)
    params, inputs, operations = _bind(scope, spec, args, origin, place / "args")
    # Outputs that have a type and shape already; the others take the used spec's.
    declared = {
        name: _view(scope, name, raw, place / "args" / name)
        for name, raw in args.items()
        if name in spec.buffers and has_output(spec.buffers[name]) and not _is_new(scope, raw)
    }
    types = _output_types(scope, spec, args, declared)
    params |= {param: UNKNOWN if element is UNKNOWN else str(element) for param, element in types.values()}
    if is_standard(loaded.path):
        check_standard_buffers(scope, str(task.use), inputs | declared, place / "args")
        for name in types.keys() - declared.keys():
            check_standard_type(scope, str(task.use), args[name], types[name][1], place / "args" / name)
        if scope.findings.dormant and not any(_is_new(scope, args[name]) for name in args if name in spec.buffers):
            return []  # nothing in the library needs checking, and no buffer waits for its shape
    note = Note((place / "use").locate(), f'"{task.use}" is used here')
    caller = Caller(
        f"{origin.name}/",
        (note, *scope.caller.notes),
        (*scope.caller.chain, scope.loaded.path),
        scope.flow.device,
        params,
        inputs,
    )
    inner = open_scope(resolution, loaded, caller)
    inner.flow.samples = [dict(sample) for sample in scope.flow.sure_passes()]
    operations += check_requirements(inner, origin, place / "use")
    body = lower_inner(inner, spec.tasks, inner.place / "tasks", origin)
    body += check_results(inner, origin, place / "use")
    starts = close_scope(inner, origin, skip=inputs)
    if inner.is_standard and not scope.is_standard:
        warn_of_lost_precision(inner, place / "use")

    written = {use.buffer for operation in body for use in uses(operation) if use.writes}
    # Data that nothing changes is uploaded once, not on every pass. An output may become the caller's to change.
    changing = written | {inner.prefix + name for name in args}
    for start in starts:
        if isinstance(start, op.Upload) and start.view.buffer not in changing and not scope.findings.dormant:
            resolution.draft.constants.append(
                replace(start, origin=op.Origin(start.origin.name, start.origin.place, device=origin.device))
            )
        else:
            operations.append(start)
    outputs = {
        name: scope.findings.attempt(place / "args" / name, _output, scope, inner, name, args[name], origin, place)
        for name, model in spec.buffers.items()
        if name in args and has_output(model)
    }
    if any(view is UNKNOWN for view in outputs.values()):
        raise Undetermined
    for name in (name for name in outputs if spec.buffers[name].rows is not None):
        message = f'"{name}" has rows in {loaded.path.name}, but a caller gets the whole buffer'
        remedy = "make the count an output too, and set rows in this spec"
        scope.findings.report(Problem("rows-dropped", message, remedy), place / "args" / name, "warning")
    return _connected(scope, inner, inputs, outputs, written, operations + body, origin, place / "args")


def _find(scope: Scope, raw: str, place: SpecPlace) -> LoadedSpec:
    text = known(evaluate_text(scope, raw, place))
    path = _path_of(text, scope.folder)
    if text.startswith("std:") and not (text[4:].isidentifier() and os.path.isfile(path)):
        names = [f"std:{name}" for name in standard_specs()]
        raise Problem(
            "unknown-file", f'the standard library has no "{text[4:]}"', did_you_mean(text, names, "see `pipeline std`")
        )
    existing_file(scope, path, place)
    chain = [*scope.caller.chain, scope.loaded.path]
    real = [os.path.realpath(link) for link in chain]
    if os.path.realpath(path) in real:
        cycle = [*chain[real.index(os.path.realpath(path)) :], path]
        message = "these specs use each other: " + " -> ".join(map(shown_path, cycle))
        raise Problem("use-cycle", message, "remove one of the use tasks")
    if len(chain) > limits.USE_DEPTH:
        raise Problem("limit", f"specs use each other more than {limits.USE_DEPTH} deep", "merge some of them")
    try:
        loaded = scope.resolution.files.load(path)
    except Problem as problem:
        problem.notes = (Note(place.locate(), f'"{text}" is used here'),)
        raise
    if scope.resolution.budget.task_count + _expanded_size(scope.resolution, loaded, {}) > limits.TASKS:
        raise Problem("limit", f"with its uses expanded, the spec has more than {limits.TASKS:,} tasks", "use a loop")
    return loaded


def _path_of(text: str, folder: Path) -> Path:
    if text.startswith("std:"):
        return STANDARD_LIBRARY / f"{text[4:]}.toml"
    return Path(shown_path(folder / text.replace("\\", "/")))


def _expanded_size(resolution: Resolution, loaded: LoadedSpec, sizes: dict[Path, int], depth: int = 0) -> int:
    """How many tasks a spec will become, counted without expanding it."""
    if loaded.path not in sizes:
        sizes[loaded.path] = total = 0
        pending = list(loaded.spec.tasks)
        while pending:
            task = pending.pop()
            pending += task.body or ()
            total += 1
            if task.use is not None and depth < limits.USE_DEPTH:
                try:
                    used = resolution.files.load(_path_of(task.use, loaded.path.parent))
                except Problem:
                    continue  # reported when its turn comes
                total += _expanded_size(resolution, used, sizes, depth + 1)
        sizes[loaded.path] = total
    return sizes[loaded.path]


def _check_arguments(scope: Scope, loaded: LoadedSpec, args: dict[str, Any], place: SpecPlace) -> None:
    buffers = loaded.spec.buffers
    choices = [
        *public_params(loaded.spec),
        *(name for name, model in buffers.items() if has_input(model) or has_output(model)),
    ]
    strangers = [name for name in args if name not in choices]
    for name in strangers:
        remedy = did_you_mean(name, choices, f"it takes {listing(choices, 40)}")
        problem = Problem("unknown-parameter", f'{loaded.path.name} has no param, input or output "{name}"', remedy)
        scope.findings.report(problem, (place / "args" / name).key)
    missing = [name for name, model in buffers.items() if model.input is True and name not in args]
    if missing and strangers:
        raise Undetermined
    if missing:
        message = f"nothing is given for the input {listing(missing)} of {loaded.path.name}"
        raise Problem(
            "argument-count", message, f'add it: args = {{ {missing[0]} = "a buffer" }}', place=place / "args"
        )


def _bind(
    scope: Scope, spec: models.Spec, args: dict[str, Any], origin: op.Origin, place: SpecPlace
) -> tuple[dict[str, Any], dict[str, View], list[op.Operation]]:
    """The params and inputs that the caller gives, and the operations that read its elements."""
    params: dict[str, Any] = {}
    inputs: dict[str, View] = {}
    reads: list[tuple[str, Any]] = []
    for name, raw in args.items():
        if name in public_params(spec):
            is_text = isinstance(spec.params[name], dict) and isinstance(raw, str)
            value = evaluate_text(scope, raw, place / name) if is_text else evaluate(scope, raw, place / name)
            if reads_elements(value):
                reads.append((scope.resolution.draft.fresh("read"), value))
                value = Variable(reads[-1][0], kind_of(value))
            params[name] = value
        elif name in spec.buffers and has_input(spec.buffers[name]):
            inputs[name] = _view(scope, name, raw, place / name)
    return params, inputs, [op.Let(origin, tuple(reads))] if reads else []


def _view(scope: Scope, name: str, raw: Any, place: SpecPlace) -> View:
    view = known(view_or_value(scope, raw, place))
    if not isinstance(view, View):
        raise Problem(
            "argument-kind", f'"{name}" is a buffer, but is given a value', "give a buffer or a view", place=place
        )
    return view


def _is_new(scope: Scope, raw: Any) -> bool:
    return isinstance(raw, str) and raw.isidentifier() and awaits_value(scope, raw)


def _output_types(
    scope: Scope, spec: models.Spec, args: dict[str, Any], declared: dict[str, View]
) -> dict[str, tuple[str, ElementType]]:
    """An output whose dtype is "{_name}" sets that private param to the type of the caller's buffer, if it has one."""
    types = {}
    for name, model in spec.buffers.items():
        dtype = model.dtype or ""
        if not (name in args and has_output(model) and dtype.startswith("{_") and dtype[1:-1] in spec.params):
            continue
        if name in declared:
            element: Any = declared[name].element
        else:
            element = scope.definitions[Key("type", args[name])] if scope.names.is_buffer(args[name]) else None
        if element is not None:
            types[name] = dtype[1:-1], element
    return types


def _output(scope: Scope, inner: Scope, name: str, raw: Any, origin: op.Origin, place: SpecPlace) -> View:
    place = place / "args" / name
    if _is_new(scope, raw):
        declare_like(ArrayBinder(scope, origin, place, ""), raw, view_of(inner, name))
    return _view(scope, name, raw, place)


def _connected(
    scope: Scope,
    inner: Scope,
    inputs: dict[str, View],
    outputs: dict[str, View],
    written: set[str],
    body: list[op.Operation],
    origin: op.Origin,
    place: SpecPlace,
) -> list[op.Operation]:
    """The body between the caller's buffers. It works on them directly wherever that cannot be told from copies."""
    resolution, bound = scope.resolution, inputs | outputs
    aliases: dict[str, str] = {}
    before: list[op.Operation] = []
    after: list[op.Operation] = []
    for name, outer in bound.items():
        own = known(scope.findings.attempt(place / name, view_of, inner, name))
        sharers = [other for other, view in bound.items() if view.buffer == outer.buffer and other != name]
        safe = not sharers if name in outputs else own.buffer not in written
        ours, theirs = resolution.draft.buffers.get(own.buffer), resolution.draft.buffers.get(outer.buffer)
        whole = (
            ours and theirs and outer == theirs.view == replace(own, buffer=outer.buffer) and ours.image == theirs.image
        )
        if safe and whole:
            aliases[own.buffer] = outer.buffer
            del resolution.draft.buffers[own.buffer]
            continue
        if name in inputs:
            before += [op.Fill(origin, own), *_copy(scope, name, outer, own, origin, place / name)]
        if name in outputs:
            after += _copy(scope, name, own, outer, origin, place / name)
        if name in outputs and inner.is_standard:
            after += check_fit(inner, name, own, outer, origin, place / name)
        else:
            for source, target in [(outer, own)] * (name in inputs) + [(own, outer)] * (name in outputs):
                _warn_of_narrowing(scope, name, source, target, place / name)
    return [*before, *(renamed(operation, aliases) for operation in body), *after]


def _copy(
    scope: Scope, name: str, source: View, target: View, origin: op.Origin, place: SpecPlace
) -> list[op.Operation]:
    shapes = [view.as_scalars().shape for view in (source, target)]
    names = [view.buffer for view in (source, target)]
    if source.fixed and target.fixed and _squeezed(source).as_scalars().shape != _squeezed(target).as_scalars().shape:
        message = f'"{names[0]}" has shape {list(shapes[0])}, but "{names[1]}" has {list(shapes[1])}'
        raise Problem("broadcast", message, f'give "{name}" a buffer of the same shape', place=place)
    if source.is_unknown or target.is_unknown:
        return [op.Unresolved(origin, (source.buffer,), (target.buffer,))]
    binder = ArrayBinder(scope, origin, place, f"{names[1]} = {names[0]}")
    try:
        binder.assign(*((target, source) if shapes[0] == shapes[1] else (_squeezed(target), _squeezed(source))))
    except Problem as problem:
        if problem.code == "compute-cast":
            message = f'"{names[0]}" holds {source.element}, but "{names[1]}" holds {target.element}'
            problem = Problem("argument-type", message, "use a buffer of that dtype, and cast it with compute")
        problem.place = place
        raise problem from None
    return binder.operations


def _warn_of_narrowing(scope: Scope, name: str, source: View, target: View, place: SpecPlace) -> None:
    if _narrows(source.element, target.element):
        message = (
            f'"{source.buffer}" holds {source.element}, '
            f'which can wrap around in the {target.element} of "{target.buffer}"'
        )
        remedy = f'give "{name}" a buffer of its own dtype, and cast with compute'
        scope.findings.report(Problem("integer-wrap", message, remedy), place, "warning")


def _narrows(source: ElementType, target: ElementType) -> bool:
    if not (isinstance(source, Numeric) and isinstance(target, Numeric)):
        return False
    return target.scalar in NARROW_INTEGERS and not np.can_cast(source.scalar, target.scalar)


def _squeezed(view: View) -> View:
    """Axes of size 1 make no difference to an argument, as they make none to an input file."""
    kept = [axis for axis, size in enumerate(view.shape) if size != 1]
    return replace(view, shape=tuple(view.shape[n] for n in kept), strides=tuple(view.strides[n] for n in kept))
