"""Build a plan's kernels, and have the planner size its launches within their limits."""

from __future__ import annotations

from collections.abc import Container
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
from pipeline.planner.schedule.geometry import exceeded_by_generated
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


def plan_and_build(graph: Graph, options: Options, machine: OpenCLMachine) -> BuiltPlan:
    """Only a built kernel says how large its groups may be, so a plan may have to be made again for smaller ones."""

    def attempt(limits: DriverLimits) -> tuple[BuiltPlan, DriverLimits]:
        lowered = {name: replace(graph.targets[name], max_work_group_size=most) for name, most in limits.groups.items()}
        within = replace(graph, targets={**graph.targets, **lowered}) if lowered else graph
        built = build_plan(make_plan(within, options), machine)
        return built, DriverLimits(exceeded_by_generated(built.plan, built.limits))

    return until_it_fits(attempt)[0]


def build_plan(plan: Plan, machine: OpenCLMachine, whole: Container[int] = ()) -> BuiltPlan:
    """The ranges of the steps in `whole` are not split."""
    launches = dict(launches_of(plan.steps))
    folded = [fold.launch for fold in plan.folds.values()]
    wanted = [(launch.program, launch.origin.device) for launch in (*folded, *launches.values())]
    programs = machine.build_all(wanted, plan.graph.programs, {launch.program for launch in folded})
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
