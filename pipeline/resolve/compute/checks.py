"""Conditions on data. The device tests them as it goes, and the host reads the verdict when the run ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from pipeline.diagnostics import Place, Problem
from pipeline.dtypes import Numeric
from pipeline.expr.values import Element, Variable, both, fold
from pipeline.ir import operations as op
from pipeline.resolve.compute.promotion import Array, Operand, as_array, cast, elementwise
from pipeline.resolve.context.resolution import Resolution

if TYPE_CHECKING:
    from pipeline.resolve.compute.statements import ArrayBinder


class Fault(NamedTuple):
    """The run fails with `problem` if any element of `found` is true."""

    found: Operand
    problem: Problem


def check_on_device(binder: ArrayBinder, faults: Sequence[Fault], place: Place) -> None:
    """Add the statements that look for the faults to the binder's. The first that is found is the one reported."""
    resolution, origin = binder.scope.resolution, binder.origin
    if not faults or resolution.findings.dormant:
        return
    found: Operand = 0
    for number, fault in reversed(list(enumerate(faults, 1))):
        mask = cast(fault.found, "bool")
        anywhere = mask if mask.shape in ((), (1,)) else binder.apply("any", [mask])
        found = elementwise("where", [anywhere, cast(number, "int32"), found])
    # The verdict lasts the whole run, so that a later pass of a loop cannot hide what an earlier one found.
    verdict = resolution.draft.temporary("verdict", Numeric("int32"), (1,), place)
    earlier: Array = as_array(binder.operand(verdict))
    binder.assign(verdict, elementwise("where", [earlier, earlier, found]))

    outside = op.Origin(origin.name, place, device=origin.device)
    read = Variable(resolution.draft.fresh("fault"))
    tests = [
        (resolution.draft.fresh("passed"), fold("required", fold("!=", read, number), one.message, one.help, one.code))
        for number, (_, one) in enumerate(faults, 1)
    ]
    resolution.draft.constants.append(op.Fill(outside, verdict))
    resolution.draft.checks.append(
        op.Check(outside, ((read.name, Element(verdict.buffer, "int32", 0, verdict.span)), *tests))
    )


def after_checks(resolution: Resolution, call: op.HostCall) -> list[op.Operation]:
    """A user's function may have effects of its own, so it is not called on what a failed step has left."""
    checks = [replace(check) for check in resolution.draft.checks]
    when = call.origin.when
    for check in checks:
        when = both(when, Variable(check.assignments[-1][0], "bool"))
    return [*checks, replace(call, origin=replace(call.origin, when=when))]
