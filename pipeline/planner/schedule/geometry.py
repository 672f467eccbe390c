"""Fix the sizes of each launch. This pass follows the build, since it needs the limits of the built kernels."""

from __future__ import annotations

from collections.abc import Container, Mapping
from dataclasses import replace
from math import prod
from typing import Any

from pipeline.diagnostics import Problem, size_text
from pipeline.expr.functions import whole_number
from pipeline.expr.values import GLOBAL_SIZE, LOCAL_SIZE, Late, Value, Variables
from pipeline.ir import operations as op
from pipeline.ir.geometry import Geometry, KernelLimits, Piece, Sizes, SizingRule, uses_launch_sizes, uses_variables
from pipeline.ir.plan import Plan, launches_of
from pipeline.ir.ranges import range_problems
from pipeline.ir.target import Target
from pipeline.planner.schedule.work_groups import GroupConstraints, choose_pieces, filling_groups


def size_launches(
    plan: Plan, limits: Mapping[int, KernelLimits], whole: Container[int] = ()
) -> tuple[Plan, dict[int, Problem]]:
    """The plan with the geometry of each launch that has limits, and the problem of each that cannot have one.

    All go by step number. The ranges of the steps in `whole` are not split.
    """
    geometry, problems = {}, {}
    for number, launch in launches_of(plan.steps):
        if number in limits:
            rule = sizing_rule(launch, plan.graph.targets[launch.origin.device], limits[number], number not in whole)
            try:
                geometry[number] = Geometry(rule, fixed_pieces(rule))
            except Problem as problem:
                problems[number] = problem
    return replace(plan, geometry=geometry), problems


def exceeded_by_generated(plan: Plan, limits: Mapping[int, KernelLimits]) -> dict[str, int]:
    """For each device, the least limit of the generated kernels that are too large for their own groups."""
    exceeded: dict[str, int] = {}
    for number, launch in launches_of(plan.steps):
        local, device = _known(launch.range.local), launch.origin.device
        if local and number in limits and plan.graph.programs[launch.program].generated and not _is_empty(launch.range):
            largest = limits[number].largest_group
            if largest < prod(local) <= plan.graph.targets[device].max_work_group_size:
                exceeded[device] = min(largest, exceeded.get(device, largest))
    return exceeded


def nominal_limits(plan: Plan) -> dict[int, KernelLimits]:
    """For a plan that is not built: as if each kernel took all that its device does, and had no local arrays."""
    targets = {number: plan.graph.targets[launch.origin.device] for number, launch in launches_of(plan.steps)}
    return {
        number: KernelLimits(target.max_work_group_size, target.max_work_group_size, 0)
        for number, target in targets.items()
    }


def pieces_for(rule: SizingRule, launched: op.Range, variables: Variables) -> tuple[Piece, ...]:
    """The commands for `launched`: the rule's range with every size known. `variables` may size local memory."""
    for _, problem in range_problems(launched, rule.kernel):
        raise problem
    sizes, local, offset = _integers(launched.sizes), _integers(launched.local), _integers(launched.offset)
    if sizes is not None and 0 in sizes:
        return ()
    if sizes is None:
        constraints = constraints_for(rule, None, rule.range.is_late, variables)
        sizes, local = filling_groups(local, len(local or offset or (1,)), constraints)
    elif local is None:
        pieces = choose_pieces(sizes, offset, constraints_for(rule, sizes, rule.range.is_late, variables))
        _check_local_memory(rule, sizes, pieces[0].local_size, variables)
        return tuple(pieces)
    elif launched.in_groups:
        sizes = tuple(groups * size for groups, size in zip(sizes, local, strict=True))
    _check_group(rule, local)
    _check_local_memory(rule, sizes, local, variables)
    return (Piece(sizes, local, offset),)


def constraints_for(rule: SizingRule, sizes: Sizes | None, varies: bool, variables: Variables) -> GroupConstraints:
    return GroupConstraints(
        replace(rule.target, max_work_group_size=rule.limits.largest_group),
        rule.limits.reported_group,
        rule.splittable,
        bool(rule.scratch) or rule.limits.local_memory > 8,  # NVIDIA counts a few bytes for any kernel
        varies,
        lambda local: _local_memory(rule, sizes or local, local, variables) <= rule.target.local_mem_size,
        tuned=rule.tuned_local,
    )


def scratch_bytes(count: Value, itemsize: int) -> int:
    number = whole_number(count, "the size of local memory")
    if number < 0:
        raise Problem("value-range", f"the size of local memory is {number}", "give 0 or more")
    return max(1, number) * itemsize  # OpenCL refuses a size of 0


def sizing_rule(launch: op.Launch, target: Target, limits: KernelLimits, may_split: bool) -> SizingRule:
    scratch = tuple(argument for argument in launch.arguments if isinstance(argument, op.Scratch))
    splittable = may_split and launch.kernel.splittable and not any(map(uses_launch_sizes, launch.values))
    return SizingRule(launch.range, launch.kernel, target, limits, scratch, splittable, launch.tuned_local)


def fixed_pieces(rule: SizingRule) -> tuple[Piece, ...] | None:
    """None if only the run can tell. What no pass could launch is refused even so."""
    if not rule.range.is_late and not any(uses_variables(scratch.count) for scratch in rule.scratch):
        return pieces_for(rule, rule.range, {})
    if local := _known(rule.range.local):
        _check_group(rule, local)
    if not any(isinstance(scratch.count, Late) for scratch in rule.scratch):
        _check_local_memory(rule, (), (), {})
    return () if _is_empty(rule.range) else None


def _check_group(rule: SizingRule, local: Sizes) -> None:
    target, largest = rule.target, rule.limits.largest_group
    if largest < prod(local) <= target.max_work_group_size:
        raise Problem(
            "device-limit",
            f"work-groups of {list(local)} are too large for {rule.kernel.name}, which as built for "
            f"{target.name} takes {largest} work-items",
            "make local smaller, or leave it out",
        )
    if prod(local) > largest or any(map(int.__gt__, local, target.max_work_item_sizes)):
        raise Problem(
            "device-limit",
            f"work-groups of {list(local)} are too large for {target.name}, which takes "
            f"{target.max_work_group_size} work-items, and at most {list(target.max_work_item_sizes)}",
            "make local smaller, or leave it out",
        )


def _local_memory(rule: SizingRule, sizes: Sizes, local: Sizes, variables: Variables) -> int:
    if not rule.scratch:
        return rule.limits.local_memory
    known = variables | {GLOBAL_SIZE.name: sizes, LOCAL_SIZE.name: local}
    return rule.limits.local_memory + sum(scratch_bytes(count(known), size) for count, size in rule.scratch_counts)


def _check_local_memory(rule: SizingRule, sizes: Sizes, local: Sizes, variables: Variables) -> None:
    needed, target = _local_memory(rule, sizes, local, variables), rule.target
    if needed > target.local_mem_size:
        message = (
            f"{rule.kernel.name} needs {size_text(needed)} of local memory, "
            f"but {target.name} has {size_text(target.local_mem_size)}"
        )
        raise Problem("device-limit", message, "ask for less, or size it from device.local_mem_size")


def _is_empty(launched: op.Range) -> bool:
    return not launched.is_late and 0 in (launched.sizes or ())


def _known(sizes: tuple[Any, ...] | None) -> Sizes | None:
    return None if any(isinstance(size, Late) for size in sizes or ()) else _integers(sizes)


def _integers(sizes: tuple[Any, ...] | None) -> Sizes | None:
    return None if sizes is None else tuple(map(int, sizes))
