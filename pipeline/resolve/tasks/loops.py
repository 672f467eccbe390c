"""Lower `for` tasks. The body is lowered once, whatever the number of passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from pipeline import limits
from pipeline.diagnostics import Problem
from pipeline.expr import syntax as tree
from pipeline.expr.values import (
    UNKNOWN,
    Element,
    Late,
    Value,
    Variable,
    describe,
    fold,
    is_list,
    kind_of,
    substitute,
    widest,
)
from pipeline.ir import operations as op
from pipeline.resolve.context.resolution import Widened
from pipeline.resolve.context.samples import inner_samples, thinned
from pipeline.resolve.context.scope import Scope
from pipeline.resolve.tasks.variables import claim_name, variables_set_in
from pipeline.resolve.values.binding import Binder
from pipeline.resolve.values.evaluation import at_least, evaluate
from pipeline.resolve.values.name_checks import check_names
from pipeline.spec import models
from pipeline.spec.positions import SpecPlace

LowerInner: TypeAlias = Callable[[Scope, Sequence[models.Task], SpecPlace, op.Origin], list[op.Operation]]


def lower_loop(
    scope: Scope, task: models.Task, origin: op.Origin, place: SpecPlace, lower_inner: LowerInner
) -> list[op.Operation]:
    resolution = scope.resolution
    assert task.for_ is not None
    index, syntax = tree.parse_loop(task.for_)
    _check_keys(scope, task, place)
    values = scope.findings.attempt(place / "for", _values, scope, syntax, place / "for")
    every = 1 if task.every is None else evaluate(scope, task.every, place / "every")
    if not isinstance(every, Late):
        every = scope.findings.attempt(place / "every", at_least, every, 1, "every")
    claim_name(scope, index, "loop index")

    assigned = list(dict.fromkeys(variables_set_in(task.body or ())))
    before, outer = dict(scope.flow.variables), (scope.flow.samples, scope.flow.when, resolution.budget.loop_depth)
    scope.flow.samples = _sample_passes(scope, index, values, assigned, has_until=task.until is not None)
    scope.flow.when = True
    for name in assigned:
        if name in before and name not in scope.flow.indices and before[name] is not UNKNOWN:
            kind = resolution.loop_kinds.get((origin.name, name), kind_of(before[name]))
            scope.flow.variables[name] = Variable(scope.prefix + name, kind)
    entry = dict(scope.flow.variables)
    scope.flow.variables[index] = UNKNOWN if values is UNKNOWN else Variable(scope.prefix + index, kind_of(values))
    scope.flow.indices.add(index)
    resolution.budget.loop_depth += 1
    try:
        never_runs = isinstance(values, range | tuple) and not values
        with scope.findings.dormancy(scope.findings.dormant + never_runs):
            inner = replace(origin, when=True)
            body = lower_inner(scope, task.body or (), place / "body", inner)
            until = None if task.until is None else _until(scope, task, every, inner, place / "until", body)
    finally:
        scope.flow.samples, scope.flow.when, resolution.budget.loop_depth = outer
        scope.flow.indices.remove(index)
        del scope.flow.variables[index]
    _forget_values(scope, origin.name, assigned, entry)
    if never_runs:
        body, until = [], until and replace(until, done=False)
    return [op.Loop(origin, scope.prefix + index, values, tuple(body), until, index)]


def _check_keys(scope: Scope, task: models.Task, place: SpecPlace) -> None:
    if scope.resolution.budget.loop_depth >= limits.LOOP_DEPTH:
        raise Problem("limit", f"loops are nested more than {limits.LOOP_DEPTH} deep", "merge some of them")
    if task.body is None:
        scope.findings.report(
            Problem("missing-key", "the loop has no body", "add tasks under [[tasks.body]]"), place / "for"
        )
    for key in sorted(task.keys & {"every", "must_converge"}) if task.until is None else ():
        problem = Problem("missing-key", f"{key} has no meaning without until", f"add until, or remove {key}")
        scope.findings.report(problem, (place / key).key)


def _values(scope: Scope, syntax: tree.Syntax, place: SpecPlace) -> Value:
    binder = Binder(scope, place, {})
    check_names(scope, syntax, {})
    if isinstance(syntax, tree.Call) and syntax.function == "range":
        if not 1 <= len(syntax.operands) <= 3:
            raise Problem("expression-syntax", "range takes 1 to 3 arguments", "write range(start, stop, step)")
        values = fold("range", *map(binder.on_host, syntax.operands))
    else:
        values = binder.on_host(syntax)
        if isinstance(values, Element) or not (is_list(values) or isinstance(values, Late)):
            raise Problem("wrong-type", f"a loop cannot run over {describe(values)}", "write range(n), or a list")
    scope.try_out(values)
    return values


def _sample_passes(
    scope: Scope, index: str, values: Value, assigned: list[str], has_until: bool
) -> list[dict[str, Any]]:
    """The variables on the loop's first pass and, unless it may end early, on its last and some between."""
    samples = []
    changing = {scope.prefix + name for name in assigned}
    constants = {
        scope.prefix + name: scope.flow.variables[name]
        for name in assigned
        if not isinstance(scope.flow.variables.get(name, UNKNOWN), Late)
    }
    for outer in scope.flow.sure_passes():
        try:
            passes = substitute(values, outer)
        except Problem:
            continue
        if isinstance(passes, range | tuple) and passes:
            samples.append({**outer, **constants, scope.prefix + index: passes[0]})
            if passes[1:] and not has_until:
                steady = {name: value for name, value in outer.items() if name not in changing}
                samples.append({**steady, scope.prefix + index: passes[-1]})
                samples += inner_samples(steady, scope.prefix + index, passes)
    return thinned(samples)


def _until(
    scope: Scope, task: models.Task, every: Value, origin: op.Origin, place: SpecPlace, body: list[op.Operation]
) -> op.Until:
    """The loop's test. It is worked out by a `let` at the end of the body."""
    done, due = (
        Variable(scope.resolution.draft.fresh("done"), "bool"),
        Variable(scope.resolution.draft.fresh("due"), "bool"),
    )
    scope.flow.when = True if every == 1 else UNKNOWN
    test = evaluate(scope, task.until, place)
    test_origin = replace(origin, name=f"{origin.name}/until", place=place, when=True if every == 1 else due)
    body.append(op.Let(test_origin, ((done.name, test),)))
    return op.Until(done, due.name, every, task.must_converge, str(task.until), place)


def _forget_values(scope: Scope, loop: str, assigned: list[str], entry: dict[str, Value]) -> None:
    """After a loop, a variable that it sets may hold its value from any pass, or from before."""
    for name in assigned:
        value = scope.flow.variables.get(name, UNKNOWN)
        for sample in scope.flow.samples:
            sample.pop(scope.prefix + name, None)
        if value is UNKNOWN or name in scope.flow.indices:
            continue
        kind = widest([kind_of(value), kind_of(entry.get(name, False))])
        if isinstance(entry.get(name), Variable) and kind != entry[name].kind:
            scope.resolution.loop_kinds[loop, name] = kind
            raise Widened
        scope.flow.variables[name] = Variable(scope.prefix + name, kind)
