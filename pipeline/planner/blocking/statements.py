"""`compute` statements over slices, as the launch of a plain kernel with one work-item for each element."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import cast

from pipeline.ir import operations as op
from pipeline.ir.arrays import Host, Statement, ViewRead, leaves, maps_bottom_up
from pipeline.ir.graph import Buffer
from pipeline.ir.kernels import Kernel, Parameter
from pipeline.ir.target import Target
from pipeline.ir.views import View
from pipeline.planner.codegen.templates import Instruction, StridedAddress, held_as
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric

# These give the same bits for one element as for a vector.
_EXACT = re.compile(
    r"add|subtract|multiply|divide|negative|positive|absolute|square|sqrt|minimum|maximum|where|cast|invert|bitwise_\w+"
    r"|(not_|less_|greater_)?equal|less|greater"
)


class StatementKernel:
    """In its instructions, `given` is the position of an argument, and steps go along x and then y. Raises Refusal."""

    def __init__(self, compute: op.Compute, buffers: Mapping[str, Buffer], target: Target) -> None:
        self._task, self._buffers, self._target = f'the task "{compute.origin.name}"', buffers, target
        if any(statement.reduction for statement in compute.statements) or not 0 < len(compute.shape) <= 2:
            raise Refusal(f"{self._task} is not elementwise over one or two axes")
        self._written = {statement.target.buffer for statement in compute.statements if statement.stored}
        self._arguments: list[tuple[Parameter, op.Argument]] = []
        self._pointers: dict[str, int] = {}
        self._held: dict[View, int] = {}
        self.instructions: list[Instruction] = []
        for statement in compute.statements:
            self._statement(statement)
        self.launch = op.Launch(
            compute.origin,
            "",
            Kernel("compute", tuple(parameter for parameter, _ in self._arguments)),
            tuple(argument for _, argument in self._arguments),
            op.Range(compute.shape[::-1]),
            tuple(statement.text for statement in compute.statements),
        )

    def _statement(self, statement: Statement) -> None:
        known: dict[int, int] = {}
        for leaf in leaves(statement.value):
            if isinstance(leaf, ViewRead):
                if leaf.view not in self._held:
                    self._held[leaf.view] = self._access("load", leaf.view)
                known[id(leaf)] = self._held[leaf.view]
            elif isinstance(leaf, Host) and leaf.scalar != "bool":
                given = self._argument(leaf.scalar, op.ByValue(leaf.value, Numeric(leaf.scalar)))
                known[id(leaf)] = self._add(Instruction("host", leaf.scalar, given=given))
            else:
                raise Refusal(f"{self._task} uses an index, or a condition that the host works out")
        for part in maps_bottom_up(statement.value):
            if not _EXACT.fullmatch(part.operation):
                raise Refusal(f"{self._task} uses {part.operation}")
            operands = tuple(known[id(each)] for each in part.operands)
            known[id(part)] = self._add(Instruction(part.operation, part.scalar, operands))
        self._held[statement.target] = known[id(statement.value)]
        if statement.stored:
            self._access("store", statement.target, known[id(statement.value)])

    def _add(self, instruction: Instruction) -> int:
        if held_as(instruction.scalar, self._target.has_double) != instruction.scalar:
            raise Refusal(f"{self._task} works in {instruction.scalar}, which the device holds as another type")
        self.instructions.append(instruction)
        return len(self.instructions) - 1

    def _argument(self, scalar: str, argument: op.Argument) -> int:
        name, is_memory = f"a{len(self._arguments)}", isinstance(argument, op.Memory)
        self._arguments.append((Parameter(name, "global" if is_memory else "value", Numeric(scalar), ""), argument))
        return len(self._arguments) - 1

    def _access(self, operation: str, view: View, *operands: int) -> int:
        name = view.buffer
        if name not in self._pointers:
            memory = op.Memory(self._buffers[name].view, "update" if name in self._written else "read")
            self._pointers[name] = self._argument(view.scalar, memory)
        if not view.fixed or view.scalar == "bool" or self._arguments[self._pointers[name]][0].type != view.element:
            raise Refusal(f'{self._task} takes a part of "{name}" that moves, or takes it as bools or as two types')
        offset, *steps = (cast(int, size) // view.element.itemsize for size in (view.offset, *view.strides))
        steps = [step if size != 1 else 0 for step, size in zip(steps, view.shape, strict=True)]
        address = StridedAddress(offset, tuple(reversed(steps)))
        return self._add(Instruction(operation, view.scalar, operands, self._pointers[name], address))
