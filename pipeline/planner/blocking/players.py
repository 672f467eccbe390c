"""Code in which a work-item of a tile calls a stencil for one cell, with that cell's ids."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from pipeline.expr.values import Apply, HostVariable, Value, add
from pipeline.ir import operations as op
from pipeline.ir.kernel.build import UINT, BlockBuilder, Proxy, call
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.types import Type
from pipeline.planner.blocking.boxes import Box
from pipeline.planner.blocking.costs import Tiling
from pipeline.planner.blocking.loops import StencilLoop
from pipeline.planner.blocking.redirection import redirected
from pipeline.planner.blocking.stencils import Stencil
from pipeline.planner.linking.callees import SIZE_QUERIES, AxisQuery, callee_of
from pipeline.planner.linking.opacity import Opacity

# Adds a parameter to the tiled kernel: given a hint for its name, its type, and its argument.
AddParameter = Callable[[str, Type, op.Argument], Proxy]


class CellPlayer:
    """One version of a stencil's code, which is right for the cells of `region`."""

    def __init__(self, stencil: Stencil, region: Box, pitch: int, names: Names) -> None:
        self._stencil = stencil
        body = redirected(stencil, stencil.neighbours(region), pitch)
        self.callee = callee_of(body, len(stencil.traced.global_size), names)
        self._opacity = Opacity(body)

    def call(
        self,
        arguments: Sequence[Proxy],
        cells: Mapping[str, Proxy],
        position: Sequence[Proxy],
        zeros: tuple[Proxy, Proxy],
    ) -> Proxy:
        """`cells` has the address of the cell in each field's tile. Of the zeros, the second is new for each call."""
        stencil, function = self._stencil, self.callee.function
        given = [
            each if at in stencil.uses else self._opacity.hidden(each, zeros[1]) for at, each in enumerate(arguments)
        ]
        for at, use in stencil.uses.items():
            given += [arguments[at], cells[use.field]]
        for asked, parameter in zip(self.callee.queries, function.parameters[len(given) :], strict=True):
            answer = self._answer(asked, position, zeros[0]).to(UINT)
            given.append(self._opacity.hidden(answer, zeros[1]).to(parameter.type))
        return call(function, *given)

    def _answer(self, asked: AxisQuery, position: Sequence[Proxy], zero: Proxy) -> Proxy:
        (name, axis), launch = asked, self._stencil.traced
        if axis >= len(launch.global_size):
            return zero + int(name in SIZE_QUERIES)
        size, offset = launch.global_size[axis], launch.offset[axis] if launch.offset else 0
        local = launch.local_size[axis] if launch.local_size else 1
        own = (position[axis] - self._stencil.shift[axis]).to(UINT)
        sizes = {"global_size": size, "global_offset": offset, "local_size": local, "num_groups": size // local}
        ids = {"global_id": own, "local_id": (own - offset) % local, "group_id": (own - offset) / local}
        return ids[name] if name in ids else zero + sizes[name]


class StencilArguments:
    """The parameters of the tiled kernel that stand for a stencil's. A value that changes has one for each pass."""

    def __init__(
        self, stencil: Stencil, loop: StencilLoop, tiling: Tiling, fields: Mapping[str, Proxy], added: AddParameter
    ) -> None:
        self._choices: list[list[Proxy]] = []
        index = HostVariable(loop.loop.index)
        for parameter, argument in zip(stencil.code.body.entry.parameters, stencil.launch.arguments, strict=True):
            if isinstance(argument, op.Memory) and argument.view.buffer in fields:
                self._choices.append([fields[argument.view.buffer].to(parameter.type)])
                continue
            each_pass: list[op.Argument] = [argument]
            if isinstance(argument, op.ByValue) and loop.changes(argument.value):
                indices = (add(index, later * loop.values.step) for later in range(tiling.passes))
                each_pass = [replace(argument, value=_at(argument.value, index, each)) for each in indices]
            self._choices.append([added(parameter.name, parameter.type, each) for each in each_pass])

    def of_pass(self, code: BlockBuilder, current: Proxy) -> list[Proxy]:
        arguments = []
        for first, *others in self._choices:
            arguments.append(chosen := code.declare("argument", first) if others else first)
            for later, other in enumerate(others, 1):
                with code.if_(current.eq(later)):
                    code.assign(chosen, other)
        return arguments


def _at(value: Value, index: HostVariable, other: Value) -> Value:
    """With another value for the index. `substitute` would leave out the branches of a test that it cannot decide."""
    if isinstance(value, Apply):
        return Apply(value.operation, tuple(_at(operand, index, other) for operand in value.operands))
    return other if isinstance(value, HostVariable) and value.name == index.name else value
