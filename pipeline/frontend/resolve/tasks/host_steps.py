"""Lower `python` tasks. The function is only named here; a run imports it."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Problem, did_you_mean, those_of
from pipeline.expr.syntax import parse_expression
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.code.functions import function_name
from pipeline.frontend.resolve.code.python_files import find_function, keyword_problems
from pipeline.frontend.resolve.compute.checks import after_checks
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.evaluation import evaluate
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.views import View


def view_or_value(scope: Scope, raw: Any, place: SpecPlace) -> Any:
    """An argument that may be an array or a host value. An element such as `a[0]` is a value."""
    if not isinstance(raw, str):
        return evaluate(scope, raw, place)

    def bind() -> Any:
        binder, syntax = Binder(scope, place, {}), parse_expression(raw)
        bound = binder.bind_checked(syntax)
        if isinstance(bound, View) and (bound.shape or scope.names.is_buffer(raw.strip())):
            return bound
        return binder.host(bound)

    return scope.findings.attempt(place, bind)


def named_arguments(task: models.TaskTable, place: SpecPlace) -> dict[str, Any]:
    if isinstance(task.args, list):
        message = f"the args of a {task.kinds[0]} task must be a table"
        raise Problem("wrong-type", message, 'name each one: args = { data = "a" }', place=place / "args")
    return task.args or {}


def lower_python(scope: Scope, task: models.TaskTable, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    assert task.python is not None
    function = scope.findings.attempt(place / "python", function_name, scope, task.python, place / "python")
    given = {
        name: view_or_value(scope, raw, place / "args" / name) for name, raw in named_arguments(task, place).items()
    }
    if function is not UNKNOWN and function.kind == "file":
        path = Path(function.module)
        definition = find_function(path, function.name)
        for problem in keyword_problems(path, definition, given, place) if definition else ():
            scope.findings.report(problem, place)
    views = {name: bound for name, bound in given.items() if isinstance(bound, View)}
    written: set[str] = set()
    for number, name in enumerate([task.writes] if isinstance(task.writes, str) else task.writes or []):
        meant = (
            [name] if name in views else [key for key, view in views.items() if scope.short_name(view.buffer) == name]
        )
        if not meant and given.get(name) is not UNKNOWN:
            remedy = did_you_mean(name, views, those_of("the task", "buffers in args", views))
            problem = Problem("unknown-buffer", f'"{name}" is not one of the task\'s buffers', remedy)
            scope.findings.report(problem, place / "writes" / number)
        written.update(meant)
    buffers = tuple((name, op.Memory(view, "update" if name in written else "read")) for name, view in views.items())
    values = tuple((name, value) for name, value in given.items() if name not in views)
    call = op.HostCall(origin, function, buffers, values, task.on_device)
    if task.halo is not None:
        from pipeline.frontend.resolve.tasks.halos import stated_halo  # few tasks have one

        arrays = views | {name: bound for name, bound in given.items() if bound is UNKNOWN}
        call = replace(call, halo=stated_halo(scope, task.halo, arrays, place / "halo"))
    return after_checks(scope.resolution.draft, call)
