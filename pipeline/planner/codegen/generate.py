"""The pass that replaces each compute operation with a fill, or with launches of generated kernels."""

from __future__ import annotations

from dataclasses import replace

from pipeline.expr.values import Late
from pipeline.ir import operations as op
from pipeline.ir.arrays import Host, Statement
from pipeline.ir.packing import pack
from pipeline.ir.views import View
from pipeline.planner.draft import Draft, each_block, each_operation
from pipeline.support.dtypes import Numeric

_SLOW_FILL_BYTES = 1 << 20  # from here on, a kernel fills faster than the drivers do
_ZEROS_WORTH_A_KERNEL = 1 << 22  # bytes
_ZEROS_WORTH_A_PROGRAM = 1 << 27  # bytes, in a single run that generates no other kernel


def generate_kernels(draft: Draft) -> Draft:
    """Afterwards there are no compute operations. All the kernels for a device are one program."""
    computes = [operation for operation in op.flatten(draft.operations) if isinstance(operation, op.Compute)]
    fills: dict[op.Operation, op.Operation] = {compute: fill for compute in computes if (fill := _as_fill(compute))}
    is_program_cheap = len(fills) < len(computes) or draft.options.repeated
    zeros = _slow_zeros(draft, _ZEROS_WORTH_A_KERNEL if is_program_cheap else _ZEROS_WORTH_A_PROGRAM)
    if zeros:
        draft = draft.changed(each_operation(draft.operations, lambda old: [zeros.get(old, old)]))
    elif len(fills) == len(computes):
        # The driver can fill with a constant itself, and then there is no program to build.
        return draft.changed(each_operation(draft.operations, lambda old: [fills.get(old, old)]))
    from pipeline.planner.codegen.launches import LaunchGenerator  # a spec with no statement starts without it

    generator = LaunchGenerator(draft.targets, draft.options.fuse)
    operations = each_block(draft.operations, generator.lowered)
    changed = draft.changed(operations, generator.partials, generator.decisions)
    return replace(changed, programs={**draft.programs, **generator.programs()})


def _slow_zeros(draft: Draft, least_bytes: int) -> dict[op.Operation, op.Operation]:
    """Statements for the large fills on Intel's CPU runtime, whose own fill is ten times slower than a kernel."""
    statements: dict[op.Operation, op.Operation] = {}
    for fill in op.flatten(draft.operations):
        if not isinstance(fill, op.Fill) or not draft.targets[fill.origin.device].is_intel_cpu:
            continue
        start, stop = fill.view.span
        if stop - start >= least_bytes and not draft.buffers[fill.view.buffer].image:
            word = Numeric("uint8" if (start | stop) % 4 else "uint32")
            shape = ((stop - start) // word.itemsize,)
            words = View(fill.view.buffer, word, shape, (word.itemsize,), start, (start, stop))
            statements[fill] = op.Compute(fill.origin, shape, (Statement(words, Host(0, word.scalar), "zeros"),))
    return statements


def _as_fill(compute: op.Compute) -> op.Fill | None:
    """A buffer's `fill`, if it is one number."""
    statement, *others = compute.statements
    target, value = statement.target, statement.value
    if (
        others
        or statement.reduction
        or compute.origin.name != target.buffer
        or not (target.fixed and target.contiguous)
    ):
        return None
    if not isinstance(value, Host) or isinstance(value.value, Late) or target.span[1] >= _SLOW_FILL_BYTES:
        return None
    return op.Fill(compute.origin, target, pack(value.value, Numeric(value.scalar), "fill"))
