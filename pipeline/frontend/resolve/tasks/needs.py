"""Which tasks some results need."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pipeline.ir import operations as op
from pipeline.ir.graph import Task
from pipeline.ir.usage import uses, variables_read, variables_written


def needed_tasks(tasks: Sequence[Task], readers: Iterable[op.Operation]) -> list[Task]:
    """Those that write what `readers` or other needed tasks use, or that such a task names in `after`."""
    buffers, variables, awaited = set[str](), set[str](), set[str]()

    def need(operations: Iterable[op.Operation]) -> None:
        for operation in op.flatten(operations):
            buffers.update(use.buffer for use in uses(operation) if not use.fills)
            variables.update(variables_read(operation))
            awaited.update(operation.origin.after)

    def is_needed(operation: op.Operation) -> bool:
        return (
            any(use.writes and use.buffer in buffers for use in uses(operation))
            or not variables.isdisjoint(variables_written(operation))
            or not awaited.isdisjoint(operation.origin.within)
        )

    need(readers)
    kept = []
    for task in reversed(tasks):
        if any(map(is_needed, op.flatten(task.operations))):
            kept.append(task)
            need(task.operations)
    return kept[::-1]
