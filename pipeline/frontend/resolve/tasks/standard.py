"""The rules that all steps of the standard library share."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.binding import lookup
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.support import limits
from pipeline.support.dtypes import COMPLEX_PARTS, ElementType, Numeric

# The param by which a step says that it works in float64 for the types that it is given.
_WANTS_DOUBLE = "_wants_double"


def check_standard_type(scope: Scope, name: str, held: str, element: ElementType, place: SpecPlace) -> None:
    if element is UNKNOWN:
        return
    if not isinstance(element, Numeric) or element.lanes > 1 or element.scalar in ("float16", *COMPLEX_PARTS):
        message = f'{name} takes integers, bool, float32 and float64, but "{held}" holds {element}'
        remedy = "convert it with compute, as in plain = float32(a); a vector's lanes become the last axis"
        if str(element) in COMPLEX_PARTS:
            remedy = "take real(z), imag(z) or abs(z) with compute"
        raise Problem("argument-type", message, remedy, place=place)
    target = scope.resolution.devices.target(scope.flow.device)
    if element.scalar == "float64" and target and not target.has_double:
        message = f'"{held}" holds float64, but {target.name} has no double'
        raise Problem("no-double", message, 'use dtype = "float32"', place=place)


def check_standard_buffers(scope: Scope, name: str, views: Mapping[str, View], place: SpecPlace) -> None:
    for argument, view in views.items():
        held = scope.short_name(view.buffer)
        check_standard_type(scope, name, held, view.element, place / argument)
        if isinstance(view.size, int) and view.size > limits.STEP_ELEMENTS:
            message = f'{name} takes up to {limits.STEP_ELEMENTS:,} elements, but "{held}" has {view.size:,}'
            raise Problem("limit", message, "work on a part at a time", place=place / argument)


def warn_of_lost_precision(inner: Scope, place: SpecPlace) -> None:
    target = inner.resolution.devices.target(inner.flow.device)
    if target is None or target.has_double or _WANTS_DOUBLE not in inner.spec.params:
        return
    wanted = lookup(inner, _WANTS_DOUBLE)
    if wanted and wanted is not UNKNOWN:
        message = f"{target.name} has no double, so float32 stands in for float64 in std:{inner.loaded.path.stem}"
        remedy = "choose a device that has double, or give the step float32 buffers if that is precise enough"
        inner.findings.report(Problem("no-double", message, remedy), place, "warning")


def check_step_as_root(scope: Scope) -> None:
    """For a step that is loaded by itself, what a `use` task would check."""
    given = {name: view_of(scope, name) for name in scope.resolution.request.inputs if name in scope.spec.buffers}
    name, place = f"std:{scope.loaded.path.stem}", scope.place / "buffers"
    scope.findings.attempt(place, check_standard_buffers, scope, name, given, place)
    warn_of_lost_precision(scope, scope.place)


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
