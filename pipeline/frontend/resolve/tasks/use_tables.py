"""A used spec's `rows` and `columns` go with its output to the caller's buffer.

The count lives in a host variable of that buffer, since the use may be skipped, repeated or followed by a swap.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN, HostVariable, Value
from pipeline.frontend.resolve.buffers.results import column_names, find_row_counts
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.ir.usage import uses
from pipeline.ir.views import View


def count_rows(inner: Scope, wanted: Sequence[str], origin: op.Origin) -> tuple[dict[str, Value], list[op.Operation]]:
    """The row count of each `wanted` buffer that has one, and what works them out after the used spec's tasks."""
    counts = {name: count for name, (count, _) in find_row_counts(inner).items() if name in wanted}
    variables = {name: inner.resolution.draft.fresh("rows") for name in counts if counts[name] is not UNKNOWN}
    assignments = tuple((variable, counts[name]) for name, variable in variables.items())
    held: dict[str, Value] = {name: HostVariable(variable) for name, variable in variables.items()}
    return held, [op.Let(origin, assignments)] if assignments else []


def hand_over_table(
    scope: Scope, inner: Scope, name: str, outer: View, count: Value | None, origin: op.Origin, place: SpecPlace
) -> list[op.Operation]:
    """Give the caller's buffer the columns and the row count of the output `name`."""
    own, theirs = view_of(inner, name), scope.resolution.draft.buffers.get(outer.buffer)
    if theirs is None or own.is_unknown or outer.is_unknown:
        return []
    held, is_whole = scope.short_name(outer.buffer), outer == theirs.view
    if is_whole and outer.as_scalars().shape == own.as_scalars().shape and (columns := column_names(inner, name)):
        scope.names.columns[held] = columns
    if count is None or (held in scope.spec.buffers and scope.spec.buffers[held].rows is not None):
        return []
    if is_whole and outer.shape[:1] == own.shape[:1]:
        return [op.Let(origin, ((_variable(scope, held), count),))]
    message = f'"{name}" has rows in {inner.loaded.path.name}, but the rows of "{held}" are not the same ones'
    remedy = "pass a whole buffer of the same length; or make the count an output too, and set rows in this spec"
    scope.findings.report(Problem("rows-dropped", message, remedy), place, "warning")
    return []


def with_counts_kept(scope: Scope, body: list[op.Operation], origin: op.Origin) -> list[op.Operation]:
    """A spec's tasks, with what starts its buffers' row counts and keeps them true of their contents."""
    variables = scope.names.row_variables
    if not variables:
        return body
    pairs = [_swapped(scope, swap) for swap in op.flatten(body) if isinstance(swap, op.Swap)]
    while linked := [pair for pair in pairs if len(variables.keys() & pair) == 1]:
        for name in linked[0]:
            _variable(scope, name)
    buffers = {name: scope.resolution.draft.buffers[scope.full_name(name)] for name in variables}
    starts = tuple((variables[name], 0 if _is_blank(scope, name) else buffers[name].shape[0]) for name in variables)
    return [op.Let(origin, starts), *_followed(scope, buffers, body)]


def _variable(scope: Scope, name: str) -> str:
    if name not in scope.names.row_variables:
        scope.names.row_variables[name] = scope.resolution.draft.fresh("rows")
    return scope.names.row_variables[name]


def _swapped(scope: Scope, swap: op.Swap) -> tuple[str, ...]:
    """Nothing, if the swap is between a used spec's own buffers."""
    names = tuple(view.buffer.removeprefix(scope.prefix) for view in (swap.first, swap.second))
    return names if all(map(scope.names.is_buffer, names)) else ()


def _is_blank(scope: Scope, name: str) -> bool:
    """Whether the buffer got its very shape from a task, and so holds no rows until a task has run."""
    model = scope.spec.buffers.get(name)
    return model is None or not (model.shape is not None or model.like or model.input or model.values)


def _followed(scope: Scope, buffers: dict[str, Buffer], body: Sequence[op.Operation]) -> Iterator[op.Operation]:
    variables = scope.names.row_variables
    for operation in body:
        if isinstance(operation, op.Loop):
            yield replace(operation, body=tuple(_followed(scope, buffers, operation.body)))
            continue
        yield operation
        changes: list[tuple[str, Value]] = [
            (variables[name], buffer.shape[0]) for name, buffer in buffers.items() if _replaces(operation, buffer)
        ]
        if isinstance(operation, op.Swap) and variables.keys() & (pair := _swapped(scope, operation)):
            first, second, spare = variables[pair[0]], variables[pair[1]], scope.resolution.draft.fresh("rows")
            changes = [(spare, HostVariable(first)), (first, HostVariable(second)), (second, HostVariable(spare))]
        if changes:
            yield op.Let(operation.origin, tuple(changes))


def _replaces(operation: op.Operation, buffer: Buffer) -> bool:
    touched = [use for use in uses(operation) if use.buffer == buffer.name]
    is_filled = any(use.fills and (use.start, use.stop) == (0, buffer.nbytes) for use in touched)
    return is_filled and not any(use.reads for use in touched)
