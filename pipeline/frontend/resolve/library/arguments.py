"""The buffers that steps of the standard library take."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.spec_files import takes_any_size
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.views import View
from pipeline.support import limits
from pipeline.support.dtypes import COMPLEX_PARTS, ElementType, Numeric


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


def _is_too_large(view: View) -> bool:
    return isinstance(view.size, int) and view.size > limits.STEP_ELEMENTS


def is_given_too_much(scope: Scope) -> bool:
    """Whether a step has more elements to work on than its kernels can index."""
    views = _given_to_root(scope) if scope.is_root else scope.caller.inputs or {}
    return any(map(_is_too_large, views.values()))


def check_standard_buffers(
    scope: Scope, name: str, spec: models.Spec, views: Mapping[str, View], place: SpecPlace
) -> None:
    for argument, view in views.items():
        held = scope.short_name(view.buffer)
        check_standard_type(scope, name, held, view.element, place / argument)
        if _is_too_large(view) and not takes_any_size(spec):
            message = f'{name} takes up to {limits.STEP_ELEMENTS:,} elements, but "{held}" has {view.size:,}'
            raise Problem("limit", message, "work on a part at a time", place=place / argument)


def check_given_inputs(scope: Scope) -> None:
    """For a step that is loaded by itself, what a `use` task would check."""
    name = f"std:{scope.loaded.path.stem}"
    check_standard_buffers(scope, name, scope.spec, _given_to_root(scope), scope.place / "buffers")


def _given_to_root(scope: Scope) -> dict[str, View]:
    return {name: view_of(scope, name) for name in scope.resolution.request.inputs if name in scope.spec.buffers}
