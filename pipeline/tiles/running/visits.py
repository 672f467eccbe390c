"""One visit to the tiles of a stage, on one device. Reading, computing and writing overlap."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Generator, Iterable
from dataclasses import replace
from typing import Any

from pipeline.engine.effort import DeviceWork
from pipeline.engine.errors import problems_at
from pipeline.engine.flow import Flow, FlowLimits, ItemOutcome, one_by_one
from pipeline.engine.job import Job
from pipeline.expr.values import Variables
from pipeline.ir.graph import Buffer
from pipeline.ir.operations import Upload
from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.runtime.execute.executor import HeldOutputs
from pipeline.runtime.execute.state import Counts
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory.feeds import ArrayFeed, Feed
from pipeline.runtime.memory.held import HeldArray, on_host
from pipeline.runtime.memory.transfers import transfer_errors
from pipeline.support.dtypes import Array, host_layout
from pipeline.tiles.cuts import Tile
from pipeline.tiles.drafts import part_name
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.planning.sizing import IN_FLIGHT
from pipeline.tiles.running.parts import Parts
from pipeline.tiles.running.readers import PaddedReader
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.windows import WindowFeed, write_core


def parts_of(stores: Stores, stage: int, plan: TiledPlan | None = None) -> Parts:
    return Parts((plan or stores.plan).stages[stage], stores.folders.temporary / f"stage{stage}", stores.save)


class VisitRunner:
    """`plan` is the machine's own, and has the outline of the stores' plan."""

    def __init__(
        self,
        stores: Stores,
        plan: TiledPlan,
        machine: OpenCLMachine,
        stage: int,
        visit: int,
        variables: Variables,
        job_type: type[Job] = Job,
    ) -> None:
        started = time.perf_counter()
        self._stores, self._machine, self._numbers = stores, machine, (stage, visit)
        self._stage, self._parts = plan.stages[stage], parts_of(stores, stage, plan)
        self.variables = variables
        self._work = self._stage.tile_graph(plan.graph, plan.flow, visit)
        graph = self._work.graph
        self._job = job_type(graph, machine, plan.options_for(self._stage))
        # With several devices, only the plan knows where a buffer goes. The simulator takes only one thread.
        targets = graph.targets
        self._holds = bool(self._stage.cuts) and len(targets) == 1 and not targets[DEFAULT_DEVICE].is_simulator
        self._buffers = {
            each.data: graph.buffers[each.view.buffer] for each in graph.operations if isinstance(each, Upload)
        }
        self._visits = {
            node: self._parts.visit(node, visit, variables, visit - 1)
            for node in self._stage.nodes_on(visit)
            if node in self._stage.joiners
        }
        self._counts, self._done = Counts(), 0
        self._flow = Flow(one_by_one(self._load), self._compute, one_by_one(self._store), traced=True)
        self._build_seconds = time.perf_counter() - started
        self._shared: dict[str, Any] = {}

    def run(self, tiles: Iterable[Tile]) -> Generator[ItemOutcome, None, None]:
        """A tile that comes out with no error has been written."""
        first = Tile(0, self._stage.cuts, (0,) * len(self._stage.cuts))
        for name, version in self._work.loads.items():
            if self._holds and name not in self._shared and not any(version.buffer in cut.axes for cut in first.cuts):
                self._shared[name] = self._loaded(name, first)
        return self._flow.run(tiles, FlowLimits(depth=IN_FLIGHT, storing=IN_FLIGHT - 1))

    def _load(self, tile: Tile, _: None) -> dict[str, Any]:
        inputs = {name: self._loaded(name, tile) for name in self._work.loads if name not in self._shared}
        for node, visit in self._visits.items():
            assert node.cuttable is not None
            for key, array in node.cuttable.given(visit, tile.first_with(node.buffers)).items():
                if buffer := self._buffers.get(name := part_name(node.number, key)):
                    inputs[name] = self._given(buffer, array)
        return inputs | self._shared

    def _given(self, buffer: Buffer, array: Array) -> Feed | HeldArray:
        """A table has room for the worst case, and is mostly far shorter."""
        if self._holds and array.size:
            return self._uploaded(ArrayFeed(replace(buffer, shape=(len(array), *buffer.shape[1:])), array), buffer)
        reader = PaddedReader(host_layout(buffer.element, buffer.shape)[1], array)
        return WindowFeed(buffer, reader, list(map(range, buffer.shape)))

    def _loaded(self, name: str, tile: Tile) -> Feed | HeldArray:
        version, buffer = self._work.loads[name], self._buffers[name]
        with problems_at(buffer.place):
            window = tile.window_of(version.buffer, self._stores.buffer(version).shape)
            feed = WindowFeed(buffer, self._stores.reader(version), window)
            return self._uploaded(feed, buffer) if self._holds and buffer.nbytes and not buffer.image else feed

    def _uploaded(self, feed: Feed, buffer: Buffer) -> HeldArray:
        pool = self._machine.buffer_pool
        held = HeldArray(pool.allocate(DEFAULT_DEVICE, buffer.nbytes), buffer, pool, DEFAULT_DEVICE)
        with transfer_errors():
            pool.transfers(DEFAULT_DEVICE).upload(feed, held.region._replace(row_bytes=feed.buffer.nbytes))
        self._counts.moved(to_device=1)
        return held

    def _compute(self, tile: Tile, inputs: dict[str, Any]) -> dict[str, Any]:
        executor = self._job.executor
        holding = HeldOutputs(self._machine.buffer_pool, executor.output_names) if self._holds else None
        result = executor.run(inputs, variables=self.variables | tile.variables(), holding=holding)
        inputs.clear()  # so that the next tile can have their memory
        self._counts.launches += result.launches
        self._counts.moved(result.to_device, result.to_host)
        if not self._stage.cuts:
            self.variables = dict(executor.state.variables)
        return result.outputs

    def _store(self, tile: Tile, results: dict[str, Any]) -> None:
        while results:
            name, result = results.popitem()
            self._counts.moved(to_host=isinstance(result, HeldArray))
            with problems_at(self._work.graph.outputs[name].place):
                if (version := self._work.stores.get(name)) is None:
                    self._parts.keep(self._numbers[1], tile, name, on_host(result))
                elif tile.first_with([version.buffer]) == tile:
                    shape = self._stores.buffer(version).shape
                    within, box = tile.core_in_window(version.buffer, shape), tile.core_box(version.buffer, shape)
                    write_core(result, within, self._stores.writer(version), box)
        self._done += bool(self._stage.cuts)

    def effort(self) -> DeviceWork:
        """Tiles that are read at once share the same threads, so a stage's time is that in which any was at work."""
        stage, visit = self._numbers
        spans = [
            span._replace(first={"stage": stage + 1, "visit": visit + 1, "tile": span.first.number + 1})  # type: ignore[attr-defined]
            for span in self._flow.spans
        ]
        times = {clock.name: 0.0 for clock in self._flow.times}
        ends = dict.fromkeys(times, 0.0)
        for span in sorted(spans, key=lambda span: span.start):
            stop = max(ends[span.stage], span.start + span.seconds)
            times[span.stage] += stop - max(ends[span.stage], span.start)
            ends[span.stage] = stop
        counts, device = self._counts, self._machine.devices[DEFAULT_DEVICE].name
        done = Counter({device: self._done})
        return DeviceWork(
            done, times, counts.launches, counts.to_device, counts.to_host, 0, 1, self._build_seconds, spans
        )

    def close(self) -> None:
        self._shared.clear()
        self._job.close()
        self._machine.buffer_pool.close()
