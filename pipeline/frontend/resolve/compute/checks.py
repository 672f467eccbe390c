"""Conditions on data. The device tests them as it goes, and the host reads the verdict when the run ends."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from pipeline.diagnostics import Place, Problem
from pipeline.expr.values import ElementRead, HostVariable, both, fold
from pipeline.frontend.resolve.compute.promotion import Operand
from pipeline.frontend.resolve.context.draft import GraphDraft
from pipeline.ir import operations as op
from pipeline.ir.views import View


class Fault(NamedTuple):
    """The run fails with `problem` if any element of `found` is true."""

    found: Operand
    problem: Problem


def read_verdict(draft: GraphDraft, verdict: View, faults: Sequence[Fault], origin: op.Origin, place: Place) -> None:
    """Fail the run, once its tasks have ended, with the fault whose number from 1 is in `verdict`."""
    outside = op.Origin(origin.name, place, device=origin.device)
    read = HostVariable(draft.fresh("fault"))
    tests = [
        (draft.fresh("passed"), fold("required", fold("!=", read, number), one.message, one.help, one.code))
        for number, (_, one) in enumerate(faults, 1)
    ]
    draft.constants.append(op.Fill(outside, verdict))
    draft.checks.append(op.Check(outside, ((read.name, ElementRead(verdict.buffer, "int32", 0, verdict.span)), *tests)))


def after_checks(draft: GraphDraft, call: op.HostCall) -> list[op.Operation]:
    """A user's function may have effects of its own, so it is not called on what a failed step has left."""
    checks = [replace(check) for check in draft.checks]
    when = call.origin.when
    for check in checks:
        when = both(when, HostVariable(check.assignments[-1][0], "bool"))
    return [*checks, replace(call, origin=replace(call.origin, when=when))]
