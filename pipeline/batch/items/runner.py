"""A batch's items on one device: from their input files to their output files."""

from __future__ import annotations

from collections.abc import Generator, Iterable
from typing import TYPE_CHECKING, Any

from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.items.reading import ItemReader
from pipeline.batch.items.writing import Computed, ItemWriter
from pipeline.diagnostics import Problem
from pipeline.engine.errors import error_at
from pipeline.engine.flow import Flow, ItemOutcome
from pipeline.engine.stages import Engine, Loaded
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.runtime.memory.held import HeldArray, on_host

if TYPE_CHECKING:
    from pipeline.batch.items.tiled import TiledItems


class ItemRunner:
    def __init__(self, assignment: Assignment, engine: Engine) -> None:
        self.assignment = assignment
        self.engine = engine
        self.states: dict[StateKey, Any] = {}
        self.tiled: TiledItems | None = None
        self._reader = ItemReader(assignment, engine)
        self._writer = ItemWriter(assignment, engine)
        self.flow = Flow(self._reader.load, self._compute, self._writer.store, assignment.traced)

    def run(
        self, items: Iterable[Item], writers: StackWriters | None, states: dict[StateKey, Any], keep_going: bool
    ) -> Generator[ItemOutcome, None, None]:
        self._writer.stacks, self.states = writers, states
        return self.flow.run(items, self.engine.limits, keep_going)

    def _compute(self, item: Item, loaded: Loaded) -> Computed:
        specialization, inputs = loaded.specialization, {**loaded.inputs, **loaded.spare}
        keys = [self.assignment.state_key(name, item) for name in self.assignment.batch.carried]
        for key in keys:
            if key in self.states:
                self._check_state(specialization.graph, key)
                inputs[key[0]] = self.states[key]
        if specialization.fits:
            graph, results = specialization.graph, self.engine.compute(specialization, inputs, dict(item))
        else:
            graph, results = self._in_tiles(item, inputs)
        states = {key: results[key[0]] for key in keys}
        self.states.update(states)
        return Computed(graph, results, states)

    def _in_tiles(self, item: Item, states: dict[str, Any]) -> tuple[Graph, dict[str, Any]]:
        from pipeline.batch.items.tiled import TiledItems  # most batches have no need of it

        self.tiled = self.tiled or TiledItems(self.assignment, self.engine)
        arrays = {name: on_host(state) for name, state in states.items()}
        return self.tiled.run(item, arrays, writes=self._writer.stacks is not None)

    def _check_state(self, graph: Graph, key: StateKey) -> None:
        state, buffer = self.states[key], graph.buffers[key[0]]
        if isinstance(state, HeldArray):
            fits = (state.buffer.element, state.buffer.shape) == (buffer.element, buffer.shape)
        else:
            fits = state.shape[: len(buffer.shape)] == buffer.shape
        if not fits:
            message = f'"{buffer.name}" has carry, but this item would give it another type or shape'
            problem = Problem("input-shape", message, "run the items of each shape as a batch of their own")
            raise error_at(problem, buffer.place)

    def close(self) -> None:
        self.states.clear()
        self._reader.close()
        self.engine.close()
