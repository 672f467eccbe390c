"""A stage of a tiled run, and the graph that its tiles run on each visit."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import NamedTuple

from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.tiles.cuts import AxisCut
from pipeline.tiles.cuttable import Cuts
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.planning.arranging import Group, needed_for
from pipeline.tiles.planning.dataflow import Dataflow, Node, Version
from pipeline.tiles.planning.sizing import Sizing

UNCUT = Sizing((), (), 1.0, ())


class TileGraph(NamedTuple):
    """Any other input or output of the graph is a task's part."""

    graph: Graph
    loads: Mapping[str, Version]  # by input
    stores: Mapping[str, Version]  # by output


@dataclass(frozen=True, eq=False)
class Stage:
    """A sweep over tiles or, with no cuts, tasks that run once on whole buffers. Stages meet only on the host."""

    group: Group
    sizing: Sizing
    may_fold: bool = True  # a folded loop keeps its variables to itself, unless its own graph reads them

    @property
    def cuts(self) -> tuple[AxisCut, ...]:
        return self.sizing.cuts

    @property
    def tile_count(self) -> int:
        return prod(cut.count for cut in self.cuts)

    def cuts_of(self, node: Node) -> Cuts:
        pairs = zip(self.sizing.shared, self.cuts, strict=True)
        return {shared.directions[node]: cut for shared, cut in pairs if node in shared.directions}

    @cached_property
    def joiners(self) -> dict[Node, int]:
        """The tasks that withhold results, each with its number of visits."""
        withholding = (node for node in self.group.nodes if any(each.withholds for each in self.cuts_of(node)))
        return {node: node.cuttable.visits(self.cuts_of(node)) for node in withholding if node.cuttable}

    @cached_property
    def needed_visits(self) -> list[int]:
        return [visit for visit in range(max(self.joiners.values(), default=1)) if self.nodes_on(visit)]

    @cached_property
    def joined(self) -> frozenset[Version]:
        """The goals that the host makes from parts."""
        names = {node: node.cuttable.joined(self.cuts_of(node)) for node in self.joiners if node.cuttable}
        return frozenset(Version(name, node.number) for node in names for name in names[node]) & {*self.group.goals}

    def stored_on(self, visit: int) -> list[Version]:
        """The goals whose cores the tiles write."""
        last = {node.number: visits - 1 for node, visits in self.joiners.items()}
        return [goal for goal in self.group.goals if goal not in self.joined and last.get(goal.writer, 0) == visit]

    def nodes_on(self, visit: int) -> tuple[Node, ...]:
        goals = self.stored_on(visit)
        roots = {node for node, visits in self.joiners.items() if visit < visits and self._is_wanted(node, visit)}
        roots |= {node for node in self.group.nodes if node.always_runs and not visit}
        return needed_for(self.group.nodes, goals, roots)

    def _is_wanted(self, node: Node, visit: int) -> bool:
        """A last visit that only fills windows is of no use if nothing reads those."""
        assert node.cuttable is not None
        windows = {name for name, _ in node.writes} - node.cuttable.joined(self.cuts_of(node))
        is_last = visit == self.joiners[node] - 1
        return not (visit and is_last and windows)

    def tile_graph(self, whole: Graph, flow: Dataflow, visit: int) -> TileGraph:
        """`whole` has the targets that it is for."""
        draft, nodes, goals = TileDraft(whole, self.cuts, visit), self.nodes_on(visit), self.stored_on(visit)
        last_writers = {name: node for node in nodes for name, _ in node.writes}
        held: dict[str, Version | None] = {}
        loads, stores = {}, {}
        for node in nodes:
            draft.task, draft.origin = node.number, node.operation.origin
            plain = op.Origin(draft.origin.name, draft.origin.place, device=draft.origin.device)
            for version in (each for each in node.reads if held.get(each.buffer) != each):
                window = draft.buffer(version.buffer)
                if flow.is_zeros(version):
                    draft.add(op.Fill(plain, window.view))
                elif window.name in held:
                    loads[name := _name_of(version)] = version
                    draft.upload(name, arrived := draft.temporary(window.element, window.shape, zeroed=False))
                    draft.add(op.Copy(plain, arrived, window.view))
                else:
                    loads[name := _name_of(version)] = version
                    draft.upload(name, window.view)
                held[version.buffer] = version
            draft.add(*(op.Fill(plain, draft.buffer(name).view) for name in node.buffers if name not in held))
            self._add(draft, node)
            held = dict.fromkeys(node.buffers) | held | {version.buffer: version for version in node.writes}
            for goal in (each for each in node.writes if each in goals):
                view = kept = draft.buffer(goal.buffer).view
                if last_writers[goal.buffer] is not node or self._is_loaded_later(goal.buffer, node, nodes):
                    kept = draft.temporary(view.element, draft.buffer(goal.buffer).shape, zeroed=False)
                    draft.add(op.Copy(plain, view, kept))
                stores[name := _name_of(goal)] = goal
                draft.download(name, kept)
        return TileGraph(draft.graph(), loads, stores)

    @staticmethod
    def _is_loaded_later(name: str, writer: Node, nodes: tuple[Node, ...]) -> bool:
        return any(read.buffer == name and read.writer > writer.number for node in nodes for read in node.reads)

    def _add(self, draft: TileDraft, node: Node) -> None:
        if node.cuttable and (cuts := self.cuts_of(node)):
            draft.margins = {
                (version.buffer, cut.number): shared.margins[version]
                for shared, cut in zip(self.sizing.shared, self.cuts, strict=True)
                for version in node.reads
                if version in shared.margins
            }
            node.cuttable.add_to(draft, cuts)
        elif isinstance(node.operation, op.StepUse):
            draft.add_step(node.operation)
        else:
            draft.add(_with_steps_lowered(node.operation, draft))


def _with_steps_lowered(operation: op.Operation, draft: TileDraft) -> op.Operation:
    if not isinstance(operation, op.Loop):
        return operation
    outer, draft.operations = draft.operations, []
    for inner in operation.body:
        if isinstance(inner, op.StepUse):
            draft.add_step(inner)
        else:
            draft.add(_with_steps_lowered(inner, draft))
    body, draft.operations = tuple(draft.operations), outer
    return replace(operation, body=body)


def _name_of(version: Version) -> str:
    return f"{version.buffer}@{version.writer}"
