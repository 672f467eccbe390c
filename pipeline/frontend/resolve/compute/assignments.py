"""The statements of a compute task: their targets, and what stands for one that cannot be lowered."""

from __future__ import annotations

from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr import syntax as tree
from pipeline.expr.values import UNKNOWN
from pipeline.frontend.resolve.compute.promotion import ArrayValue, as_array
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.compute.targets import declare_from_value
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.buffer_views import is_pending
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.views import View
from pipeline.support.dtypes import Numeric


def lower_statements(scope: Scope, text: str, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    operations: list[op.Operation] = []
    for assignment in tree.parse_statements(text):
        line = place.on_line(assignment.line)
        binder = ArrayBinder(scope, origin, line, assignment.text)
        if scope.findings.attempt(line, _lower_assignment, binder, assignment) is not UNKNOWN:
            operations += binder.operations
            continue
        name = next(tree.names_in(assignment.target), "")
        if isinstance(assignment.target, tree.Name) and awaits_value(scope, name):
            scope.findings.attempt(line, declare_from_value, scope, name, UNKNOWN, UNKNOWN, line)
        reads = [scope.full_name(read) for read in tree.names_in(assignment.value) if scope.names.is_buffer(read)]
        operations.append(op.Unresolved(origin, tuple(reads), (scope.full_name(name),)))
    return operations


def awaits_value(scope: Scope, name: str) -> bool:
    return scope.names.kind_of(name) is None or (scope.names.is_buffer(name) and is_pending(scope, name))


def _lower_assignment(binder: ArrayBinder, assignment: tree.AssignStatement) -> None:
    scope, target = binder.scope, assignment.target
    scope.names.used.update(tree.names_in(target))
    bound = binder.bind_checked(assignment.value)
    if isinstance(target, tree.Name) and awaits_value(scope, target.name):
        declare_like(binder, target.name, bound)
    view = known(binder.bind_checked(target))
    if isinstance(view, ArrayValue) and isinstance(target, tree.Operator) and target.symbol == "index":
        raise Problem(
            "compute-target",
            f'"{assignment.text.partition(" = ")[0]}" is a new array, and not a view of a buffer',
            "gather with the inverse indices, add up with bincount(indices, weights=...), or scatter in a kernel",
        )
    made = scope.resolution.draft.buffers.get(view.buffer) if isinstance(view, View) else None
    if not isinstance(view, View) or (made and made.role != "declared"):
        kind = scope.names.kind_of(target.name) if isinstance(target, tree.Name) else None
        raise Problem(
            "compute-target",
            f'"{assignment.text.partition("=")[0].strip()}" is {f"a {kind}, " if kind else ""}not a buffer',
            "assign to a buffer, a view or an element; host variables are set with let",
        )
    binder.assign(view, bound)


def declare_like(binder: ArrayBinder, name: str, bound: Any) -> None:
    """Give a buffer the type and shape of the value that is first assigned to it."""
    if isinstance(bound, View):
        element, shape = bound.element, UNKNOWN if bound.is_unknown else bound.shape
    else:
        array = as_array(binder.operand(bound))
        element, shape = Numeric(binder.held(array.scalar)), array.shape
    declare_from_value(binder.scope, name, element, shape if shape != () else (1,), binder.place)
