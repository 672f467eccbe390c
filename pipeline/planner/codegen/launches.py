"""The launches that carry out a compute operation: one, or two for a large reduction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from pipeline.expr.values import Size, ceil_div, multiply, product
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Program
from pipeline.ir.kernels import Kernel
from pipeline.ir.plan import Decision
from pipeline.ir.target import Target
from pipeline.planner.codegen.binding import KernelBinder
from pipeline.planner.codegen.programs import program_of
from pipeline.planner.codegen.reductions.binding import reduction_kernels
from pipeline.planner.codegen.reductions.sweeps import as_sweep
from pipeline.planner.codegen.space import index_space
from pipeline.planner.codegen.templates import KernelTemplate

_GROUP = 256


class LaunchGenerator:
    def __init__(self, targets: Mapping[str, Target], fuses: bool) -> None:
        # A CPU's reductions are a few long loops. A GPU's can be cut as fine as llvmpipe needs.
        self._targets = {
            name: replace(target, is_cpu=False) if target.cuts_loops_short else target
            for name, target in targets.items()
        }
        self._fuses = fuses
        self.decisions: list[Decision] = []
        self.partials: list[Buffer] = []
        self._programs: dict[str, tuple[op.Origin, Target, dict[str, KernelTemplate]]] = {}

    def programs(self) -> dict[str, Program]:
        return {name: program_of(name, *parts) for name, parts in self._programs.items()}

    def lowered(self, block: Sequence[op.Operation]) -> list[op.Operation]:
        done: list[op.Operation] = []
        pending = list(reversed(block))
        while pending:
            operation = pending.pop()
            if not isinstance(operation, op.Compute):
                done.append(operation)
                continue
            sweep = as_sweep(operation, pending[-1]) if pending and self._fuses else None
            if sweep:
                name = pending.pop().origin.name
                self.decisions.append(Decision(f"{name}: a reduction and the statement that uses it share a kernel"))
            done += self._launches(operation, sweep, self._targets[operation.origin.device])
        return done

    def _launches(self, compute: op.Compute, sweep: op.Compute | None, target: Target) -> list[op.Operation]:
        group = min(_GROUP, 1 << (target.max_work_group_size.bit_length() - 1))
        if any(statement.reduction for statement in compute.statements):
            kernels = reduction_kernels(compute, sweep, target, group, self.partials)
            return [self._launch(each.compute, target, each, each.groups, each.group) for each in kernels]
        if product(compute.shape) == 0:
            return []
        binder = KernelBinder(compute, target, index_space(compute, target, in_vectors=True))
        return [self._launch(compute, target, binder, ceil_div(binder.space.items, group), group)]

    def _launch(self, compute: op.Compute, target: Target, binder: KernelBinder, groups: Size, group: int) -> op.Launch:
        program = f"$compute on {compute.origin.device}"
        _, _, templates = self._programs.setdefault(program, (compute.origin, target, {}))
        template = binder.template()
        kernel = Kernel(template.name(), binder.parameters())
        templates[kernel.name] = template
        launched = op.Range((multiply(groups, group),), (group,))
        texts = tuple(dict.fromkeys(statement.text for statement in compute.statements))
        return op.Launch(compute.origin, program, kernel, binder.arguments(), launched, texts)
