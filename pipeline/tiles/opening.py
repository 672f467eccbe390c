"""From a spec that does not fit to its tiled plan."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from pipeline.diagnostics import Problem, SpecError
from pipeline.formats.boxes import check_by_boxes
from pipeline.ir.graph import Graph, is_device_array
from pipeline.planner import Options
from pipeline.support.dtypes import Shape
from pipeline.tiles.inputs import open_input
from pipeline.tiles.planning.plans import TiledPlan, plan_tiles
from pipeline.tiles.planning.room import Room


def tiled_plan(graph: Graph, options: Options, inputs: Mapping[str, Any]) -> TiledPlan:
    """For a graph resolved with `keeps_steps`. `inputs` are the caller's arrays and paths. Raises SpecError."""
    return plan_tiles(graph, options, room_for(graph, inputs))


def room_for(graph: Graph, inputs: Mapping[str, Any]) -> Room:
    room = Room.of(graph, {})
    chunks: dict[str, Shape] = {}
    for name in (name for name in graph.data if name in graph.buffers and room.is_large(graph.buffers[name])):
        given = inputs.get(name)
        if is_device_array(given) or (name not in graph.input_paths and not hasattr(given, "__getitem__")):
            continue
        try:
            reader = open_input(graph, name, given)
        except Problem as problem:
            raise SpecError([problem.at(graph.buffers[name].place)]) from None
        assert reader is not None
        with closing(reader):
            chunks |= {name: reader.chunks} if reader.chunks else {}
    return room._replace(chunks=chunks)


def held_whole(plan: TiledPlan) -> list[str]:
    """A note for each large file whose format has no regions."""
    graph = plan.graph
    files = [(name, path, False) for name, path in graph.input_paths.items()]
    files += [(name, output.path, True) for name, output in graph.outputs.items() if output.path]
    has_rows = {download.output for download, _ in plan.flow.outputs if download.rows}
    large = (file for file in files if plan.room.is_large(graph.buffers[file[0]]) and file[0] not in has_rows)
    return [note for _, path, is_output in large if (note := check_by_boxes(path, is_output))]
