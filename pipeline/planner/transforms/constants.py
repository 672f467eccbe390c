"""Give data that only its upload writes a slot of its own.

A loaded pipeline then uploads the spec's constants once for all its runs, and can read a caller's array
where it lies.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Input
from pipeline.ir.usage import uses
from pipeline.planner.draft import Draft


def keep_constants(draft: Draft) -> Draft:
    steps = [operation for operation in op.flatten(draft.operations) if not isinstance(operation, op.Loop)]
    writers = Counter(use.buffer for operation in steps for use in uses(operation) if use.writes)
    operations: list[op.Operation] = []
    originals: list[Buffer] = []
    constants = set()
    for operation in draft.operations:
        if not isinstance(operation, op.Upload) or operation.origin.when is not True:
            operations.append(operation)
        elif writers[operation.view.buffer] == 1:
            operations.append(operation)
            constants.add(operation.view.buffer)
        elif draft.source.data[operation.data] == Input(None):
            operations.append(operation)
        else:
            # Tasks change this buffer, so each run starts it from a copy that they cannot reach.
            buffer = draft.buffers[operation.view.buffer]
            originals.append(original := buffer.copy(f"${buffer.name} original{len(originals)}", "original"))
            operations += [
                replace(operation, view=original.view),
                op.Copy(operation.origin, original.view, buffer.view),
            ]
            constants.add(original.name)
    return replace(draft.changed(operations, originals), constants=frozenset(constants))
