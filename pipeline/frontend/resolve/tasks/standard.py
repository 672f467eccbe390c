"""The rules that all steps of the standard library share."""

from __future__ import annotations

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.binding import lookup
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.views import View

# The param by which a step says that it works in float64 for the types that it is given.
_WANTS_DOUBLE = "_wants_double"


def warn_of_lost_precision(inner: Scope, place: SpecPlace) -> None:
    target = inner.resolution.devices.target(inner.flow.device)
    if target is None or target.has_double or _WANTS_DOUBLE not in inner.spec.params:
        return
    wanted = lookup(inner, _WANTS_DOUBLE)
    if wanted and wanted is not UNKNOWN:
        message = f"{target.name} has no double, so float32 stands in for float64 in std:{inner.loaded.path.stem}"
        remedy = "choose a device that has double, or give the step float32 buffers if that is precise enough"
        inner.findings.report(Problem("no-double", message, remedy), place, "warning")


def check_fit(
    inner: Scope, name: str, own: View, outer: View, origin: op.Origin, place: SpecPlace
) -> list[op.Operation]:
    """The statements that fail the run if a step's result wraps around in the caller's integer type."""
    if own.is_unknown or outer.is_unknown:
        return []
    if "int" not in outer.scalar or np.can_cast(own.scalar, outer.scalar):
        return []
    step, bounds = f"std:{inner.loaded.path.stem}", np.iinfo(outer.scalar)
    binder = ArrayBinder(inner, origin, place, f"check that {name} fits in {outer.scalar}")
    outside = binder.apply("|", [binder.apply("<", [own, int(bounds.min)]), binder.apply(">", [own, int(bounds.max)])])
    problem = Problem(
        "value-range",
        f'{step}: {name} has a value outside {bounds.min} to {bounds.max}, but "{inner.short_name(outer.buffer)}" '
        f"holds {outer.scalar}",
        f'give it dtype = "{own.scalar}"',
    )
    binder.check_on_device([Fault(outside, problem)], place)
    return binder.operations
