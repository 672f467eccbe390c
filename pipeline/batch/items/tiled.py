"""Items that are too large for the device. Each is a tiled run of its own."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace

from pipeline.batch.assignment import Assignment
from pipeline.engine.effort import DeviceWork
from pipeline.engine.job import resolve_on
from pipeline.engine.stages import Engine
from pipeline.formats import DataPath
from pipeline.ir import operations as op
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph, Input, Output
from pipeline.support.dtypes import Array
from pipeline.support.notices import notify
from pipeline.tiles.opening import held_whole, tiled_plan
from pipeline.tiles.running.passing import run_in_passing


class TiledItems:
    """`effort` amends the batch's own, to which all of an item's run is computing."""

    def __init__(self, assignment: Assignment, engine: Engine) -> None:
        self._assignment, self._engine = assignment, engine
        self._has_told = False
        self.effort = DeviceWork()

    def run(self, item: Item, states: Mapping[str, Array], writes: bool) -> tuple[Graph, dict[str, Array]]:
        """If it `writes`, the item's own files are written, and only the other results are given."""
        started, assignment, engine = time.perf_counter(), self._assignment, self._engine
        request = replace(assignment.request, item=item, keeps_steps=True)
        graph = resolve_on(engine.machine, assignment.spec, request, assignment.tuned).complete()
        inputs = {_state_key(name): state for name, state in states.items()}
        plan = tiled_plan(_carrying(graph, assignment.batch.carried, states), engine.options, inputs)
        for note in () if self._has_told else held_whole(plan):
            notify(f"note: {note}")
            self._has_told = True
        paths = self._whole_files(item) if writes else {}
        streams = assignment.batch.outputs.values() if writes else ()
        near = [stream.path.at(item) for stream in streams if stream.path]
        engine.close()  # the tiles may need all of the device
        result = run_in_passing(plan, engine.machine, inputs, paths, spills_near=near, job_type=engine.job_type)
        self._count(item, result.effort, time.perf_counter() - started)
        self.effort.tiles = max(self.effort.tiles, plan.tile_count)
        self.effort.device_bytes = max(self.effort.device_bytes, plan.device_bytes)
        return graph, {name: array for name, array in result.arrays.items() if name not in paths}

    def _whole_files(self, item: Item) -> dict[str, DataPath]:
        """A member of a file needs a checksum for the record, which only the batch's own writer takes."""
        streams, own = self._assignment.batch.outputs, self._assignment.own_files(item)
        return {name: path for name, path in own.items() if not path.member and not streams[name].gathers}

    def _count(self, item: Item, effort: DeviceWork, seconds: float) -> None:
        stages = dict.fromkeys(("reading", "computing", "writing"), 0.0) | effort.stages
        stages["computing"] -= seconds
        spans = [span._replace(first={**item, **span.first}) for span in effort.spans if self._assignment.traced]
        self.effort.add_later(replace(effort, devices=Counter(), stages=stages, spans=spans, plans=1))


def _state_key(name: str) -> str:
    return f"{name} as carried"


def _carrying(graph: Graph, carried: tuple[str, ...], states: Mapping[str, Array]) -> Graph:
    """Each carried buffer is an output, and starts from its state if an earlier item has left one."""
    origins = {name: op.Origin(name, graph.buffers[name].place) for name in carried}
    uploads = [op.Upload(origins[name], graph.buffers[name].view, _state_key(name)) for name in states]
    unseen = [name for name in carried if name not in graph.outputs]
    downloads = [op.Download(origins[name], graph.buffers[name].view, name) for name in unseen]
    starts, tasks = graph.operations[: graph.preamble], graph.operations[graph.preamble :]
    return replace(
        graph,
        operations=(*starts, *uploads, *tasks, *downloads),
        preamble=len(starts) + len(uploads),
        buffers={**graph.buffers, **{_state_key(name): graph.buffers[name] for name in states}},
        data={**graph.data, **{_state_key(name): Input(None) for name in states}},
        outputs={**graph.outputs, **{name: Output(None, origins[name].place) for name in unseen}},
    )
