"""Expand `use` tasks in place, so that the planner sees one graph."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

from pipeline.diagnostics import Note, Problem, did_you_mean, listing
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.buffers.layouts import has_input
from pipeline.frontend.resolve.buffers.results import has_output
from pipeline.frontend.resolve.compute.assignments import awaits_value, declare_like
from pipeline.frontend.resolve.compute.requirements import check_requirements, check_results
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Caller, Scope
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.declarations import close_scope, open_scope
from pipeline.frontend.resolve.library.arguments import check_standard_buffers, check_standard_type
from pipeline.frontend.resolve.library.expansion import optional_inputs
from pipeline.frontend.resolve.tasks.host_steps import named_arguments, view_or_value
from pipeline.frontend.resolve.tasks.standard import warn_of_lost_precision
from pipeline.frontend.resolve.tasks.use_copies import connected
from pipeline.frontend.resolve.tasks.use_params import param_value, with_reads_named
from pipeline.frontend.resolve.tasks.use_tables import count_rows, hand_over_table, with_counts_kept
from pipeline.frontend.resolve.tasks.used_specs import find_spec, public_params
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.frontend.resolve.values.windows import with_fixed_lengths
from pipeline.frontend.spec import models
from pipeline.frontend.spec.loading import LoadedSpec
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType


@dataclass(frozen=True)
class OpenUse:
    """A used spec whose tasks are yet to be lowered."""

    inner: Scope
    args: dict[str, Any]
    inputs: dict[str, View]
    prelude: list[op.Operation]  # reads the arguments' elements, and tests `_requires`


def open_use(scope: Scope, task: models.TaskTable, origin: op.Origin, place: SpecPlace) -> OpenUse | None:
    """None if the spec need not be looked at."""
    loaded = find_spec(scope, str(task.use), place / "use")
    args, spec = named_arguments(task, place), loaded.spec
    _check_arguments(scope, loaded, args, place)
    params, inputs, operations = _bind(scope, loaded, args, origin, place / "args")
    # Outputs that have a type and shape already; the others take the used spec's.
    declared = {
        name: _view(scope, name, raw, place / "args" / name)
        for name, raw in args.items()
        if name in spec.buffers and has_output(spec.buffers[name]) and not _is_new(scope, raw)
    }
    types = _output_types(scope, spec, args, declared)
    params |= {param: UNKNOWN if element is UNKNOWN else str(element) for param, element in types.values()}
    if is_standard(loaded.path):
        arrays = {name: view for name, view in declared.items() if spec.buffers[name].rows is None}  # not tables
        check_standard_buffers(scope, str(task.use), spec, inputs | arrays, place / "args")
        for name in types.keys() - declared.keys():
            check_standard_type(scope, str(task.use), args[name], types[name][1], place / "args" / name)
        if scope.findings.dormant and not any(_is_new(scope, args[name]) for name in args if name in spec.buffers):
            return None  # nothing in the library needs checking, and no buffer waits for its shape
    note = Note((place / "use").locate(), f'"{task.use}" is used here')
    caller = Caller(
        f"{origin.name}/",
        (note, *scope.caller.notes),
        (*scope.caller.chain, scope.loaded.path),
        scope.flow.device,
        params,
        inputs,
        scope=scope,
    )
    inner = open_scope(scope.resolution, loaded, caller)
    inner.flow.samples = [dict(sample) for sample in scope.flow.sure_passes()]
    operations += check_requirements(inner, origin, place / "use")
    return OpenUse(inner, args, inputs, operations)


def close_use(
    scope: Scope, opened: OpenUse, body: list[op.Operation], origin: op.Origin, place: SpecPlace
) -> list[op.Operation]:
    inner, args, inputs, operations = opened.inner, opened.args, opened.inputs, list(opened.prelude)
    body = with_counts_kept(inner, body, origin) + check_results(inner, origin, place / "use")
    counts, counting = count_rows(inner, list(args), origin)
    body += counting
    if inner.caller.is_unbuilt:
        results = tuple(inner.full_name(name) for name, model in inner.spec.buffers.items() if has_output(model))
        body.append(op.Unresolved(origin, tuple(map(inner.full_name, inputs)), results))
    starts = close_scope(inner, origin, skip=inputs)
    if inner.is_standard and not scope.is_standard:
        warn_of_lost_precision(inner, place / "use")

    written = {use.buffer for operation in body for use in uses(operation) if use.writes}
    # An output may become the caller's to change.
    operations += on_every_pass(scope, starts, written | {inner.prefix + name for name in args}, origin)
    outputs = {
        name: scope.findings.attempt(place / "args" / name, _output, scope, inner, name, args[name], origin, place)
        for name, model in inner.spec.buffers.items()
        if name in args and has_output(model)
    }
    if any(view is UNKNOWN for view in outputs.values()):
        raise Undetermined
    handing = [
        operation
        for name, view in outputs.items()
        for operation in hand_over_table(scope, inner, name, view, counts.get(name), origin, place / "args" / name)
    ]
    return connected(scope, inner, inputs, outputs, written, operations + body, origin, place / "args") + handing


def on_every_pass(
    scope: Scope, starts: list[op.Operation], changing: set[str], origin: op.Origin
) -> list[op.Operation]:
    """The `starts` that come before a used spec's tasks. Data that nothing changes is uploaded once instead."""
    repeated = []
    for start in starts:
        if isinstance(start, op.Upload) and start.view.buffer not in changing and not scope.findings.dormant:
            scope.resolution.draft.constants.append(
                replace(start, origin=op.Origin(start.origin.name, start.origin.place, device=origin.device))
            )
        else:
            repeated.append(start)
    return repeated


def _check_arguments(scope: Scope, loaded: LoadedSpec, args: dict[str, Any], place: SpecPlace) -> None:
    buffers = loaded.spec.buffers
    choices = [
        *public_params(loaded.spec),
        *(name for name, model in buffers.items() if has_input(model) or has_output(model)),
    ]
    strangers = [name for name in args if name not in choices]
    for name in strangers:
        remedy = did_you_mean(name, choices, f"it takes {listing(choices, 40)}" if choices else "it takes no args")
        problem = Problem("unknown-parameter", f'{loaded.path.name} has no param, input or output "{name}"', remedy)
        scope.findings.report(problem, (place / "args" / name).key)
    settled = {*args, *optional_inputs(loaded.spec)}
    missing = [name for name, model in buffers.items() if model.input is True and name not in settled]
    if missing and strangers:
        raise Undetermined
    if missing:
        message = f"nothing is given for the input {listing(missing)} of {loaded.path.name}"
        raise Problem(
            "argument-count", message, f'add it: args = {{ {missing[0]} = "a buffer" }}', place=place / "args"
        )


def _bind(
    scope: Scope, loaded: LoadedSpec, args: dict[str, Any], origin: op.Origin, place: SpecPlace
) -> tuple[dict[str, Any], dict[str, View], list[op.Operation]]:
    """The params and inputs that the caller gives, and the operations that read its elements."""
    spec = loaded.spec
    params: dict[str, Any] = {}
    inputs: dict[str, View] = {}
    reads: list[tuple[str, Any]] = []
    for name, raw in args.items():
        if name in public_params(spec):
            value = param_value(scope, spec.params[name], raw, is_standard(loaded.path), place / name)
            params[name] = with_reads_named(scope, value, reads)
        elif name in spec.buffers and has_input(spec.buffers[name]):
            inputs[name] = with_fixed_lengths(_view(scope, name, raw, place / name))
            known(scope.findings.attempt(place / name, scope.try_out, inputs[name].offset))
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
