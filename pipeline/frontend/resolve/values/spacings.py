"""`a.spacing`."""

from __future__ import annotations

from typing import Any

from pipeline.diagnostics import Place, Problem
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.buffer_views import shape_of
from pipeline.ir.grids import axis_steps
from pipeline.ir.views import View


def spacing_of(scope: Scope, name: str, place: Place) -> Any:
    shape = shape_of(scope, name)
    found: Any = UNKNOWN if shape is UNKNOWN else scope.definitions[Key("calibration", name)]
    if found is UNKNOWN:
        return UNKNOWN
    if found.taken_from and found.own.spacing:
        sources = tuple(map(scope.full_name, found.taken_from))
        scope.resolution.draft.guessed_spacings.setdefault(
            scope.full_name(name), (sources, found.is_guessed_by_shape, place)
        )
    return found.own.sizes(len(shape))


def spacing_of_view(scope: Scope, view: View, place: Place) -> Any:
    if view.is_unknown:
        return UNKNOWN
    name, buffer = scope.short_name(view.buffer), scope.resolution.draft.buffers[view.buffer]
    steps = axis_steps(view, buffer) if scope.names.is_buffer(name) else None
    if steps is None:
        raise Problem("unknown-attribute", "only a buffer, or a slice of one, has a spacing", "ask for the buffer's")
    sizes = spacing_of(scope, name, place)
    if sizes is UNKNOWN or view == buffer.view:
        return sizes
    return tuple(1.0 if axis is None or axis >= len(sizes) else sizes[axis] * step for axis, step in steps)
