"""Expand a library step within an array statement."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pipeline.diagnostics import Note
from pipeline.frontend.resolve.compute.requirements import check_requirements, check_results
from pipeline.frontend.resolve.context.scope import Caller, Scope
from pipeline.frontend.resolve.context.spec_files import library_file
from pipeline.frontend.resolve.context.step_calls import LoweredStep, StepCall
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.declarations import close_scope, open_scope
from pipeline.frontend.resolve.tasks.standard import warn_of_lost_precision
from pipeline.frontend.resolve.tasks.uses import on_every_pass
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.ir import operations as op
from pipeline.ir.rewrite import renamed
from pipeline.ir.usage import uses


def expand_step(
    scope: Scope, call: StepCall, lower_body: Callable[[Scope, op.Origin], list[op.Operation]]
) -> LoweredStep:
    resolution, place = scope.resolution, call.place
    loaded = resolution.files.load(library_file(call.step, ".toml"))
    origin = replace(call.origin, name=resolution.draft.unique_name(f"{call.origin.name}/{loaded.path.stem}"))
    note = Note(place.locate(), f"{loaded.path.stem} is used here")
    chain = (*scope.caller.chain, scope.loaded.path)
    caller = Caller(f"{origin.name}/", (note, *scope.caller.notes), chain, origin.device, call.params, call.inputs)
    inner = open_scope(resolution, loaded, caller)
    inner.flow.samples = [dict(sample) for sample in scope.flow.sure_passes()]
    required = check_requirements(inner, origin, place)
    body = lower_body(inner, origin) + check_results(inner, origin, place)
    starts = close_scope(inner, origin, skip=call.inputs)
    inputs = {view_of(inner, name).buffer: view.buffer for name, view in call.inputs.items()}
    outputs = [view_of(inner, name) for name in call.outputs]
    if inner.caller.is_unbuilt or any(view.is_unknown for view in outputs):
        raise Undetermined
    if not scope.is_standard:
        warn_of_lost_precision(inner, place)

    written = {use.buffer for operation in body for use in uses(operation) if use.writes}
    assert not written & inputs.keys(), f"{call.step} writes an input"
    starts = on_every_pass(scope, starts, written | {view.buffer for view in outputs}, origin)
    buffers = resolution.draft.buffers
    for name in inputs:
        del buffers[name]
    for name, buffer in buffers.items():
        if name.startswith(inner.prefix) and buffer.role == "declared":
            buffers[name] = replace(buffer, role="value")
    return LoweredStep([renamed(operation, inputs) for operation in (*required, *starts, *body)], outputs)
