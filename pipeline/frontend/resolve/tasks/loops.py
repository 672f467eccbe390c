"""Lower `for` tasks. The body is lowered once, whatever the number of passes."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr import syntax as tree
from pipeline.expr.functions import ENDLESS
from pipeline.expr.values import (
    UNKNOWN,
    ElementRead,
    HostVariable,
    Late,
    Value,
    describe,
    fold,
    is_list,
    kind_of,
    substitute,
    widest,
)
from pipeline.frontend.resolve.context.samples import inner_samples, thinned
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.tasks.variables import claim_name, variables_set_in
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.evaluation import at_least, evaluate
from pipeline.frontend.resolve.values.name_checks import check_names
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.support import limits


class LoopTask:
    """Making one reads the loop's head. The body is lowered within `inside`, and `finish` gives the operation."""

    def __init__(self, scope: Scope, task: models.TaskTable, origin: op.Origin, place: SpecPlace) -> None:
        assert task.for_ is not None
        self._scope, self._task, self._origin, self._place = scope, task, origin, place
        self._index, syntax = tree.parse_loop(task.for_)
        _check_keys(scope, task, place)
        self._values = scope.findings.attempt(place / "for", _values, scope, task, syntax, place / "for")
        every = 1 if task.every is None else evaluate(scope, task.every, place / "every")
        if not isinstance(every, Late):
            every = scope.findings.attempt(place / "every", at_least, every, 1, "every")
        self._every = every
        claim_name(scope, self._index, "loop index")
        self._never_runs = isinstance(self._values, range | tuple) and not self._values
        self.body_origin = replace(origin, when=True)

    @contextmanager
    def inside(self) -> Iterator[None]:
        """The scope as a pass of the loop sees it."""
        scope, index, values = self._scope, self._index, self._values
        flow, budget = scope.flow, scope.resolution.budget
        assigned = list(dict.fromkeys(variables_set_in(self._task.body or ())))
        outer = flow.samples, flow.when, budget.loop_depth
        flow.samples = _sample_passes(scope, index, values, assigned, has_until=self._task.until is not None)
        flow.when = True
        entry = _enter_values(scope, self._origin.name, assigned)
        flow.variables[index] = UNKNOWN if values is UNKNOWN else HostVariable(scope.full_name(index), kind_of(values))
        flow.indices.add(index)
        budget.loop_depth += 1
        try:
            with scope.findings.dormancy(scope.findings.dormant + self._never_runs):
                yield
        finally:
            flow.samples, flow.when, budget.loop_depth = outer
            flow.indices.remove(index)
            del flow.variables[index]
        _forget_values(scope, self._origin.name, assigned, entry)

    def finish(self, body: list[op.Operation]) -> op.Loop:
        """To be called within `inside`, since `until` sees what the body has set."""
        scope, task, until = self._scope, self._task, None
        if task.until is not None:
            until = _until(scope, task, self._every, self.body_origin, self._place / "until", body)
        if self._never_runs:
            body, until = [], until and replace(until, done=False)
        return op.Loop(self._origin, scope.full_name(self._index), self._values, tuple(body), until, self._index)


def _check_keys(scope: Scope, task: models.TaskTable, place: SpecPlace) -> None:
    if scope.resolution.budget.loop_depth >= limits.LOOP_DEPTH:
        raise Problem("limit", f"loops are nested more than {limits.LOOP_DEPTH} deep", "merge some of them")
    if task.body is None:
        scope.findings.report(
            Problem("missing-key", "the loop has no body", "add tasks under [[tasks.body]]"), place / "for"
        )
    for key in sorted(task.keys & {"every", "must_converge"}) if task.until is None else ():
        problem = Problem("missing-key", f"{key} has no meaning without until", f"add until, or remove {key}")
        scope.findings.report(problem, (place / key).key)


