"""How an output that many items add to is stored. Their inputs may differ in spacing."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import cache

from pipeline.batch.assignment import Assignment
from pipeline.batch.opening import input_header, resolve_for
from pipeline.formats import Calibration, DataPath, Storage
from pipeline.formats.calibration import agreed
from pipeline.formats.notes import note_once
from pipeline.formats.registry import format_of
from pipeline.frontend.resolve import Machine
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph


class LastOutputs:
    def __init__(self, assignment: Assignment, graph: Graph, machine: Machine) -> None:
        self._assignment = assignment
        self._graph = graph
        self._machine = machine
        self._header = cache(input_header)
        self._graphs: dict[Hashable, Graph] = {}

    def storage(self, name: str, named: Item, path: DataPath) -> Storage:
        """`named` holds the keys that the output's path names."""
        storage = self._graph.outputs[name].storage
        if not format_of(path).holds_calibration:
            return storage
        found: dict[Calibration, None] = {}
        for item in self._assignment.batch.where(named).items():
            calibration = self._graph_of(item).outputs[name].storage.calibration
            if not calibration and not found:
                return storage._replace(calibration=calibration)  # and no other file need be opened
            found[calibration] = None
        common = agreed(list(found))
        if not common.spacing and any(each.spacing for each in found):
            note_once(f"{path} gets no spacing, since its items differ in theirs", f'give "{name}" a spacing', None)
        return storage._replace(calibration=common)

    def _graph_of(self, item: Item) -> Graph:
        assignment = self._assignment
        if not self._graphs:
            self._graphs[self._key(self._graph.item)] = self._graph
        if (key := self._key(item)) not in self._graphs:
            request = replace(assignment.request, item=item)
            self._graphs[key] = resolve_for(self._machine, assignment.spec, request, assignment.tuned).complete()
        return self._graphs[key]

    def _key(self, item: Item) -> Hashable:
        headers = map(self._header, self._assignment.inputs(item).values())
        return (*headers, *(item[name] for name in self._assignment.batch.fixed))
