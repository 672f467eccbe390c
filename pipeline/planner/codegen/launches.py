"""Replace each compute operation with launches of generated kernels."""

from __future__ import annotations

from dataclasses import replace

from pipeline.expr.values import Late, Size, ceil_div, multiply, product
from pipeline.ir import operations as op
from pipeline.ir.arrays import Host, Load, Statement
from pipeline.ir.graph import Buffer, Program
from pipeline.ir.kernels import Source
from pipeline.ir.packing import pack
from pipeline.ir.target import Target
from pipeline.planner.codegen.kernels import KernelWriter, LaunchShape
from pipeline.planner.codegen.spelling import Dialect
from pipeline.planner.draft import Draft, each_operation
from pipeline.support.dtypes import Numeric

_SLOW_FILL_BYTES = 1 << 20  # from here on, a kernel fills faster than the drivers do
_GROUP = 256
_GROUPS_A_UNIT = 8
_ONE_GROUP_ELEMENTS = 1 << 14  # up to here, a second launch costs more than one group's slowness


def generate_kernels(draft: Draft) -> Draft:
    """Afterwards there are no compute operations. All the kernels for a device are one program."""
    computes = [operation for operation in op.flatten(draft.operations) if isinstance(operation, op.Compute)]
    fills: dict[op.Operation, op.Operation] = {compute: fill for compute in computes if (fill := _as_fill(compute))}
    if len(fills) == len(computes):
        # The driver can fill with a constant itself, and then there is no program to build.
        return draft.changed(each_operation(draft.operations, lambda old: [fills.get(old, old)]))
    generator = _Generator()
    operations = each_operation(
        draft.operations,
        lambda old: generator.launches(old, draft.targets[old.origin.device]) if isinstance(old, op.Compute) else [old],
    )
    programs = {name: _program(name, *parts) for name, parts in generator.programs.items()}
    return replace(draft.changed(operations, generator.partials), programs={**draft.programs, **programs})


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


def _program(name: str, origin: op.Origin, target: Target, helpers: dict[str, str], kernels: dict[str, str]) -> Program:
    # NumPy rounds after every operation, so a * b + c must not become one fused multiply-add.
    header = "#pragma OPENCL FP_CONTRACT OFF\n"
    if target.has_double:
        header += "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n"
    text = "\n".join([header, *helpers.values(), *kernels.values()])
    options: tuple[str, ...] = ("-cl-fp32-correctly-rounded-divide-sqrt",) if target.exact_division else ()
    if "oclgrind" in target.name.lower():
        # Once optimised, its vector comparisons are wrong, and some kernels call intrinsics that it lacks.
        options += ("-cl-opt-disable",)
    return Program(name, origin.place, Source(text, options=options), generated=True)


class _Generator:
    def __init__(self) -> None:
        self.partials: list[Buffer] = []
        self.programs: dict[str, tuple[op.Origin, Target, dict[str, str], dict[str, str]]] = {}

    def launches(self, compute: op.Compute, target: Target) -> list[op.Operation]:
        count = product(compute.shape)
        group = min(_GROUP, 1 << (target.max_work_group_size.bit_length() - 1))
        if not any(statement.reduction for statement in compute.statements):
            return [self._launch(compute, target, LaunchShape(group))] if count != 0 else []
        # On a CPU a work-item takes a stretch of its own, and needs no neighbours.
        group = 1 if target.is_cpu else group
        groups = target.compute_units * _GROUPS_A_UNIT
        if isinstance(count, int):
            groups = min(groups, -(-count // _ONE_GROUP_ELEMENTS))
        if groups <= 1:
            return [self._launch(compute, target, LaunchShape(group, 1, count))]

        first, second = [], []
        for statement in compute.statements:
            if not statement.reduction:
                first.append(statement)
                continue
            scalar = Dialect(target, {}).scalar(statement.value.scalar)
            partial = Buffer(
                f"$partial{len(self.partials)}", Numeric(scalar), (groups,), compute.origin.place, role="partial"
            )
            self.partials.append(partial)
            first.append(replace(statement, target=partial.view))
            second.append(Statement(statement.target, Load(partial.view), statement.text, statement.reduction))
        return [
            self._launch(replace(compute, statements=tuple(first)), target, LaunchShape(group, groups)),
            self._launch(op.Compute(compute.origin, (groups,), tuple(second)), target, LaunchShape(group, 1, count)),
        ]

    def _launch(self, compute: op.Compute, target: Target, shape: LaunchShape) -> op.Launch:
        program = f"$compute on {compute.origin.device}"
        _, _, helpers, kernels = self.programs.setdefault(program, (compute.origin, target, {}, {}))
        writer = KernelWriter(compute, target, shape, helpers)
        kernel, text = writer.write()
        kernels[kernel.name] = text
        groups: Size = shape.groups or ceil_div(writer.space.items, shape.group)
        size = multiply(groups, shape.group)
        texts = tuple(dict.fromkeys(statement.text for statement in compute.statements))
        return op.Launch(compute.origin, program, kernel, writer.arguments(), op.Range((size,), (shape.group,)), texts)
