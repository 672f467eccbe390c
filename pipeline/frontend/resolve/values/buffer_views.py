"""A buffer's type, shape and view, by its name in a spec."""

from __future__ import annotations

from typing import Any

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, unknown_view
from pipeline.ir.graph import Buffer
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType, Shape


def type_of(scope: Scope, name: str) -> ElementType:
    element: ElementType = _declared(scope, Key("type", name))
    return element


def shape_of(scope: Scope, name: str) -> Shape:
    shape: Shape = _declared(scope, Key("shape", name))
    return shape


def _declared(scope: Scope, key: Key) -> Any:
    found = scope.definitions[key]
    if found is None and key.name in scope.names.lost:
        return UNKNOWN
    if found is None:
        what = "dtype" if key.kind == "type" else "shape"
        raise Problem(
            "buffer-undeclared",
            f'"{key.name}" has no {what}, and no compute statement has assigned it yet',
            f'give it a {what}, or like = "another buffer"',
        )
    return found


def is_pending(scope: Scope, name: str) -> bool:
    """Whether the buffer waits for a statement to give it its type or shape."""
    return None in (scope.definitions[Key("type", name)], scope.definitions[Key("shape", name)])


def view_of(scope: Scope, name: str) -> View:
    buffers, full_name = scope.resolution.draft.buffers, scope.full_name(name)
    if full_name not in buffers:
        element, shape = type_of(scope, name), shape_of(scope, name)
        if shape is UNKNOWN or element is UNKNOWN:
            scope.findings.incomplete |= not scope.findings.never_runs
            return unknown_view(full_name, element)
        model = scope.spec.buffers.get(name)
        place = (scope.place / "buffers" / name).key if model else scope.names.assigned[name]
        buffers[full_name] = Buffer(full_name, element, shape, place, bool(model and model.image))
    return buffers[full_name].view


def named_buffer(scope: Scope, name: str) -> View:
    scope.names.used.add(name)
    if not scope.names.is_buffer(name):
        if scope.names.may_be_lost(name):
            raise Undetermined
        remedy = did_you_mean(name, [*scope.spec.buffers, *scope.names.assigned], "declare it under [buffers]")
        raise Problem("unknown-buffer", f'unknown buffer "{name}"', remedy)
    return view_of(scope, name)
