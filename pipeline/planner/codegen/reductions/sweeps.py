"""Finds the statements that a reduction's kernel can go on to, as in `a - mean(a, axis=-1, keepdims=True)`.

The work-items that have reduced a row then sweep over it again, while it is still in the cache.
"""

from __future__ import annotations

from dataclasses import replace

from pipeline.expr.values import Apply, Size
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, GatherSource, Host, ViewRead, loaded_views, with_leaves
from pipeline.ir.views import View
from pipeline.planner.analysis.statement_views import StatementViews
from pipeline.planner.codegen.space import broadcast_steps


def as_sweep(first: op.Compute, second: op.Operation) -> op.Compute | None:
    """`second` with the very targets of `first`'s reductions for its reads of them, if it can be their sweep."""
    totals = [statement.target for statement in first.statements if statement.axes is not None]
    if not totals or not isinstance(second, op.Compute) or any(each.reduction for each in second.statements):
        return None
    if (first.origin.when, first.origin.device) != (second.origin.when, second.origin.device):
        return None
    if tuple(map(_unchecked, first.shape)) != second.shape:
        return None

    def total_in(leaf: ArrayExpr) -> View | None:
        """The total whose element at each index the leaf reads."""
        if not isinstance(leaf, ViewRead) or isinstance(leaf.view, GatherSource):
            return None
        found = (total for total in totals if _placed(total, second.shape) == _placed(leaf.view, second.shape))
        return next(found, None)

    def with_totals(term: ArrayExpr, keep: bool) -> ArrayExpr:
        def changed(leaf: ArrayExpr) -> ArrayExpr:
            total = total_in(leaf)
            return leaf if total is None else ViewRead(total) if keep else Host(0, leaf.scalar)

        return with_leaves(term, changed)

    if not any(total_in(ViewRead(view)) for each in second.statements for view in loaded_views(each.value)):
        return None
    others = StatementViews.of(replace(each, value=with_totals(each.value, False)) for each in second.statements)
    if not StatementViews.of(first.statements).can_join(others):
        return None
    statements = tuple(replace(each, value=with_totals(each.value, True)) for each in second.statements)
    return replace(second, statements=statements)


def _unchecked(size: Size) -> Size:
    return size.operands[0] if isinstance(size, Apply) and size.operation == "not_empty" else size


def _placed(view: View, shape: tuple[Size, ...]) -> object:
    return view.buffer, view.element, view.offset, broadcast_steps(view, shape)
