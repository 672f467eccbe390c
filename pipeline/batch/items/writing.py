"""The last stage: from an item's results on the device to its files."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from pipeline.batch.assignment import Assignment, StateKey
from pipeline.batch.files.stacks import StackWriters
from pipeline.batch.resume.stamps import array_digest
from pipeline.diagnostics import Place, Problem
from pipeline.engine.errors import error_at, problems_at
from pipeline.engine.flow import Bundle, ItemOutcome, attempt
from pipeline.engine.stages import Engine
from pipeline.formats import DataPath, Saving, StackWriter, Storage, WrittenTemplates
from pipeline.formats.base import PLAIN
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.support.dtypes import Array


class Computed(NamedTuple):
    graph: Graph
    results: dict[str, Any]  # without those that a tiled run has written
    states: Mapping[StateKey, Any]  # of the carried buffers, as this item left them


class Written(NamedTuple):
    states: Mapping[StateKey, Any]
    digests: dict[str, str]  # of the outputs that are members of a file


class ItemWriter:
    """With no `stacks`, nothing is written and each item's results are given as arrays."""

    def __init__(self, assignment: Assignment, engine: Engine) -> None:
        self.stacks: StackWriters | None = None
        self._assignment = assignment
        self._engine = engine
        self._names = list(assignment.written)
        self._members = [
            name
            for name, path in assignment.written.items()
            if path.member and not assignment.batch.outputs[name].slice
        ]
        self._templates = WrittenTemplates()

    def store(self, bundle: Bundle) -> Bundle:
        if self.stacks is None:
            return [attempt(self._copied, before) for before in bundle]
        sound = [before.result for before in bundle if not before.error]
        results = [computed.results[name] for computed in sound for name in self._unwritten(computed)]
        savings: list[Saving] = []
        grown: set[StackWriter] = set()

        def write(item: Item, computed: Computed) -> tuple[Written, Saving, Graph]:
            savings.append(saving := Saving(self._templates))
            own = {name: next(arrays) for name in self._unwritten(computed)}
            self._write(item, computed.graph, own, saving, grown)
            digests = {name: array_digest(own[name]) for name in self._members}
            return Written(computed.states, digests), saving, computed.graph

        try:
            with self._engine.opened(results, self._place(sound[0].graph)) as opened:
                arrays = iter(opened)
                written = [attempt(write, before) for before in bundle]
            # After a power cut, the record must not name a slice that never reached the disk.
            with problems_at(self._place(sound[0].graph)):
                for stack in grown:
                    stack.flush()
            # The disk is at work on them all by now. A rename between two flushes would cost a commit of its own.
            flushed = [self._after(Saving.flush, done) for done in written]
            renamed = [self._after(Saving.rename, done) for done in flushed]
            return [done if done.error else ItemOutcome(done.item, done.result[0], None) for done in renamed]
        finally:
            for saving in savings:
                saving.discard()

    def _unwritten(self, computed: Computed) -> list[str]:
        return [name for name in self._names if name in computed.results]

    def _copied(self, item: Item, computed: Computed) -> Computed:
        return computed._replace(results=self._engine.copied(computed.results, computed.graph.place))

    def _write(
        self, item: Item, graph: Graph, arrays: Mapping[str, Array], saving: Saving, grown: set[StackWriter]
    ) -> None:
        assert self.stacks is not None
        batch = self._assignment.batch
        files: list[tuple[DataPath, Array]] = []
        columns: dict[DataPath, tuple[str, ...]] = {}
        storage: dict[DataPath, Storage] = {}
        try:
            for name, path in self._assignment.outputs(item).items():
                if name not in arrays:
                    continue
                if key := batch.outputs[name].slice:
                    position, count = self._assignment.position(item, key), len(batch.keys[key].values)
                    grown.add(self.stacks.write(path, position, count, arrays[name]))
                elif batch.outputs[name].gathers:
                    from pipeline.formats.tables.gathering import as_rows

                    files.append((path, as_rows(name, arrays[name], graph.outputs[name].columns)))
                else:
                    files.append((path, arrays[name]))
                    if graph.outputs[name].storage != PLAIN:
                        storage[path] = graph.outputs[name].storage
                    if graph.outputs[name].columns:
                        columns[path] = graph.outputs[name].columns
            saving.write(files, columns, storage)
        except Problem as problem:
            raise error_at(problem, self._place(graph)) from None

    def _after(self, step: Callable[[Saving], None], written: ItemOutcome) -> ItemOutcome:
        if not written.error:
            try:
                step(written.result[1])
            except Problem as problem:
                return ItemOutcome(written.item, None, error_at(problem, self._place(written.result[2])))
        return written

    def _place(self, graph: Graph) -> Place:
        return graph.outputs[self._names[0]].place if self._names else graph.place
