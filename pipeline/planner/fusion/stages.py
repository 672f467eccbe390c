"""An operation as a candidate for fusion. All here is plain data, and needs none of the kernel IR."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from numbers import Integral
from typing import NamedTuple

from pipeline.diagnostics import Problem
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, substitute
from pipeline.ir import operations as op
from pipeline.ir.geometry import Sizes, uses_launch_sizes
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Access, Kernel
from pipeline.ir.ranges import range_problems
from pipeline.planner.draft import Draft
from pipeline.planner.linking.refusal import Refusal


class PointerStart(NamedTuple):
    """A `global` pointer. `start` is the byte of the buffer that it points at."""

    buffer: str
    start: int
    span: tuple[int, int]
    access: Access
    fills: bool


@dataclass(frozen=True, eq=False)
class Stage:
    """A launch with a fixed range. Statements stand here as a kernel with a work-item for each element."""

    operation: op.Launch | op.Compute
    launch: op.Launch
    program: Callable[[], Program]
    code: str  # changes with the kernel's code and its build options
    sizes: Sizes
    offset: Sizes
    local: Sizes | None

    @property
    def name(self) -> str:
        return "the statement" if isinstance(self.operation, op.Compute) else self.launch.kernel.name

    @property
    def items(self) -> int:
        return prod(self.sizes)

    @cached_property
    def bindings(self) -> dict[int, PointerStart]:
        """By the argument's position."""
        found = {}
        for number, given in enumerate(self.launch.arguments):
            if isinstance(given, op.Memory) and self.launch.kernel.parameters[number].kind == "global":
                view = given.view
                start = 0 if given.from_start or not isinstance(view.offset, int) else view.offset
                fills = given.access == "write" and view.fills_span
                found[number] = PointerStart(view.buffer, start, view.span, given.access, fills)
        return found

    @cached_property
    def buffers(self) -> set[str]:
        memories = (each for each in self.launch.arguments if isinstance(each, op.Memory))
        return {memory.view.buffer for memory in memories if memory.access != "unused"}

    @cached_property
    def integers(self) -> dict[int, int]:
        values = ((n, each.value) for n, each in enumerate(self.launch.arguments) if isinstance(each, op.ByValue))
        return {number: int(value) for number, value in values if isinstance(value, Integral)}

    @cached_property
    def identity(self) -> str:
        """All that its accesses depend on."""
        starts = [(number, binding.start) for number, binding in self.bindings.items()]
        shape = self.operation.shape if isinstance(self.operation, op.Compute) else None
        return repr((self.code, self.sizes, self.offset, self.local, shape, self.integers, starts))


def stage_of(operation: op.Launch | op.Compute, draft: Draft) -> Stage:
    """Raises Refusal."""
    stage = _of_launch(operation, draft) if isinstance(operation, op.Launch) else _of_statements(operation, draft)
    if not all(each.view.fixed for each in stage.launch.arguments if isinstance(each, op.Memory)):
        raise Refusal(f"{stage.name} is given a part of a buffer that moves during the run")
    if not stage.items:
        raise Refusal(f"{stage.name} has no work-items")
    return stage


def are_connected(stages: Sequence[Stage]) -> bool:
    """Whether each shares a buffer with another, and one is a user's kernel."""
    return any(isinstance(stage.operation, op.Launch) for stage in stages) and all(
        any(other is not stage and not other.buffers.isdisjoint(stage.buffers) for other in stages) for stage in stages
    )


def _of_launch(launch: op.Launch, draft: Draft) -> Stage:
    kernel, launched, program = launch.kernel, launch.range, draft.programs[launch.program]
    if program.generated:
        raise Refusal(f"{launch.origin.name} is already a kernel of pipeline's making")
    if program.is_kept_apart:
        raise Refusal(f"the library keeps {kernel.name} apart")
    if program.source is None or kernel.footprint is None:
        raise Refusal(f"{kernel.name} has no source")
    if any(isinstance(argument, op.Scratch) for argument in launch.arguments):
        raise Refusal(f"{kernel.name} uses local memory", kernel.location)
    if launched.is_late or launched.sizes is None:
        raise Refusal(f"the range of {kernel.name} is not known before the run")
    for _, problem in range_problems(launched, kernel):
        raise Refusal(problem.message)
    sizes, local, offset = (_integers(each) for each in (launched.sizes, launched.local, launched.offset))
    if launched.in_groups:
        if not local:
            raise Refusal(f"the range of {kernel.name} is not known before the run")
        sizes = tuple(groups * size for groups, size in zip(sizes, local, strict=True))
    arguments = launch.arguments
    if any(map(uses_launch_sizes, launch.values)):
        if not local:
            raise Refusal(f"{kernel.name} is given the sizes of its launch, and the spec gives no local")
        known = {GLOBAL_SIZE.name: sizes, LOCAL_SIZE.name: local}
        try:
            arguments = tuple(
                replace(each, value=substitute(each.value, known)) if isinstance(each, op.ByValue) else each
                for each in arguments
            )
        except Problem as problem:
            raise Refusal(problem.message) from None
    code = repr((kernel.footprint.key, program.source.options))
    given = replace(launch, arguments=arguments)
    return Stage(launch, given, lambda: program, code, sizes, offset or (0,) * len(sizes), local or None)


def _of_statements(compute: op.Compute, draft: Draft) -> Stage:
    from pipeline.planner.codegen.binding import KernelBinder  # a spec with no statement does without
    from pipeline.planner.codegen.programs import program_of
    from pipeline.planner.codegen.space import index_space

    if any(statement.reduction for statement in compute.statements):
        raise Refusal("the statement is a reduction")
    if not all(isinstance(size, int) for size in compute.shape):
        raise Refusal("the statement's shape is not known before the run")
    target, sizes = draft.targets[compute.origin.device], (prod(_integers(compute.shape)),)
    binder = KernelBinder(compute, target, index_space(compute, target, in_vectors=False))
    template = binder.template()
    kernel = Kernel(template.name(), binder.parameters())
    texts = tuple(dict.fromkeys(statement.text for statement in compute.statements))
    launch = op.Launch(compute.origin, "", kernel, binder.arguments(), op.Range(sizes), texts)

    def program() -> Program:
        return program_of(kernel.name, compute.origin, target, {kernel.name: template})

    return Stage(compute, launch, program, kernel.name, sizes, (0,), None)


def _integers(sizes: Sequence[object] | None) -> Sizes:
    return tuple(int(size) for size in sizes or ())  # type: ignore[call-overload]
