"""Resolve a whole spec."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from pipeline.diagnostics import Diagnostic, Location, Problem
from pipeline.expr.syntax import Syntax, names_in
from pipeline.expr.values import UNKNOWN, Kind
from pipeline.ir import operations as op
from pipeline.ir.graph import Expectation, Graph, Task
from pipeline.ir.target import DEFAULT_DEVICE, Target
from pipeline.pauses import no_garbage_collection
from pipeline.resolve.declarations import close_scope, loaded_spec, open_scope
from pipeline.resolve.definitions import Key
from pipeline.resolve.lints import warn_of_oddities
from pipeline.resolve.request import Outcome, Request
from pipeline.resolve.resolution import Resolution, Widened
from pipeline.resolve.results import find_expectations, find_outputs, find_row_counts
from pipeline.resolve.scope import Bindings, Scope
from pipeline.resolve.tasks import lower_tasks

_ROWS = "$rows of "


def resolve(path: Path, request: Request) -> Outcome:
    loop_kinds: dict[tuple[str, str], Kind] = {}
    while True:
        resolution = Resolution(request, loop_kinds)
        try:
            with no_garbage_collection():
                graph = _build(resolution, path)
        except Widened:
            continue
        except Problem as problem:
            resolution.report(problem, Location(str(path)), always=True)
            graph = None
        return Outcome(graph, _in_reading_order(resolution.diagnostics), _in_reading_order(resolution.unchecked))


def _in_reading_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(diagnostics, key=lambda diagnostic: (diagnostic.file, diagnostic.line, diagnostic.column)))


def _build(resolution: Resolution, path: Path) -> Graph | None:
    scope = open_scope(resolution, loaded_spec(resolution, path), Bindings())
    root = op.Origin("", scope.place)
    resolution.target(DEFAULT_DEVICE)
    tasks = lower_tasks(scope, scope.spec.tasks, scope.place / "tasks", root)
    body = [operation for task in tasks for operation in task.operations]
    row_counts = find_row_counts(scope)
    body += [
        op.Let(op.Origin(f"{name} rows", place), ((_ROWS + name, count),))
        for name, (count, place) in row_counts.items()
    ]
    starts = close_scope(scope, root)
    outputs, expectations = find_outputs(scope), find_expectations(scope)
    devices = dict.fromkeys([DEFAULT_DEVICE, *(operation.origin.device for operation in op.flatten(body))])
    targets = {device: resolution.target(device) or Target() for device in devices}
    compared = _compared(scope, expectations)
    warn_of_oddities(scope, body, {*outputs, *compared}, _any_skipped(tasks))
    if resolution.has_errors() or resolution.incomplete:
        return None

    wanted = dict.fromkeys([*outputs, *(compared if resolution.request.testing else ())])
    downloads = [
        op.Download(op.Origin(name, buffer.place), buffer.view, name, _ROWS + name if name in row_counts else None)
        for name in wanted
        if (buffer := resolution.buffers[name])
    ]
    params = {name: scope.definitions[Key("param", name)] for name in scope.spec.params}
    return Graph(
        place=scope.place,
        description=scope.spec.description,
        params={name: value for name, value in params.items() if value is not UNKNOWN},
        buffers=resolution.buffers,
        programs=resolution.programs,
        devices=tuple(resolution.filters),
        targets=targets,
        data=resolution.data,
        outputs=outputs,
        expectations=tuple(expectations),
        tasks=tuple(tasks),
        operations=(*resolution.constants, *starts, *body, *downloads),
        files=tuple(resolution.files),
    )


def _compared(scope: Scope, expectations: list[Expectation]) -> list[str]:
    """The buffers whose final contents `pipeline test` needs. A reference function may ask for any."""
    names = [expectation.buffer for expectation in expectations]
    for reference in (expectation.reference for expectation in expectations):
        if isinstance(reference, op.FunctionName):
            names += scope.spec.buffers
        elif isinstance(reference, Syntax):
            names += filter(scope.is_buffer, names_in(reference))
    return names


def _any_skipped(tasks: Iterable[Task]) -> bool:
    return any(task.skipped or _any_skipped(task.body) or _never_loops(task) for task in tasks)


def _never_loops(task: Task) -> bool:
    return any(isinstance(operation, op.Loop) and not operation.body for operation in task.operations)
