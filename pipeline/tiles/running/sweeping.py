"""Take a tiled plan through its stages."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass

from pipeline.engine.errors import problems_at
from pipeline.expr.values import Variables
from pipeline.tiles.cuts import tiles_of
from pipeline.tiles.planning.dataflow import Node, Version
from pipeline.tiles.running.crews import TileCrew
from pipeline.tiles.running.folders import check_disks
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.visits import parts_of


@dataclass
class TileCounts:
    """Each visit to a tile counts. Stages with no cuts do not."""

    total: int
    done: int = 0


class Sweeping:
    def __init__(self, stores: Stores) -> None:
        self._stores, self._plan = stores, stores.plan
        self.tally = TileCounts(
            sum(stage.tile_count * len(stage.needed_visits) for stage in self._plan.stages if stage.cuts)
        )
        self.variables: Variables = dict(self._plan.graph.item)

    def run(self, crew: TileCrew, on_tile: Callable[[TileCounts], None] = lambda tally: None) -> None:
        """Afterwards the stores hold every output."""
        stores, last_reads = self._stores, self._stores.last_reads()
        with problems_at(self._plan.graph.place):
            check_disks(stores.disk_needs())
            for version in filter(stores.is_drawn, last_reads):
                stores.draw(version)
            for number, stage in enumerate(self._plan.stages):
                for visit in stage.needed_visits:
                    self._visit(crew, number, visit, on_tile)
                shutil.rmtree(parts_of(stores, number).folder, ignore_errors=True)
                for version in (version for version, last in last_reads.items() if last == number):
                    stores.drop(version)

    def _visit(self, crew: TileCrew, number: int, visit: int, on_tile: Callable[[TileCounts], None]) -> None:
        stage = self._plan.stages[number]
        for goal in stage.stored_on(visit):
            self._stores.create(goal)
        with closing(crew.run(number, visit, list(tiles_of(stage.cuts)), self.variables)) as outcomes:
            for outcome in outcomes:
                if outcome.error:
                    raise outcome.error
                self.tally.done += bool(stage.cuts)
                on_tile(self.tally)
        for node in (node for node in stage.nodes_on(visit) if node in stage.joiners):
            with problems_at(node.operation.origin.place):
                self._join(number, visit, node)

    def _join(self, number: int, visit: int, node: Node) -> None:
        stores, parts = self._stores, parts_of(self._stores, number)
        begun = set()
        assert node.cuttable is not None
        for name, array, box in node.cuttable.join(parts.visit(node, visit, self.variables, visit)):
            version = Version(name, node.number)
            if version not in node.writes:
                parts.keep_note(node, name, array)
            elif version in self._plan.stages[number].joined and box is None:
                stores.keep_start(version, array)
            elif version in self._plan.stages[number].joined and box is not None:
                if version not in begun:
                    stores.create(version)
                    begun.add(version)
                stores.writer(version).write(box, array)
