"""The launches of a loop, as its folded kernel will play them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import gcd, prod
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.values import (
    GLOBAL_SIZE,
    LOCAL_SIZE,
    Late,
    Size,
    Value,
    ceil_div,
    fold,
    kind_of,
    multiply,
    substitute,
)
from pipeline.ir import operations as op
from pipeline.ir.geometry import KernelLimits, Piece, Sizes, uses_launch_sizes
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.analysis.polling import polling_loop
from pipeline.ir.kernel.analysis.uniformity import divergent_barrier
from pipeline.ir.kernel.build import ULONG, BlockBuilder, Proxy, query
from pipeline.ir.kernel.traversal import children, find
from pipeline.ir.kernel.types import VOID, ArrayOf, Pointer, Record, Type
from pipeline.ir.plan import Plan, Step
from pipeline.ir.target import Target
from pipeline.ir.usage import uses
from pipeline.ir.views import known_factor
from pipeline.planner.linking.bodies import KernelBody, body_of
from pipeline.planner.linking.callees import cooperates, local_variables_of, sees_groups
from pipeline.planner.linking.refusal import Refusal
from pipeline.planner.schedule.geometry import fixed_pieces, scratch_bytes, sizing_rule
from pipeline.support.dtypes import Numeric

_LOCAL_ALIGNMENT = 128  # that of the widest vector
_PASSES_OF_A_KERNELS_LOOP = 32  # a guess, for weighing its work


@dataclass(frozen=True)
class PlayedLaunch:
    """`local` is None if the kernel cannot tell how its work-items are grouped, and the spec does not say."""

    body: KernelBody
    arguments: tuple[op.Argument, ...]
    sizes: tuple[Size, ...]
    local: Sizes | None
    offset: tuple[Size, ...]
    items: int = 0  # a guess at the most work-items in any pass
    mean_items: int = 0
    assumed: Piece | None = None  # the sizes that the planner chose, if they matter

    @cached_property
    def local_memory(self) -> list[int]:
        """The bytes of each `local` argument, and then of each `local` variable."""
        given = [scratch_bytes(each.count, each.itemsize) for each in self.arguments if isinstance(each, op.Scratch)]
        sizes = [*given, *(size_of(variable.type) for variable in local_variables_of(self.body))]
        return [-(-size // _LOCAL_ALIGNMENT) * _LOCAL_ALIGNMENT for size in sizes]

    @cached_property
    def cooperates(self) -> bool:
        return cooperates(self.body)

    @cached_property
    def sees_groups(self) -> bool:
        return sees_groups(self.body)

    @cached_property
    def divergent_barrier(self) -> ir.Barrier | None:
        if not self.cooperates:
            return None
        given = zip(self.body.entry.parameters, self.arguments, strict=True)
        memories = {parameter: argument for parameter, argument in given if isinstance(argument, op.Memory)}
        written = {each.view.buffer for each in memories.values() if each.access in ("write", "update")}
        unsteady = [parameter for parameter, each in memories.items() if each.view.buffer in written]
        return divergent_barrier(self.body.module, () if self.sizes == self.local else unsteady)

    @cached_property
    def weight(self) -> int:
        """A rough count of the operations of one work-item."""
        return _weight(self.body.entry, {function.name: function for function in self.body.module.functions})

    @property
    def has_loops(self) -> bool:
        return any(find(self.body.module, ir.For)) or any(find(self.body.module, ir.DoWhile))

    @property
    def group_size(self) -> int:
        return prod(self.local or ())


def played(step: Step, plan: Plan, passes: Sequence[Mapping[str, Any]]) -> PlayedLaunch:
    """`passes` holds the loop indices of some passes. Raises Refusal."""
    operation, target = step.operation, plan.graph.targets[step.operation.origin.device]
    if isinstance(operation, op.Launch):
        body = body_of(plan.graph.programs[operation.program], operation.kernel.name, target)
        launch = _sized(operation, body, target)
        if launch.sizes != launch.local and (waiting := polling_loop(body.module)):
            raise Refusal(f"the work-groups of {body.name} may wait for each other", waiting.location)
        if barrier := launch.divergent_barrier:
            raise Refusal(f"some work-items of {body.name} might not reach a barrier", barrier.location)
    else:
        assert isinstance(operation, op.Copy | op.Fill)
        if any(plan.graph.buffers[use.buffer].image for use in uses(operation)):
            raise Refusal(f'the task "{operation.origin.name}" copies an image')
        launch = _copy(operation) if isinstance(operation, op.Copy) else _fill(operation)
    counts = [count for sample in passes if (count := _items(launch.sizes, sample)) is not None]
    # A range that depends on data is seldom larger than the buffers.
    counts = counts or [max([1, *(prod(plan.graph.buffers[use.buffer].shape) for use in uses(operation))])]
    return replace(launch, items=max(counts), mean_items=sum(counts) // len(counts))


def _items(sizes: tuple[Size, ...], indices: Mapping[str, Any]) -> int | None:
    try:
        known = [substitute(size, indices) for size in sizes]
    except Problem:
        return None
    return max(0, int(prod(known))) if all(isinstance(size, int | float) for size in known) else None


def _sized(launch: op.Launch, body: KernelBody, target: Target) -> PlayedLaunch:
    launched, assumed = launch.range, None
    sizes, local = launched.sizes, launched.local
    if any(isinstance(size, Late) for size in local or ()):
        raise Refusal(f"the work-groups of {body.name} have no fixed size")
    counts = [argument.count for argument in launch.arguments if isinstance(argument, op.Scratch)]
    if sizes is None or (local is None and (sees_groups(body) or any(map(uses_launch_sizes, launch.values + counts)))):
        try:
            pieces = fixed_pieces(sizing_rule(launch, target, _likely_limits(body, target), False))
        except Problem as problem:
            raise Refusal(problem.message) from None
        if pieces is None:
            raise Refusal(f"the range of {body.name} changes, and its groups would too; give local")
        assumed = pieces[0] if pieces else None
        sizes, local = (assumed.global_size, assumed.local_size) if assumed else ((0,), (1,))
    elif local and launched.in_groups:
        sizes = tuple(
            multiply(fold("whole_number", groups, "a size in groups"), size)
            for groups, size in zip(sizes, local, strict=True)
        )
    sizes = tuple(fold("whole_number", size, "a size") if kind_of(size) == "float" else size for size in sizes)
    group = tuple(int(size) for size in local if not isinstance(size, Late)) if local else None
    own_sizes = {GLOBAL_SIZE.name: fold("list", *sizes), LOCAL_SIZE.name: group}
    arguments = tuple(_with_sizes(argument, own_sizes, body.name) for argument in launch.arguments)
    return PlayedLaunch(body, arguments, sizes, group, launched.offset or (0,) * len(sizes), assumed=assumed)


def _with_sizes(argument: op.Argument, sizes: Mapping[str, Value], kernel: str) -> op.Argument:
    try:
        if isinstance(argument, op.ByValue):
            return replace(argument, value=substitute(argument.value, sizes))
        if isinstance(argument, op.Scratch):
            if isinstance(count := substitute(argument.count, sizes), Late):
                raise Refusal(f"the local memory of {kernel} has no fixed size")
            scratch_bytes(count, argument.itemsize)
            return replace(argument, count=count)
    except Problem as problem:
        raise Refusal(problem.message) from None
    return argument


def _likely_limits(body: KernelBody, target: Target) -> KernelLimits:
    declared = sum(size_of(variable.type) for variable in local_variables_of(body))
    return KernelLimits(target.max_work_group_size, target.max_work_group_size, declared)


def size_of(type: Type) -> int:
    match type:
        case ArrayOf(element, length):
            return length * size_of(element)
        case Record(size=size):
            return size
    return type.itemsize if isinstance(type, Numeric) else 8


def _weight(node: ir.Node, functions: Mapping[str, ir.Function]) -> int:
    total = sum(_weight(child, functions) for child in children(node))
    match node:
        case ir.For() | ir.DoWhile():
            return total * _PASSES_OF_A_KERNELS_LOOP
        case ir.FunctionCall(_, name) if name in functions:
            return total + _weight(functions[name], {other: each for other, each in functions.items() if other != name})
    return total + isinstance(node, ir.BinaryOp | ir.BuiltinCall | ir.Element)


def _copy(copy: op.Copy) -> PlayedLaunch:
    width = gcd(8, *map(known_factor, (copy.source.offset, copy.target.offset, copy.source.nbytes)))
    word = Numeric(f"uint{8 * width}")
    body = _mover("copy", word, ir.Variable(Pointer(word, "global"), "source"))
    arguments = (op.Memory(copy.target, "write"), op.Memory(copy.source, "read"))
    return PlayedLaunch(body, arguments, (ceil_div(copy.source.nbytes, width),), None, (0,))


def _fill(fill: op.Fill) -> PlayedLaunch:
    start, stop = fill.view.span
    width = gcd(8, start, stop)
    word = Numeric(f"uint{8 * width}")
    pattern = int(np.resize(np.frombuffer(fill.pattern, np.uint8), width).view(word.scalar)[0])
    arguments = (op.Memory(replace(fill.view, offset=start), "write"), op.ByValue(pattern, word))
    return PlayedLaunch(
        _mover("fill", word, ir.Variable(word, "pattern")), arguments, ((stop - start) // width,), None, (0,)
    )


def _mover(name: str, word: Numeric, source: ir.Variable) -> KernelBody:
    target, code = ir.Variable(Pointer(word, "global"), "target"), BlockBuilder()
    item = query("global_id", ULONG)
    code.assign(Proxy(target)[item], Proxy(source)[item] if isinstance(source.type, Pointer) else Proxy(source))
    function = ir.Function(name, VOID, (target, source), code.block(), is_kernel=True)
    return KernelBody(name, ir.Module((), (function,)), frozenset())
