"""A launch as the whole run has it, and the part of that which its footprints depend on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from math import prod
from typing import NamedTuple, cast

from pipeline.diagnostics import Problem
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, Late, substitute
from pipeline.frontend.resolve.tasks.kernel_checks import global_size_of, known_launch
from pipeline.ir import operations as op
from pipeline.ir.footprints import KernelLaunch
from pipeline.ir.geometry import KernelLimits, Sizes, uses_launch_sizes, uses_variables
from pipeline.ir.graph import Buffer
from pipeline.ir.ranges import range_problems
from pipeline.ir.rewrite import with_values
from pipeline.ir.target import Target
from pipeline.planner.linking.callees import local_variables_of, sees_groups
from pipeline.planner.schedule.geometry import pieces_for, sizing_rule
from pipeline.support.dtypes import Shape
from pipeline.tiles.cuttable import CannotCut, HasNoEffect
from pipeline.tiles.kernels.code import SitedKernel

_SOME_LOCAL_MEMORY = 16  # bytes: the choice of a group's size hangs on whether a kernel has any


class BoundArray(NamedTuple):
    """A buffer without its name, so that one answer serves every pass of a loop."""

    shape: Shape
    itemsize: int
    starts: tuple[tuple[str, int], ...]  # the parameters that point into it, each with its byte
    stated: tuple[int, ...] | None  # its halo, for each axis

    @property
    def nbytes(self) -> int:
        return prod(self.shape) * self.itemsize

    def stride(self, axis: int) -> int:
        """In bytes. That of axis -1 is the size of the whole."""
        return prod(self.shape[axis + 1 :]) * self.itemsize

    def is_outermost(self, axis: int) -> bool:
        return prod(self.shape[:axis]) == 1


class LaunchFacts(NamedTuple):
    code: SitedKernel
    scalars: tuple[tuple[str, int], ...]  # those that steer an index, if they are known
    sizes: Sizes
    offset: Sizes
    local: Sizes | None  # None if the kernel cannot tell
    arrays: tuple[BoundArray, ...]

    @property
    def launch(self) -> KernelLaunch:
        return KernelLaunch(self.code.kernel, dict(self.scalars), self.sizes, self.offset, self.local)

    def granule(self, dimension: int) -> int:
        """How many ids must be launched together."""
        return self.local[dimension] if self.local and self.code.cooperates else 1

    def base(self, dimension: int) -> int:
        """The id from which granules are counted."""
        return self.offset[dimension] if self.code.cooperates else 0


class PlacedArray(NamedTuple):
    """The buffer of a `BoundArray`, whose starts count from the index `skipped` along the first axis."""

    name: str
    skipped: int


def with_true_range(launch: op.Launch, code: SitedKernel, target: Target) -> op.Launch:
    """Its range counts work-items, has a `local` if anything can tell, and is filled into the arguments."""
    if launch.range.is_late:
        raise CannotCut("its range is known only during the run")
    counts = [each.count for each in launch.arguments if isinstance(each, op.Scratch)]
    sizes, local = cast(Sizes | None, global_size_of(launch.range)), cast(Sizes | None, launch.range.local)
    try:
        for _, problem in range_problems(launch.range, launch.kernel):
            raise problem
        if sizes and 0 in sizes:
            raise HasNoEffect("it has no work-items")
        if sizes is None or (local is None and (sees_groups(code.body) or any(map(uses_launch_sizes, launch.values)))):
            limits = KernelLimits(target.max_work_group_size, target.max_work_group_size, 0)
            if local_variables_of(code.body):
                limits = limits._replace(local_memory=_SOME_LOCAL_MEMORY)
            if any(map(uses_variables, counts)):
                raise CannotCut("the size of its local memory is known only during the run", remedy="give it a local")
            ((sizes, local, _),) = pieces_for(sizing_rule(launch, target, limits, False), launch.range, {})
        known = {GLOBAL_SIZE.name: sizes, LOCAL_SIZE.name: local}
        launch = with_values(launch, lambda value: substitute(value, known))  # type: ignore[assignment]
    except Problem as problem:
        raise CannotCut(problem.message, remedy=problem.help) from None
    return replace(launch, range=op.Range(sizes, local, launch.range.offset or (0,) * len(sizes)))


def facts_of(
    launch: op.Launch, code: SitedKernel, buffers: Mapping[str, Buffer]
) -> tuple[LaunchFacts, list[PlacedArray]]:
    """For a launch with its true range."""
    known = known_launch(launch)
    assert known is not None and code.kernel.footprint is not None
    steering = code.kernel.footprint.arguments
    scalars = tuple((name, cast(int, known.scalars[name])) for name in steering if name in known.scalars)
    starts: dict[str, dict[str, int]] = {}
    stated: dict[str, tuple[int, ...]] = {}
    for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=True):
        if not isinstance(argument, op.Memory):
            continue
        name, offset = argument.view.buffer, argument.view.offset
        if parameter.kind == "image" and argument.access != "read":
            raise CannotCut("it writes an image", remedy="use a plain buffer")
        if parameter.kind != "global":
            continue
        if isinstance(offset, Late):
            raise CannotCut(f'the part of a buffer that it is given as "{parameter.name}" moves during the run')
        if argument.access in ("read", "unused") and any(each.writes for each in code.traced.of(parameter.name)):
            raise CannotCut(f'it may write "{parameter.name}", which its `access` denies')
        starts.setdefault(name, {})[parameter.name] = offset
        if (halo := dict(launch.halo or ()).get(parameter.name)) is not None:
            stated[name] = halo_by_axis(halo, len(buffers[name].shape))
    fixed = (each for each, its in zip(launch.arguments, launch.kernel.parameters, strict=True) if its.kind != "global")
    if any(isinstance(each, op.Memory) and each.view.buffer in starts for each in fixed):
        raise CannotCut("it is given one buffer as both global and constant memory")
    arrays, placed = [], []
    for name, own in starts.items():
        array = BoundArray(buffers[name].shape, buffers[name].element.itemsize, (), stated.get(name))
        skipped = min(own.values()) // (array.stride(0) or 1)
        arrays.append(array._replace(starts=tuple((key, at - skipped * array.stride(0)) for key, at in own.items())))
        placed.append(PlacedArray(name, skipped))
    return LaunchFacts(code, scalars, known.global_size, known.offset, known.local_size, tuple(arrays)), placed


def halo_by_axis(halo: int | tuple[int, ...], ndim: int) -> tuple[int, ...]:
    """A view's axes are the last of its buffer's."""
    return (halo,) * ndim if isinstance(halo, int) else ((0,) * ndim + halo)[len(halo) :]
