"""Merge neighbouring `let` steps, so that all their element reads are fetched with one wait."""

from __future__ import annotations

from pipeline.ir import operations as op
from pipeline.ir.plan import Decision
from pipeline.ir.usage import elements
from pipeline.planner.draft import Block, Draft, each_block

_MOST_ASSIGNMENTS = 64


def merge_lets(draft: Draft) -> Draft:
    decisions: list[Decision] = []

    def merged(block: Block) -> list[op.Operation]:
        result: list[op.Operation] = []
        for operation in block:
            last = result[-1] if result else None
            if isinstance(last, op.Let) and isinstance(operation, op.Let) and _go_together(last, operation):
                origin = op.merged_origin([last.origin, operation.origin])
                result[-1] = op.Let(origin, last.assignments + operation.assignments)
                decisions.append(
                    Decision(f"{operation.origin.name}: its elements are fetched with those of the step before")
                )
            else:
                result.append(operation)
        return result

    return draft.changed(each_block(draft.operations, merged), decisions=decisions)


def _go_together(first: op.Let, second: op.Let) -> bool:
    return (
        not isinstance(first, op.Check)  # its failure must point to its own task
        and not isinstance(second, op.Check)
        and first.origin.when is True
        and second.origin.when is True
        and first.origin.device == second.origin.device
        and len(first.assignments) < _MOST_ASSIGNMENTS
        and bool(elements(first))
        and bool(elements(second))
    )
