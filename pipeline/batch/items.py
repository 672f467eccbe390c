"""A batch's items on one device: from their input files to their output files."""

from __future__ import annotations

from collections.abc import Generator, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from pipeline import formats
from pipeline.batch.engine import Engine, Shaped, problems_at
from pipeline.batch.flow import Done, Flow
from pipeline.batch.stacks import Readers, Writers
from pipeline.diagnostics import Problem
from pipeline.dtypes import Array
from pipeline.formats import DataPath, Header
from pipeline.ir.batch import Batch, Item
from pipeline.ir.graph import Graph
from pipeline.job import resolve_on
from pipeline.resolve import Request
from pipeline.runtime.feeds import Feed, FileFeed, SliceFeed
from pipeline.runtime.held import Held

# A carried buffer's name, with the values of the keys that its output path names.
StateKey = tuple[str, tuple[Any, ...]]


@dataclass(frozen=True)
class Assignment:
    """A spec to run as a batch. `request.batch` is set."""

    spec: Path
    request: Request
    tuned: bool = True

    @property
    def batch(self) -> Batch:
        assert self.request.batch is not None
        return self.request.batch

    @cached_property
    def _positions(self) -> dict[str, dict[Any, int]]:
        gathering = {stream.slice for stream in self.batch.outputs.values() if stream.slice}
        return {key: {value: n for n, value in enumerate(self.batch.keys[key].values)} for key in gathering}

    def position(self, item: Item, key: str) -> int:
        return self._positions[key][item[key]]

    def inputs(self, item: Item) -> dict[str, DataPath]:
        return {name: stream.path.at(item) for name, stream in self.batch.inputs.items() if stream.path}

    def outputs(self, item: Item) -> dict[str, DataPath]:
        """The files that an item writes, or writes a slice of."""
        streams = self.batch.outputs.items()
        return {
            name: stream.path.at(item) for name, stream in streams if stream.path and name not in self.batch.carried
        }

    def state_key(self, name: str, item: Item) -> StateKey:
        stream = self.batch.outputs.get(name)
        named = stream.path.keys if stream and stream.path else ()
        return name, tuple(value for key, value in item.items() if key in named)


class Computed(NamedTuple):
    graph: Graph
    results: dict[str, Any]
    states: Mapping[StateKey, Any]  # of the carried buffers, as this item left them


@dataclass
class ItemRunner:
    """With no `writers`, nothing is written and each item's results are given as arrays."""

    assignment: Assignment
    engine: Engine
    writers: Writers | None
    states: dict[StateKey, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._readers = Readers()
        self.flow = Flow(self._load, self._compute, self._store)

    def run(self, items: Iterable[Item], keep_going: bool) -> Generator[Done, None, None]:
        return self.flow.run(items, self.engine.depth, keep_going)

    def shaped(self, item: Item, paths: Mapping[str, DataPath]) -> Shaped:
        assignment, batch = self.assignment, self.assignment.batch
        layouts = tuple(self._layout(name, path) for name, path in paths.items())
        key = (layouts, tuple(item[name] for name in batch.fixed))

        def resolve() -> Graph:
            request = replace(assignment.request, item=item)
            return resolve_on(self.engine.machine, assignment.spec, request, assignment.tuned).complete()

        return self.engine.shaped(key, set(paths), resolve)

    def _layout(self, name: str, path: DataPath) -> Hashable:
        """All of an input that a plan depends on."""
        stream = self.assignment.batch.inputs[name]
        assert stream.path is not None
        with problems_at(stream.path.place):
            header: Header | None = self._readers[path].header if stream.slice else formats.probe(path)
            try:
                return header or path.file.stat().st_size
            except OSError as error:
                raise Problem("input-missing", f"cannot read {path}: {error.strerror}", "check the file") from None

    def _load(self, item: Item, _: None) -> tuple[Shaped, dict[str, Any]]:
        paths = self.assignment.inputs(item)
        shaped = self.shaped(item, paths)
        feeds: dict[str, Feed] = {}
        for name, path in paths.items():
            buffer, key = shaped.graph.buffers[name], self.assignment.batch.inputs[name].slice
            feeds[name] = SliceFeed(buffer, self._readers[path], item[key]) if key else FileFeed(buffer, path)
        return shaped, self.engine.upload(shaped, feeds)

    def _compute(self, item: Item, loaded: tuple[Shaped, dict[str, Any]]) -> Computed:
        shaped, inputs = loaded
        keys = [self.assignment.state_key(name, item) for name in self.assignment.batch.carried]
        for key in keys:
            if key in self.states:
                self._check_state(shaped.graph, key)
                inputs[key[0]] = self.states[key]
        results = self.engine.compute(shaped, inputs, dict(item))
        states = {key: results[key[0]] for key in keys}
        self.states.update(states)
        return Computed(shaped.graph, results, states)

    def _check_state(self, graph: Graph, key: StateKey) -> None:
        state, buffer = self.states[key], graph.buffers[key[0]]
        if isinstance(state, Held):
            fits = (state.buffer.element, state.buffer.shape) == (buffer.element, buffer.shape)
        else:
            fits = state.shape[: len(buffer.shape)] == buffer.shape
        if not fits:
            with problems_at(buffer.place):
                message = f'"{buffer.name}" has carry, but this item would give it another type or shape'
                raise Problem("input-shape", message, "run the items of each shape as a batch of their own")

    def _store(self, item: Item, computed: Computed) -> Computed:
        graph, batch = computed.graph, self.assignment.batch
        if self.writers is None:
            return computed._replace(results=self.engine.copied(computed.results, graph.place))
        paths = self.assignment.outputs(item)
        place = graph.outputs[next(iter(paths))].place if paths else graph.place
        with self.engine.opened({name: computed.results[name] for name in paths}, place) as arrays:
            files: list[tuple[DataPath, Array]] = []
            for name, path in paths.items():
                if key := batch.outputs[name].slice:
                    self.writers.write(
                        path, self.assignment.position(item, key), len(batch.keys[key].values), arrays[name]
                    )
                else:
                    files.append((path, arrays[name]))
            formats.save(files, {path: graph.outputs[name].columns for name, path in paths.items()})
        return computed._replace(results={})

    def close(self) -> None:
        self.states.clear()
        self._readers.close()
        self.engine.close()
