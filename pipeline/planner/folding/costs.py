"""Whether a loop is worth folding. Times are in microseconds."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.expr.values import Late
from pipeline.ir import operations as op
from pipeline.ir.plan import Step, all_steps
from pipeline.ir.target import Target
from pipeline.ir.usage import elements, host_values
from pipeline.planner.linking.refusal import Refusal

_BYTES_A_UNIT = 20_000  # what a GPU's compute unit streams in a microsecond
_CPU_OPERATIONS, _GPU_OPERATIONS = 5_000, 50_000  # what one work-group gets through in that time
_LONGEST_SHARED = 1.25  # of the host's time; beyond it, the gaps between launches are too small a share
_DOUBT = 10  # how far out the model may be, for `pipeline tune` to try
_LAUNCH = 10
_CHANGING_LAUNCH = 20  # the host works out its values, and sets them
_READ = 40  # the host waits for the device
_MOST_LAUNCHES = 48  # each is written out in the folded kernel, whose build grows faster than its length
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
    launches = sum(isinstance(operation, op.Launch | op.Copy | op.Fill) for operation in operations)
    if not launches:
        raise Refusal("it launches nothing")
    if launches > _MOST_LAUNCHES or len(operations) > 4 * _MOST_LAUNCHES:
        raise Refusal("its body is too long for one kernel")
    if total(loop) < _LEAST_SAVING[True] or total(loop) * repeats < _LEAST_SAVING[is_repeated]:
        raise Refusal("it has too few launches to repay one more build")


def device_time(operations: int, nbytes: int, groups: int, target: Target) -> float:
    """Of a folded launch. Among several groups only its bytes count: the run's pace shows what else is slow."""
    if groups > 1:
        return min(nbytes, operations) / _BYTES_A_UNIT / target.compute_units
    return operations / (_CPU_OPERATIONS if target.is_cpu else _GPU_OPERATIONS)


def check_gain(loop: Step, device_times: Mapping[int, float], groups: int, fold_more: bool) -> None:
    folded = total(loop, device_times) / (_DOUBT if fold_more else 1)
    if groups > 1 and folded > total(loop) * _LONGEST_SHARED:
        raise Refusal("its launches are long enough to keep the device busy")
    if groups == 1 and folded > total(loop):
        raise Refusal("its launches are too large for one work-group, and this device's cannot wait for each other")
