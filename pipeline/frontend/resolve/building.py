"""Resolve a whole spec."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pipeline.diagnostics import Diagnostic, Location, Note, Place, Problem
from pipeline.expr.syntax import Syntax, names_in
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.batch.presence import batch_of, current_item
from pipeline.frontend.resolve.buffers.results import find_expectations, find_outputs, find_row_counts
from pipeline.frontend.resolve.compute.requirements import check_requirements, check_results
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.findings import SpecFindings
from pipeline.frontend.resolve.context.resolution import Resolution, to_fixed_point
from pipeline.frontend.resolve.context.samples import item_samples
from pipeline.frontend.resolve.context.scope import Caller, Scope
from pipeline.frontend.resolve.declarations import close_scope, open_scope
from pipeline.frontend.resolve.library.arguments import check_given_inputs
from pipeline.frontend.resolve.lints import warn_of_oddities
from pipeline.frontend.resolve.request import Outcome, Request
from pipeline.frontend.resolve.tasks.lowering import lower_step, lower_tasks, operations_of
from pipeline.frontend.resolve.tasks.needs import needed_tasks
from pipeline.frontend.resolve.tasks.standard import warn_of_lost_precision
from pipeline.ir import operations as op
from pipeline.ir.graph import Expectation, Graph, Task
from pipeline.ir.target import DEFAULT_DEVICE, Target
from pipeline.ir.usage import variables_read
from pipeline.support.garbage import no_garbage_collection

if TYPE_CHECKING:
    from pipeline.ir.batch import Batch


def resolve(path: Path, request: Request) -> Outcome:
    outcome = _resolve_once(path, request)
    batch = outcome.batch
    if batch is None or batch.fixed:
        return outcome
    # One plan serves all items, unless a key turns out to be needed before the run.
    sweeps = [name for name, key in batch.keys.items() if key.kind == "sweep"]
    for fixed in dict.fromkeys([*(frozenset([name]) for name in sweeps), frozenset(sweeps), frozenset(batch.keys)]):
        if fixed and any(error.code == "not-constant" for error in outcome.errors):
            retried = _resolve_once(path, replace(request, batch=replace(batch, fixed=fixed)))
            outcome = replace(retried, unchecked=tuple(dict.fromkeys(outcome.unchecked + retried.unchecked)))
    return outcome


def _resolve_once(path: Path, request: Request) -> Outcome:
    with no_garbage_collection():
        return to_fixed_point(request, partial(_outcome, path))


def _outcome(path: Path, resolution: Resolution) -> Outcome:
    findings, graph, batch = resolution.findings, None, None
    resolution.lower_step = lower_step
    try:
        scope = open_scope(resolution, resolution.files.load(path), Caller())
        batch = _open_batch(scope)
        graph = _build(scope, batch)
    except Problem as problem:
        findings.report(problem, Location(str(path)), always=True)
    found, unchecked = _in_reading_order(findings.diagnostics), _in_reading_order(findings.unchecked)
    return Outcome(graph, found, unchecked, batch, tuple(resolution.coverage))


def _open_batch(scope: Scope) -> Batch | None:
    batch = scope.findings.attempt(scope.place / "batch", batch_of, scope)
    if batch is UNKNOWN or batch is None:
        return None
    late = {name: key.values for name, key in batch.keys.items() if key.values and name not in batch.fixed}
    scope.flow.samples = item_samples(late)
    return batch  # type: ignore[no-any-return]


def _check_carried_starts(scope: Scope, batch: Batch, starts: list[op.Operation]) -> None:
    for start in starts:
        if start.origin.name in batch.carried and variables_read(start):
            problem = Problem("not-constant", "a carried buffer must start the same for every item", "use params")
            scope.findings.report(problem, start.origin.place)


def _in_reading_order(diagnostics: Iterable[Diagnostic]) -> tuple[Diagnostic, ...]:
    return tuple(sorted(diagnostics, key=lambda diagnostic: (diagnostic.file, diagnostic.line, diagnostic.column)))


def _build(scope: Scope, batch: Batch | None) -> Graph | None:
    resolution, root = scope.resolution, op.Origin("", scope.place)
    resolution.devices.target(DEFAULT_DEVICE)
    if scope.is_standard:
        scope.findings.attempt(scope.place, check_given_inputs, scope)
        warn_of_lost_precision(scope, scope.place)
    required = check_requirements(scope, replace(root, name="_requires"), scope.place / "params" / "_requires")
    tasks = lower_tasks(scope, scope.spec.tasks, scope.place / "tasks", root)
    body = operations_of(tasks)
    if resolution.request.proves and resolution.launch_checks:
        from pipeline.frontend.resolve.proofs.verdicts import verdicts_on

        resolution.coverage = verdicts_on(resolution, body, batch)
    ensured = check_results(scope, root, scope.place / "params" / "_ensures")
    body = _with_row_counts(scope, [*body, *ensured], root)
    row_counts = find_row_counts(scope)
    row_variables = {name: resolution.draft.fresh("rows") for name in row_counts}
    counting = {
        name: op.Let(op.Origin(f"{name} rows", place), ((row_variables[name], count),))
        for name, (count, place) in row_counts.items()
    }
    starts = close_scope(scope, root)
    body += [*resolution.draft.checks, *counting.values()]
    if batch is not None:
        _check_carried_starts(scope, batch, starts)
    outputs = find_outputs(scope, [*starts, *body])
    # An expectation that names a batch key needs a plan for each value, which only a test should pay for.
    only_runs = batch is not None and resolution.request.needs_inputs and not resolution.request.testing
    expectations = [] if only_runs else find_expectations(scope)
    devices = dict.fromkeys([DEFAULT_DEVICE, *(operation.origin.device for operation in op.flatten(body))])
    targets = {device: resolution.devices.target(device) or Target() for device in devices}
    compared = _compared(scope, expectations)
    if not scope.is_standard and not (only_runs and any(model.expect for model in scope.spec.buffers.values())):
        warn_of_oddities(scope, body, {*outputs, *compared}, _any_skipped(tasks))
    scope.findings.incomplete |= any(isinstance(operation, op.Unresolved) for operation in op.flatten(body))
    if resolution.request.wanted is not None:
        outputs = {name: outputs[name] for name in resolution.request.wanted}
    wanted = dict.fromkeys([*outputs, *(compared if resolution.request.testing else ())])
    scope.findings.incomplete |= not wanted.keys() <= resolution.draft.buffers.keys()
    if scope.findings.incomplete and not (scope.findings.has_errors() or scope.findings.unchecked):
        _report_what_is_needed(scope.findings, scope.place)
    if scope.findings.has_errors() or scope.findings.incomplete:
        return None

    downloads = [
        op.Download(op.Origin(name, buffer.place), buffer.view, name, row_variables.get(name))
        for name in wanted
        if (buffer := resolution.draft.buffers[name])
    ]
    if resolution.request.wanted is not None:
        counts = [counting[name] for name in wanted if name in counting]
        needed, with_tests = (needed_tasks(tasks, [*tests, *counts, *downloads]) for tests in ((), ensured))
        # The conditions on a spec's results must not stand in the way of a look at an earlier buffer.
        tasks, ensured = (with_tests, ensured) if scope.is_standard or len(with_tests) == len(needed) else (needed, [])
        body = [*_with_row_counts(scope, [*operations_of(tasks), *ensured], root), *resolution.draft.checks, *counts]
    params = {name: scope.definitions[Key("param", name)] for name in scope.spec.params}
    return Graph(
        place=scope.place,
        description=scope.spec.description,
        params={name: value for name, value in params.items() if value is not UNKNOWN},
        buffers=resolution.draft.buffers,
        programs=resolution.draft.programs,
        devices=tuple(resolution.devices.filters),
        targets=targets,
        data=resolution.draft.data,
        outputs=outputs,
        expectations=tuple(expectations),
        tasks=tuple(tasks),
        operations=(*resolution.draft.constants, *starts, *required, *body, *downloads),
        files=tuple(resolution.files.read),
        preamble=len(resolution.draft.constants) + len(starts),
        item=current_item(scope, batch) if batch is not None else {},
        variable_roles=resolution.draft.variable_roles,
        short_names=resolution.draft.short_names,
        spacings=_expected_spacings(scope, expectations),
        blank_reads=tuple(each for each in scope.findings.diagnostics if each.code == "blank-read"),
    )


def _with_row_counts(scope: Scope, body: list[op.Operation], root: op.Origin) -> list[op.Operation]:
    if not scope.names.row_variables:
        return body
    from pipeline.frontend.resolve.tasks.use_tables import with_counts_kept

    return with_counts_kept(scope, body, replace(root, name="rows"))


def _report_what_is_needed(findings: SpecFindings, place: Place) -> None:
    """A task that runs hangs on one that is switched off, whose mistakes then matter after all."""
    notes = [Note(error.location, error.message) for error in list(findings.excused)[:3]]
    message = "a buffer or variable that the run needs comes only from a task that is switched off"
    problem = Problem("buffer-undeclared", message, "declare it, or switch off what uses it too", notes=notes)
    findings.report(problem, next((error.location for error in findings.excused), place))


def _compared(scope: Scope, expectations: list[Expectation]) -> list[str]:
    """The buffers whose final contents `pipeline test` needs. A reference function may ask for any."""
    names = [expectation.buffer for expectation in expectations]
    for reference in (expectation.reference for expectation in expectations):
        if isinstance(reference, op.FunctionName):
            names += [*scope.spec.buffers, *scope.names.assigned]
        elif isinstance(reference, Syntax):
            names += filter(scope.names.is_buffer, names_in(reference))
    return names


def _expected_spacings(scope: Scope, expectations: list[Expectation]) -> dict[str, tuple[float, ...]]:
    formulas = [each.reference for each in expectations if isinstance(each.reference, Syntax)]
    if not (formulas and scope.resolution.request.testing):
        return {}
    from pipeline.frontend.resolve.values.spacings import spacing_of

    names = filter(scope.names.is_buffer, (name for formula in formulas for name in names_in(formula)))
    return {name: sizes for name in names if (sizes := spacing_of(scope, name, scope.place)) is not UNKNOWN}


def _any_skipped(tasks: Iterable[Task]) -> bool:
    return any(task.skipped or _any_skipped(task.body) or _never_loops(task) for task in tasks)


def _never_loops(task: Task) -> bool:
    return any(isinstance(operation, op.Loop) and not operation.body for operation in task.operations)
