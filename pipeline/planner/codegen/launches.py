"""The launches that carry out a compute operation: one, or two for a large reduction."""

from __future__ import annotations

from dataclasses import replace

from pipeline.expr.values import Size, ceil_div, multiply, product
from pipeline.ir import operations as op
from pipeline.ir.arrays import Statement, ViewRead
from pipeline.ir.graph import Buffer, Program
from pipeline.ir.kernels import Kernel
from pipeline.ir.target import Target
from pipeline.planner.codegen.binding import KernelBinder, LaunchShape
from pipeline.planner.codegen.programs import program_of
from pipeline.planner.codegen.templates import KernelTemplate, held_as
from pipeline.support.dtypes import Numeric

_GROUP = 256
_GROUPS_A_UNIT = 8
_ONE_GROUP_ELEMENTS = 1 << 14  # up to here, a second launch costs more than one group's slowness
_SPREAD_ELEMENTS = 1 << 10  # beyond it, a GPU's work-item should wait for memory only once


class LaunchGenerator:
    def __init__(self) -> None:
        self.partials: list[Buffer] = []
        self._programs: dict[str, tuple[op.Origin, Target, dict[str, KernelTemplate]]] = {}

    def programs(self) -> dict[str, Program]:
        return {name: program_of(name, *parts) for name, parts in self._programs.items()}

    def launches(self, compute: op.Compute, target: Target) -> list[op.Operation]:
        count = product(compute.shape)
        group = min(_GROUP, 1 << (target.max_work_group_size.bit_length() - 1))
        if not any(statement.reduction for statement in compute.statements):
            return [self._launch(compute, target, LaunchShape(group))] if count != 0 else []
        # On a CPU a work-item takes a stretch of its own, and needs no neighbours.
        group = 1 if target.is_cpu else group
        groups = target.compute_units * _GROUPS_A_UNIT
        if isinstance(count, int):
            is_spread = count > _ONE_GROUP_ELEMENTS and not target.is_cpu
            groups = min(groups, -(-count // (_SPREAD_ELEMENTS if is_spread else _ONE_GROUP_ELEMENTS)))
        if groups <= 1:
            return [self._launch(compute, target, LaunchShape(group, 1, count))]

        first, second = [], []
        for statement in compute.statements:
            if not statement.reduction:
                first.append(statement)
                continue
            scalar = held_as(statement.value.scalar, target.has_double)
            partial = Buffer(
                f"$partial{len(self.partials)}", Numeric(scalar), (groups,), compute.origin.place, role="partial"
            )
            self.partials.append(partial)
            first.append(replace(statement, target=partial.view))
            second.append(Statement(statement.target, ViewRead(partial.view), statement.text, statement.reduction))
        return [
            self._launch(replace(compute, statements=tuple(first)), target, LaunchShape(group, groups)),
            self._launch(op.Compute(compute.origin, (groups,), tuple(second)), target, LaunchShape(group, 1, count)),
        ]

    def _launch(self, compute: op.Compute, target: Target, shape: LaunchShape) -> op.Launch:
        program = f"$compute on {compute.origin.device}"
        _, _, templates = self._programs.setdefault(program, (compute.origin, target, {}))
        binder = KernelBinder(compute, target, shape)
        template = binder.template()
        kernel = Kernel(template.name(), binder.parameters())
        templates[kernel.name] = template
        groups: Size = shape.groups or ceil_div(binder.space.items, shape.group)
        size = multiply(groups, shape.group)
        texts = tuple(dict.fromkeys(statement.text for statement in compute.statements))
        return op.Launch(compute.origin, program, kernel, binder.arguments(), op.Range((size,), (shape.group,)), texts)
