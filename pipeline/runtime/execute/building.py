"""Build a plan's kernels, and have the planner size its launches within their limits."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.ir import operations as op
from pipeline.ir.geometry import KernelLimits
from pipeline.ir.graph import Graph
from pipeline.ir.plan import Plan, launches_of
from pipeline.planner import Options, make_plan
from pipeline.planner.folding import confirm_fold
from pipeline.planner.passes import finish_plan
from pipeline.planner.schedule.geometry import exceeded_by_generated, fixed_pieces, sizing_rule
from pipeline.runtime.build.programs import Built, create_kernel
from pipeline.runtime.fitting import DriverLimits, until_it_fits
from pipeline.runtime.group_limits import kernel_limits
from pipeline.runtime.machine import OpenCLMachine
from pipeline.support.garbage import no_garbage_collection


class BuiltPlan(NamedTuple):
    """What one executor needs. By step number, each launch has a kernel of its own and a geometry, or a problem."""

    plan: Plan
    kernels: dict[int, cl.Kernel]
    limits: dict[int, KernelLimits]
    problems: dict[int, Problem | cl.Error]  # the executor tells them together with its own
    unfit: frozenset[str] = frozenset()  # fused programs whose launches must be planned apart


def plan_and_build(graph: Graph, options: Options, machine: OpenCLMachine) -> BuiltPlan:
    """Only a built kernel says how large its groups may be, so a plan may have to be made again for smaller ones."""

    def attempt(limits: DriverLimits) -> tuple[BuiltPlan, DriverLimits]:
        lowered = {name: replace(graph.targets[name], max_work_group_size=most) for name, most in limits.groups.items()}
        within = replace(graph, targets={**graph.targets, **lowered}) if lowered else graph
        built, unfit = build_plan(make_plan(within, options), machine), options.unfit
        while not built.unfit <= unfit:
            unfit |= built.unfit
            built = build_plan(make_plan(within, replace(options, unfit=unfit)), machine)
        return built, DriverLimits(exceeded_by_generated(built.plan, built.limits))

    return until_it_fits(attempt)[0]


def build_plan(plan: Plan, machine: OpenCLMachine, whole: Container[int] = ()) -> BuiltPlan:
    """The ranges of the steps in `whole` are not split."""
    launches = dict(launches_of(plan.steps))
    folded = [fold.launch for fold in plan.folds.values()]
    fused = {number: launch for number, launch in launches.items() if launch.parts}
    parts = [part for launch in fused.values() for part in launch.parts if not part.statements]
    wanted = [(launch.program, launch.origin.device) for launch in (*folded, *launches.values(), *parts)]
    programs = machine.build_all(wanted, plan.graph.programs, {each.program for each in (*folded, *fused.values())})
    if unfit := _unfit(fused.values(), programs, plan, machine):
        return BuiltPlan(plan, {}, {}, {}, unfit)
    kernels, limits = {}, {}
    problems: dict[int, Problem | cl.Error] = {}
    with no_garbage_collection():
        for number, launch in launches.items():
            try:
                kernels[number] = _create_kernel(programs[launch.program, launch.origin.device], launch)
                limits[number] = kernel_limits(kernels[number], launch.kernel, machine.devices[launch.origin.device])
            except (Problem, cl.Error) as error:
                problems[number] = error
        sized, refused = finish_plan(plan, limits, whole)
    for number, fold in plan.folds.items():
        built = programs[fold.launch.program, fold.launch.origin.device]
        own = None
        if built is not None:
            kernels[number] = _create_kernel(built, fold.launch)
            own = kernel_limits(kernels[number], fold.launch.kernel, machine.devices[fold.launch.origin.device])
        sized = confirm_fold(sized, number, own)
    return BuiltPlan(sized, kernels, limits, {**problems, **refused})


def _unfit(
    fused: Iterable[op.Launch], programs: Mapping[tuple[str, str], Built], plan: Plan, machine: OpenCLMachine
) -> frozenset[str]:
    """A fused kernel must launch, and so must its parts: otherwise fusing would hide a mistake in the spec."""
    launchable: dict[object, bool] = {}

    def launches(launch: op.Launch) -> bool:
        device = launch.origin.device
        key = launch.program, launch.kernel.name, device, launch.range
        if key not in launchable and (built := programs[launch.program, device]) is not None:
            with suppress(Problem, cl.Error):
                limits = kernel_limits(_create_kernel(built, launch), launch.kernel, machine.devices[device])
                launchable[key] = bool(fixed_pieces(sizing_rule(launch, plan.graph.targets[device], limits, True)))
        return launchable.get(key, False)

    return frozenset(
        launch.program
        for launch in fused
        if not all(launches(each) for each in (launch, *launch.parts) if not each.statements)
    )


def _create_kernel(built: Built, launch: op.Launch) -> cl.Kernel:
    name, remedy = launch.kernel.name, "make the signatures match the program"
    try:
        kernel = create_kernel(built, name)
        count = kernel.num_args
    except cl.Error:
        raise Problem(
            "unknown-kernel", f'once built, the program "{launch.program}" has no kernel "{name}"', remedy
        ) from None
    if count != len(launch.arguments):
        raise Problem(
            "argument-count", f"once built, {name} takes {count} arguments, not {len(launch.arguments)}", remedy
        )
    return kernel
