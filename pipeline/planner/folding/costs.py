"""Whether a loop is worth folding. Times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.expr.values import Late
from pipeline.ir import operations as op
from pipeline.ir.plan import Step, all_steps
from pipeline.ir.target import Target
from pipeline.ir.usage import elements, host_values
from pipeline.planner.linking.refusal import Refusal

_DOUBT = 3
_LAUNCH = 10
_CHANGING_LAUNCH = 20  # the host works out its values, and sets them
_READ = 40  # the host waits for the device
_UNKNOWN_PASSES = 100
_MOST_PASSES_UNTIL = 1000  # the range of an `until` loop is only a limit
# Less than this does not repay the folded kernel's making, in a plan that runs once and in one that runs many times.
_LEAST_SAVING = {False: 10_000, True: 500}


def host_time(operation: op.Operation) -> int:
    """What the host spends on an operation that is not a loop, however little the device has to do."""
    if isinstance(operation, op.Let):
        return _READ if elements(operation) else 1
    if isinstance(operation, op.Swap):
        return 0
    return _CHANGING_LAUNCH if any(isinstance(value, Late) for value in host_values(operation)) else _LAUNCH


def likely_passes(loop: op.Loop) -> int:
    passes = len(loop.values[: 1 << 40]) if isinstance(loop.values, range | tuple) else _UNKNOWN_PASSES
    return min(passes, _MOST_PASSES_UNTIL) if loop.until else passes


def total(step: Step, times: Mapping[int, float] | None = None) -> float:
    """The time of a step with all its passes: the host's, or else the sum of `times`, which go by step number."""
    if isinstance(step.operation, op.Loop):
        return likely_passes(step.operation) * sum(total(inner, times) for inner in step.body)
    return host_time(step.operation) if times is None else times.get(step.number, 0)


def check_worth(loop: Step, repeats: int, is_repeated: bool) -> None:
    """Raises Refusal for what shows without a look at the kernels."""
    device = loop.operation.origin.device
    operations = [step.operation for step in all_steps(loop.body)]
    for operation in operations:
        if isinstance(operation, op.HostCall | op.Move | op.Upload | op.Download):
            raise Refusal(f'the task "{operation.origin.name}" needs the host')
        if operation.origin.device != device:
            raise Refusal(f'the task "{operation.origin.name}" is on another device')
    if not any(isinstance(operation, op.Launch | op.Copy | op.Fill) for operation in operations):
        raise Refusal("it launches nothing")
    if total(loop) < _LEAST_SAVING[True] or total(loop) * repeats < _LEAST_SAVING[is_repeated]:
        raise Refusal("it has too few launches to repay one more build")


def operations_a_microsecond(target: Target) -> int:
    """What one work-group gets through."""
    return 20_000 if target.is_cpu else 50_000


def check_gain(loop: Step, device_times: Mapping[int, float], groups: int) -> None:
    """With several groups the guess may be far out and do no harm, since the run watches the pace."""
    if total(loop, device_times) > total(loop) * (_DOUBT if groups > 1 else 1):
        why = "" if groups > 1 else " for one work-group, and on this device groups cannot wait for each other"
        raise Refusal(f"its launches are too large{why or ' to gain by it'}")
