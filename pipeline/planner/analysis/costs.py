"""What kind of work an operation is, as far as scheduling cares."""

from __future__ import annotations

from pipeline.ir import operations as op
from pipeline.ir.usage import elements, uses

# Below this, handing a transfer to a thread costs more than it hides.
THREADED_BYTES = 1 << 20
_BYTES_A_LAUNCH = 4 << 20  # what a device streams in the time of an empty launch


def on_host_thread(operation: op.Operation) -> bool:
    if isinstance(operation, op.Upload | op.Download):
        return operation.view.span[1] >= THREADED_BYTES
    return isinstance(operation, op.HostCall | op.Move)


def stalls_host(operation: op.Operation) -> bool:
    """Whether nothing else can be submitted for a while."""
    return isinstance(operation, op.Loop) or (isinstance(operation, op.Let) and bool(elements(operation)))


def only_starts_a_buffer(operation: op.Operation) -> bool:
    """Zeros, fills and uploads. They can wait until their buffer is needed, and belong with what needs it."""
    if isinstance(operation, op.Launch):
        return bool(operation.statements) and not any(use.reads for use in uses(operation))
    return isinstance(operation, op.Fill | op.Upload)


def cost(operation: op.Operation) -> float:
    """A rough time, in launches."""
    if isinstance(operation, op.Loop):
        return 10 * sum(map(cost, operation.body))
    if isinstance(operation, op.Swap):
        return 0
    return 1 + sum(use.stop - use.start for use in uses(operation)) / _BYTES_A_LAUNCH
