"""What shows of a loop without a look at its kernels."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from math import lcm
from typing import NamedTuple

from pipeline.expr.values import HostVariable, Value, walk
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer
from pipeline.ir.target import Target
from pipeline.ir.usage import uses
from pipeline.planner.blocking.boxes import Box
from pipeline.planner.blocking.statements import StatementKernel
from pipeline.planner.codegen.templates import Instruction
from pipeline.planner.linking.refusal import Refusal
from pipeline.support.dtypes import Numeric


class GridField(NamedTuple):
    """Each pass writes the cells of `renewed` before it reads them, and no pass writes the others.

    Such a field is never stored: the last pass, which runs as it was written, puts it right.
    """

    element: Numeric
    renewed: Box | None
    is_loaded: bool

    @property
    def is_stored(self) -> bool:
        return self.renewed is None


@dataclass(frozen=True)
class StencilLoop:
    """A counted loop of launches and swaps. Its *fields* are the buffers that it changes."""

    loop: op.Loop
    values: range
    fields: Mapping[str, Buffer]
    steps: tuple[op.Launch | op.Swap, ...]
    statements: Mapping[op.Launch, tuple[Instruction, ...]]  # of the launches that stand for `compute` tasks

    @property
    def launches(self) -> list[op.Launch]:
        return [each for each in self.steps if isinstance(each, op.Launch)]

    @cached_property
    def swaps(self) -> list[tuple[str, str]]:
        return [(each.first.buffer, each.second.buffer) for each in self.steps if isinstance(each, op.Swap)]

    @cached_property
    def families(self) -> dict[str, tuple[str, ...]]:
        """For each field, all those whose memory it may come to have."""
        families: dict[str, tuple[str, ...]] = {name: (name,) for name in self.fields}
        for first, second in self.swaps:
            joined = tuple(dict.fromkeys(families[first] + families[second]))
            families.update(dict.fromkeys(joined, joined))
        return families

    @cached_property
    def period(self) -> int:
        """After so many passes, each field has its own memory again."""
        holds = {name: name for name in self.fields}
        for first, second in self.swaps:
            holds[first], holds[second] = holds[second], holds[first]
        lengths = []
        for name in holds:
            cycle = [name]
            while holds[cycle[-1]] != name:
                cycle.append(holds[cycle[-1]])
            lengths.append(len(cycle))
        return lcm(*lengths)

    def changes(self, value: Value) -> bool:
        return any(isinstance(part, HostVariable) and part.name == self.loop.index for part in walk(value))


def stencil_loop(loop: op.Loop, buffers: Mapping[str, Buffer], target: Target) -> StencilLoop:
    """Raises Refusal."""
    if loop.until:
        raise Refusal("it has a test")
    if not isinstance(loop.values, range):
        raise Refusal("its passes are not a range that is known before the run")
    steps, statements = [], {}
    for each in loop.body:
        task = f'the task "{each.origin.name}"'
        if each.origin.when is not True:
            raise Refusal(f"{task} has a condition")
        if each.origin.device != loop.origin.device:
            raise Refusal(f"{task} is on another device")
        if isinstance(each, op.Compute):
            kernel = StatementKernel(each, buffers, target)
            statements[each := kernel.launch] = tuple(kernel.instructions)
        if not isinstance(each, op.Launch | op.Swap):
            raise Refusal(f"{task} is no kernel, statement or swap")
        steps.append(each)
    fields = {use.buffer: buffers[use.buffer] for use in uses(loop) if use.writes}
    found = StencilLoop(loop, loop.values, fields, tuple(steps), statements)
    if not (found.launches and fields):
        raise Refusal("it writes nothing")
    for launch in found.launches:
        _check_launch(launch, found)
    return found


def _check_launch(launch: op.Launch, loop: StencilLoop) -> None:
    name = launch.kernel.name
    if launch.range.sizes is None or launch.range.is_late:
        raise Refusal(f"the range of {name} is not fixed")
    if len(launch.range.sizes) > 2:
        raise Refusal(f"{name} has three dimensions")
    for argument in launch.arguments:
        if isinstance(argument, op.Scratch):
            raise Refusal(f"{name} has local memory of its own")
        if isinstance(argument, op.Memory):
            view, field = argument.view, loop.fields.get(argument.view.buffer)
            if any(map(loop.changes, view.sizes)):
                raise Refusal(f'{name} is given another part of "{view.buffer}" on each pass')
            if field and (field.image or view.offset != 0 or view.nbytes != field.nbytes):
                raise Refusal(f'"{view.buffer}" is an image, or {name} is given only a part of it')