def _values(scope: Scope, task: models.TaskTable, syntax: tree.Syntax, place: SpecPlace) -> Value:
    if isinstance(syntax, tree.Call) and syntax.function == "count":
        if syntax.operands or syntax.keywords:
            raise Problem("expression-syntax", "count takes no arguments", "write count(), which starts at 0")
        if task.until is None:
            raise Problem("missing-key", "a loop over count() never ends without until", "add until, or write range(n)")
        return ENDLESS
    binder = Binder(scope, place, {})
    check_names(scope, syntax, {})
    if isinstance(syntax, tree.Call) and syntax.function == "range":
        values = fold("range", *map(binder.on_host, syntax.operands))
    else:
        values = binder.on_host(syntax)
        if isinstance(values, ElementRead) or not (is_list(values) or isinstance(values, Late)):
            raise Problem("wrong-type", f"a loop cannot run over {describe(values)}", "write range(n), or a list")
    scope.try_out(values)
    return values


def _sample_passes(
    scope: Scope, index: str, values: Value, assigned: list[str], has_until: bool
) -> list[dict[str, Any]]:
    """The variables on the loop's first pass and, unless it may end early, on its last and some between."""
    samples = []
    changing = {scope.full_name(name) for name in assigned}
    constants = {
        scope.full_name(name): scope.flow.variables[name]
        for name in assigned
        if not isinstance(scope.flow.variables.get(name, UNKNOWN), Late)
    }
    for outer in scope.flow.sure_passes():
        try:
            passes = substitute(values, outer)
        except Problem:
            continue
        if isinstance(passes, range | tuple) and passes:
            samples.append({**outer, **constants, scope.full_name(index): passes[0]})
            if passes[1:] and not has_until:
                steady = {name: value for name, value in outer.items() if name not in changing}
                samples.append({**steady, scope.full_name(index): passes[-1]})
                samples += inner_samples(steady, scope.full_name(index), passes)
    return thinned(samples)


def _until(
    scope: Scope, task: models.TaskTable, every: Value, origin: op.Origin, place: SpecPlace, body: list[op.Operation]
) -> op.Until:
    """The loop's test. It is worked out by a `let` at the end of the body."""
    done, due = (
        HostVariable(scope.resolution.draft.fresh("done"), "bool"),
        HostVariable(scope.resolution.draft.fresh("due"), "bool"),
    )
    scope.flow.when = True if every == 1 else UNKNOWN
    test = evaluate(scope, task.until, place)
    test_origin = replace(origin, name=f"{origin.name}/until", place=place, when=True if every == 1 else due)
    body.append(op.Let(test_origin, ((done.name, test),)))
    return op.Until(done, due.name, every, task.must_converge, str(task.until), place)


def _enter_values(scope: Scope, loop: str, assigned: list[str]) -> dict[str, Value]:
    """In a loop, a variable that it sets may hold its value from an earlier pass. Gives the variables as they start."""
    variables = scope.flow.variables
    for name in assigned:
        if variables.get(name, UNKNOWN) is not UNKNOWN and name not in scope.flow.indices:
            kind = widest([kind_of(variables[name]), scope.resolution.loop_kinds.get((loop, name), "bool")])
            variables[name] = HostVariable(scope.full_name(name), kind)
    return dict(variables)


def _forget_values(scope: Scope, loop: str, assigned: list[str], entry: dict[str, Value]) -> None:
    """After a loop, a variable that it sets may hold its value from any pass, or from before."""
    for name in assigned:
        value = scope.flow.variables.get(name, UNKNOWN)
        for sample in scope.flow.samples:
            sample.pop(scope.full_name(name), None)
        if value is UNKNOWN or name in scope.flow.indices:
            continue
        kind = widest([kind_of(value), kind_of(entry.get(name, False))])
        if isinstance(entry.get(name), HostVariable) and kind != entry[name].kind:
            scope.resolution.loop_kinds[loop, name] = kind
        scope.flow.variables[name] = HostVariable(scope.full_name(name), kind)
