"""Buffers that take their type and shape from the first value assigned to them."""

from __future__ import annotations

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN, Late, Size
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined
from pipeline.frontend.resolve.values.shapes import less_lanes
from pipeline.frontend.spec.positions import SpecPlace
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
