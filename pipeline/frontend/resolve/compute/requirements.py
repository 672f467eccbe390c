"""What a spec demands of its params and inputs, and of its results."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pipeline.diagnostics import Location, Problem
from pipeline.expr.syntax import parse_expression
from pipeline.expr.values import UNKNOWN, Late, fold
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.spec_files import is_standard
from pipeline.frontend.resolve.values.evaluation import evaluate
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op

ENSURES = "_ensures"


def _conditions(inner: Scope, param: str) -> list[tuple[Any, Any, SpecPlace]]:
    """Each condition of `_requires` or `_ensures`, with its message and its place."""
    listed, written = inner.spec.params.get(param, []), inner.place / "params" / param
    if not isinstance(listed, list) or not all(isinstance(one, list) and len(one) == 2 for one in listed):
        remedy = 'write [["n > 0", { text = "n must be positive" }]]'
        message = f"{param} is not a list of conditions, each with its message"
        raise Problem("wrong-type", message, remedy, place=written)
    inner.names.used.add(param)
    return [(condition, text, written / number) for number, (condition, text) in enumerate(listed)]


def check_requirements(inner: Scope, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    """Test a spec's `_requires` in order. Gives the operation that tests those that hang on the run."""
    name, remedy, at = _blamed(inner, place)
    late = []
    # One at a time, since a condition may make no sense unless those before it hold.
    for condition, text, written in _conditions(inner, "_requires"):
        holds = evaluate(inner, condition, written / 0)
        if holds is UNKNOWN or (holds and not isinstance(holds, Late)):
            continue
        message = f"{name}: {evaluate(inner, text, written / 1)}"
        if not isinstance(holds, Late):
            raise Problem("requirement", message, remedy, place=at)
        test = fold("required", holds, message, remedy)
        inner.try_out(test)
        late.append((inner.resolution.draft.fresh("required"), test))
    return [op.Let(origin, tuple(late))] if late else []


def check_results(inner: Scope, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    """The statements that test a spec's `_ensures` on the device, after its tasks."""
    conditions = _conditions(inner, ENSURES)
    if not conditions:
        return []
    name, remedy, at = _blamed(inner, place)
    resolution = inner.resolution
    binder = ArrayBinder(inner, replace(origin, name=origin.name or ENSURES), place, f"check the results of {name}")

    def broken(condition: Any) -> Any:
        bound = binder.bind_checked(parse_expression(condition)) if isinstance(condition, str) else condition
        return binder.apply("not", [bound])

    faults = []
    for condition, text, written in conditions:
        found = resolution.findings.attempt(written / 0, broken, condition)
        if found is UNKNOWN or found is False:
            continue
        problem = Problem("requirement", f"{name}: {evaluate(inner, text, written / 1)}", remedy, place=at)
        if found is True:
            raise problem
        faults.append(Fault(found, problem))
    binder.check_on_device(faults, at)
    return binder.operations


def _blamed(inner: Scope, place: SpecPlace) -> tuple[str, str, SpecPlace | Location]:
    """The spec's name, a remedy and a place. The library's inner parts answer as the step that the user called."""
    chain = [*inner.caller.chain, inner.loaded.path]
    first = next((depth for depth, path in enumerate(chain) if is_standard(path)), None)
    if not first:
        return chain[-1 if first is None else 0].name, "change its params or inputs", place
    step = chain[first].stem
    at = place if first == len(chain) - 1 else inner.caller.notes[-first].location
    return f"std:{step}", f"see `pipeline std {step}`", at
