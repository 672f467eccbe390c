"""Host variables: `let`, and what is known of each variable from task to task."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN, HostVariable, Late, Value, kind_of, substitute, widest
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.evaluation import evaluate
from pipeline.frontend.resolve.values.name_checks import check_name
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op


def claim_name(scope: Scope, name: str, role: str) -> None:
    """Params, buffers, loop indices and variables share one namespace. Only a variable may be set again."""
    check_name(name)
    kind = scope.names.kind_of(name)
    if kind is not None and not (kind == role == "variable"):
        raise Problem("name-clash", f'"{name}" is already a {kind}', f"give the {role} another name")


def lower_let(scope: Scope, assignments: dict[str, Any], origin: op.Origin, place: SpecPlace) -> op.Let:
    lowered = []
    for name, raw in assignments.items():
        value = evaluate(scope, raw, place / name)
        if scope.findings.attempt((place / name).key, claim_name, scope, name, "variable") is UNKNOWN:
            continue
        lowered.append((scope.full_name(name), value))
        if scope.flow.when is not False or name not in scope.flow.variables:
            _set(scope, name, value)
    return op.Let(origin, tuple(lowered))


def _set(scope: Scope, name: str, value: Value) -> None:
    full_name = scope.full_name(name)
    sure = [id(sample) for sample in scope.flow.sure_passes()]
    for sample in scope.flow.samples:
        try:
            example = substitute(value, sample) if id(sample) in sure else UNKNOWN
        except Problem:
            example = UNKNOWN
        sample.pop(full_name, None)
        if not isinstance(example, Late) and (isinstance(value, Late) or scope.flow.indices):
            sample[full_name] = example
    if value is UNKNOWN or (scope.flow.when is True and not isinstance(value, Late)):
        scope.flow.variables[name] = value
    else:
        kinds = (
            [value]
            if scope.flow.when is True or name not in scope.flow.variables
            else [value, scope.flow.variables[name]]
        )
        scope.flow.variables[name] = HostVariable(full_name, widest(map(kind_of, kinds)))


def variables_set_in(tasks: Sequence[models.TaskTable]) -> Iterator[str]:
    for task in tasks:
        yield from task.let or ()
        yield from variables_set_in(task.body or ())
