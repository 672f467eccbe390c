"""A tiled plan as text and as JSON."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.diagnostics import listing, size_text
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.report.runs import counted
from pipeline.tiles.cuts import core_shape, window_shape
from pipeline.tiles.planning.dataflow import Node, Version
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.planning.stages import Stage

_STAGES_SHOWN = 12


def tiles_json(plan: TiledPlan) -> dict[str, Any]:
    earlier: set[Node] = set()
    stages = []
    for stage in plan.stages:
        stages.append(_stage_json(plan, stage, earlier))
        earlier.update(stage.group.nodes)
    return {"tiles": plan.tile_count, "device_bytes": plan.device_bytes, "memory": plan.room.memory, "stages": stages}


def _stage_json(plan: TiledPlan, stage: Stage, earlier: set[Node]) -> dict[str, Any]:
    buffers, nodes = plan.graph.buffers, stage.group.nodes
    outputs = {version: download.output for download, version in plan.flow.outputs}
    described: dict[str, Any] = {
        "tasks": _task_names(nodes),
        "recomputed": _task_names(node for node in nodes if node in earlier),
        "joined": _task_names(stage.joiners),
        "reads": _buffer_names(plan, map(plan.flow.stored_as, stage.group.loads)),
        "writes": [outputs[goal] for goal in stage.group.goals if goal in outputs],
        "keeps": _buffer_names(plan, (goal for goal in stage.group.goals if goal not in outputs)),
        "kept_bytes": sum(buffers[goal.buffer].nbytes for goal in stage.group.goals if goal not in outputs),
        "tiles": stage.tile_count,
        "visits": len(stage.needed_visits),
        "repeated_work": stage.sizing.repetition - 1,
        "cut": None,
    }
    if stage.cuts:
        cut = {name for each in stage.cuts for name in each.axes}
        largest = max(buffers.keys() & cut, key=lambda name: (len(buffers[name].shape), buffers[name].nbytes, name))
        shape = buffers[largest].shape
        described["cut"] = {
            "shape": list(shape),
            "core": list(core_shape(largest, shape, stage.cuts)),
            "window": list(window_shape(largest, shape, stage.cuts)),
            "axes": [
                {"axis": each.axes.get(largest), "tiles": each.count, "halo": list(each.halo), "wraps": each.wraps}
                for each in stage.cuts
            ],
        }
    return described


def _task_names(nodes: Iterable[Node]) -> list[str]:
    return list(_tasks(nodes))


def _tasks(nodes: Iterable[Node]) -> dict[str, str]:
    """A library step counts as one task. Where the spec has not named that task, its step is given."""
    tasks = {}
    for origin in (node.operation.origin for node in nodes if not node.operation.origin.starts_buffer):
        name = origin.name.partition("/")[0] if origin.step else origin.name
        tasks[name] = origin.step if re.fullmatch(r"use(_\d+)?", name) else ""
    return tasks


def _buffer_names(plan: TiledPlan, versions: Iterable[Version]) -> list[str]:
    buffers = (plan.graph.buffers[version.buffer] for version in versions)
    return list(dict.fromkeys(buffer.name if buffer.role == "declared" else "a temporary" for buffer in buffers))


def tiles_text(plan: TiledPlan, whole: bool = True) -> str:
    described, device = tiles_json(plan), plan.graph.targets[DEFAULT_DEVICE].name
    stages = described["stages"]
    lines = [
        f"The buffers do not fit in {size_text(plan.room.memory)} of {device}.",
        f"Cut into tiles, they take {counted(plan.sweep_count, 'sweep')} and {size_text(plan.device_bytes)}.",
    ]
    shown = stages if whole else stages[:_STAGES_SHOWN]
    steps = {name: step for stage in plan.stages for name, step in _tasks(stage.group.nodes).items() if step}
    for number, stage in enumerate(shown, 1):
        tasks = [f"{name} (std:{steps[name]})" if name in steps else name for name in stage["tasks"]]
        lines += ["", *_stage_lines(number, stage | {"tasks": tasks})]
    if len(shown) < len(stages):
        lines += ["", f"... and {counted(len(stages) - len(shown), 'more stage')}"]
    return "\n".join(lines)


def _stage_lines(number: int, stage: dict[str, Any]) -> Iterator[str]:
    if cut := stage["cut"]:
        visits = f", each visited {stage['visits']} times" if stage["visits"] > 1 else ""
        yield f"stage {number}: {counted(stage['tiles'], 'tile')} of {cut['core']} from {cut['shape']}{visits}"
        for each in cut["axes"]:
            axis = "an axis of other buffers" if each["axis"] is None else f"axis {each['axis']}"
            halo = "a halo of {} before and {} after".format(*each["halo"]) if any(each["halo"]) else "no halo"
            yield f"  cut         {axis} in {each['tiles']:,}, with {halo}" + ", round the ends" * each["wraps"]
        yield f"  done twice  {stage['repeated_work']:.0%} of the work, in windows of {cut['window']}"
    else:
        yield f"stage {number}: on whole buffers"
    for key in ("tasks", "recomputed", "joined", "reads", "writes", "keeps"):
        if stage[key]:
            remark = f" ({size_text(stage['kept_bytes'])}, in temporary files)" if key == "keeps" else ""
            yield f"  {key:<12}{listing(stage[key])}{remark}"
