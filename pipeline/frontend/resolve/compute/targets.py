"""Targets that take their type and shape from their first value, and those that a reduction writes itself."""

from __future__ import annotations

from dataclasses import replace

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN, Late, Size
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.values.shapes import less_lanes
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, ViewRead
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType, host_layout


def declare_from_value(
    scope: Scope, name: str, element: ElementType, shape: tuple[Size, ...], place: SpecPlace
) -> None:
    known = scope.definitions.known
    if scope.findings.never_runs and (shape is UNKNOWN or any(isinstance(size, Late) for size in shape)):
        scope.names.lost.add(name)  # a task that does run may still declare it
        raise Undetermined
    if not scope.names.is_buffer(name):
        scope.names.assigned[name] = place
        known[Key("type", name)] = known[Key("shape", name)] = None
    declared = scope.definitions[Key("type", name)]
    if declared is None:
        known[Key("type", name)] = element
    if scope.definitions[Key("shape", name)] is not None:
        return
    known[Key("shape", name)] = UNKNOWN
    if shape is UNKNOWN or UNKNOWN in shape or declared is UNKNOWN:
        return
    if any(isinstance(size, Late) for size in shape):
        message = f'the shape of the new buffer "{name}" is not known before the run'
        raise Problem("not-constant", message, "declare it at its largest, and assign to a slice of it")
    if declared is not None and declared != element:
        shape = less_lanes(shape + host_layout(element, ())[1], declared)
    known[Key("shape", name)] = shape


def place_of_result(compute: op.Compute, term: ArrayExpr, target: View) -> View | None:
    """`target` as the target of the operation's reduction, if `term` is just its result and can go straight there."""
    statement = compute.statements[0]
    total = statement.target
    if not statement.reduction or not isinstance(term, ViewRead) or term.view.buffer != total.buffer:
        return None
    result = term.view
    if (result.element, result.offset, _long_axes(result)) != (total.element, total.offset, _long_axes(total)):
        return None
    if statement.axes is None:
        return target if target.size == 1 else None
    ndim = max(len(result.shape), len(target.shape))
    if target.is_unknown or len({(1,) * (ndim - len(view.shape)) + view.shape for view in (result, target)}) > 1:
        return None
    # Some results are stored while the elements of others are still being read.
    if any(use.buffer == target.buffer for use in uses(compute)):
        return None
    strides = (stride for _, stride in _long_axes(target))
    return replace(target, shape=total.shape, strides=tuple(0 if size == 1 else next(strides) for size in total.shape))


def _long_axes(view: View) -> list[tuple[Size, Size]]:
    return [(size, stride) for size, stride in zip(view.shape, view.strides, strict=True) if size != 1]
