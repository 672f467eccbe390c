"""Folds one loop: the steps, in order."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import substitute
from pipeline.ir import operations as op
from pipeline.ir.folds import Fold
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.render import render
from pipeline.ir.kernel.spelling import Names
from pipeline.ir.kernel.traversal import find
from pipeline.ir.kernel.types import Pointer
from pipeline.ir.kernels import Kernel, Parameter, Source
from pipeline.ir.plan import Plan, Step, all_steps
from pipeline.ir.target import Target
from pipeline.ir.usage import uses
from pipeline.planner.folding import costs
from pipeline.planner.folding.control import LoopWriter
from pipeline.planner.folding.interface import Interface
from pipeline.planner.folding.launches import PlayedLaunch, played, size_of
from pipeline.planner.folding.playing import Player
from pipeline.planner.folding.reading_ahead import reading_ahead
from pipeline.planner.folding.teams import Team, may_be_slower, seating_for, team_for
from pipeline.planner.linking.bodies import RELAXED_MATHS
from pipeline.planner.linking.callees import linked
from pipeline.planner.linking.options import shared_options
from pipeline.planner.linking.refusal import Refusal

_WAITING = Path(__file__).with_name("waiting.cl")
_PARAMETER_BYTES, _CONSTANT_PARAMETERS = 1024, 8  # what every device takes
_MOST_SAMPLES = 27


def folded(loop: Step, plan: Plan, fold_more: bool) -> tuple[Fold, Source, ir.Module]:
    """Raises Refusal."""
    assert isinstance(loop.operation, op.Loop)
    target = plan.graph.targets[loop.operation.origin.device]
    launches = {step.number: played(step, plan, passes) for step, passes in _launches(loop, [{}])}
    team = team_for(launches.values(), target)
    steps = [step for step in all_steps(loop.body) if step.number in launches]
    times = {step.number: _device_time(step, launches[step.number], team, target) for step in steps}
    costs.check_gain(loop, times, team.groups, fold_more)
    options, bodies = shared_options([launch.body for launch in launches.values()], target)

    names = Names(re.findall(r"pipeline_\w+", _WAITING.read_text(encoding="utf-8")))
    players = {
        number: Player(
            reading_ahead(replace(launch, body=body), team, target), seating_for(launch, team, target), names
        )
        for (number, launch), body in zip(launches.items(), bodies, strict=True)
    }
    interface = Interface(loop.operation, plan, target)
    kernel = LoopWriter(loop, plan, interface, team, players).kernel()
    if interface.uses_doubles and RELAXED_MATHS.intersection(options):
        raise Refusal("it works out floats between launches, which the kernels' relaxed maths would round otherwise")
    types = [parameter.type for parameter in kernel.parameters]
    constant = sum(isinstance(type, Pointer) and type.space == "constant" for type in types)
    if sum(max(8, size_of(type)) for type in types) > _PARAMETER_BYTES or constant > _CONSTANT_PARAMETERS:
        raise Refusal("it has more buffers and values than one kernel can take")
    module = linked([player.callee.module for player in players.values()], kernel)
    if interface.uses_doubles:
        module = replace(module, extensions=tuple(dict.fromkeys([*module.extensions, "cl_khr_fp64"])))

    source = Source(_preamble(module, target) + render(module), options=options)
    launch = op.Launch(
        loop.operation.origin,
        f"$fold {loop.number}",
        Kernel(kernel.name, tuple(map(_parameter, kernel.parameters))),
        tuple(argument for _, argument in interface.parameters),
        op.Range((team.size * team.groups,), (team.size,)),
    )
    fold = Fold(
        launch,
        team.size,
        team.groups,
        tuple(interface.saved),
        tuple(interface.constants),
        tuple(interface.columns),
        tuple(interface.variables.values()),
        interface.swapped,
        {number: each.assumed for number, each in launches.items() if each.assumed},
        may_be_slower=not fold_more
        and (team.groups > 1 or any(may_be_slower(launch, team) for launch in launches.values())),
    )
    return fold, source, module


def _launches(loop: Step, around: list[dict[str, Any]]) -> Iterator[tuple[Step, list[dict[str, Any]]]]:
    """Each step that does work on the device, with the loop indices of some of its passes."""
    assert isinstance(loop.operation, op.Loop)
    passes = [each for outer in around for each in _some_passes(loop.operation, outer)][:_MOST_SAMPLES]
    for step in loop.body:
        if isinstance(step.operation, op.Loop):
            yield from _launches(step, passes)
        elif isinstance(step.operation, op.Launch | op.Copy | op.Fill):
            yield step, passes


def _some_passes(loop: op.Loop, outer: Mapping[str, Any]) -> list[dict[str, Any]]:
    try:
        values = substitute(loop.values, outer)
    except Problem:
        values = None
    if not isinstance(values, range | tuple) or not values:
        return [dict(outer)]
    values = values[: costs.likely_passes(replace(loop, values=values))]
    return [{**outer, loop.index: values[at]} for at in (0, len(values) // 2, -1)]


def _device_time(step: Step, launch: PlayedLaunch, team: Team, target: Target) -> float:
    if not may_be_slower(launch, team):
        return 0
    nbytes = sum(use.stop - use.start for use in uses(step.operation))
    return costs.device_time(launch.mean_items * launch.weight, nbytes, team.groups, target)


def _preamble(module: ir.Module, target: Target) -> str:
    if not any(call.name.startswith("pipeline_") for call in find(module, ir.BuiltinCall)):
        return ""
    return "#define PIPELINE_PTX\n" * target.has_ptx + _WAITING.read_text(encoding="utf-8")


def _parameter(variable: ir.Variable) -> Parameter:
    return Parameter(variable.name, "global" if isinstance(variable.type, Pointer) else "value", None, "")
