"""Move element reads such as `count[0]` into a `let` of their own, so that no other step waits for the device."""

from __future__ import annotations

from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, Apply, ElementRead, HostVariable, Late, Value, kind_of, walk
from pipeline.frontend.resolve.context.draft import GraphDraft
from pipeline.ir import operations as op
from pipeline.ir.rewrite import with_values
from pipeline.ir.usage import host_values


def reads_elements(value: Value) -> bool:
    return isinstance(value, Late) and any(isinstance(part, ElementRead) for part in walk(value))


def with_reads_first(draft: GraphDraft, operation: op.Operation) -> list[op.Operation]:
    if isinstance(operation, op.Let) or not any(map(reads_elements, host_values(operation))):
        return [operation]
    variables: dict[Value, HostVariable] = {}

    def moved(value: Value) -> Value:
        if not reads_elements(value):
            return value
        # The launch sizes are chosen later than the read, and a list keeps its form.
        stays = any(part in (GLOBAL_SIZE, LOCAL_SIZE) for part in walk(value))
        if isinstance(value, Apply) and (stays or value.operation == "list" or _scales(value)):
            return Apply(value.operation, tuple(map(moved, value.operands)))
        if value not in variables:
            variables[value] = HostVariable(draft.fresh("read"), kind_of(value))
        return variables[value]

    changed = with_values(operation, moved)
    let = op.Let(operation.origin, tuple((variable.name, value) for value, variable in variables.items()))
    return [let, changed]


def _scales(value: Apply) -> bool:
    """A constant factor stays in sight, since it shows how a view is aligned."""
    return value.operation == "*" and any(isinstance(operand, int) for operand in value.operands)
