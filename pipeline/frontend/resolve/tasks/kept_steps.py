"""A library step as one operation, for a tiled run."""

from __future__ import annotations

from dataclasses import replace

from pipeline.frontend.resolve.buffers.layouts import has_input
from pipeline.frontend.resolve.buffers.results import has_output
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.ir import operations as op
from pipeline.ir.graph import Task


def kept_task(scope: Scope, parent: op.Origin) -> Task:
    caller, buffers, step = scope.caller, scope.spec.buffers, scope.loaded.path.stem
    assert caller.kept is not None
    given = scope.resolution.request.params if scope.is_root else caller.params or {}
    declared = scope.resolution.files.load(scope.loaded.path).spec.params
    use = op.StepUse(
        replace(parent, name=parent.name or step, step=parent.step or step),
        scope.loaded.path,
        tuple((name, scope.definitions[Key("param", name)]) for name in declared if name in given),
        tuple((name, view_of(scope, name)) for name, model in buffers.items() if has_input(model)),
        tuple((name, view_of(scope, name)) for name, model in buffers.items() if has_output(model)),
        caller.kept,
        caller.chain,
        caller.notes,
    )
    return Task(step, "use", parent.place, (), (use,), when=parent.when, is_library_step=True)
