"""Take a tiled plan through its stages, from wherever an earlier run has stopped."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import closing

from pipeline.engine.errors import problems_at
from pipeline.tiles.cuts import tiles_of
from pipeline.tiles.planning.dataflow import Node, Version
from pipeline.tiles.running.crews import TileCrew
from pipeline.tiles.running.folders import check_disks
from pipeline.tiles.running.headway import Headway
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.visits import parts_of


class Sweeping:
    """Whatever `headway` has not been told is finished can be done again."""

    def __init__(self, stores: Stores, headway: Headway) -> None:
        self._stores, self._plan, self._headway = stores, stores.plan, headway
        self._last_reads = stores.last_reads()
        self._cleared = 0  # stages whose files have been dropped

    def run(self, crew: TileCrew, on_tile: Callable[[], None] = lambda: None) -> None:
        """Afterwards the stores hold every output."""
        stores, headway = self._stores, self._headway
        with problems_at(self._plan.graph.place):
            self._drop_unneeded()
            check_disks(stores.disk_needs(headway.stage), stores.unpacking_need(headway.stage))
            if not headway.has_drawn:
                for version in filter(stores.is_drawn, self._last_reads):
                    stores.draw(version)
                headway.finish_drawing()
            for number, visit in headway.visits[headway.finished :]:
                self._visit(crew, number, visit, on_tile)
                headway.finish_visit()
                self._drop_unneeded()

    def _drop_unneeded(self) -> None:
        finished = range(self._cleared, self._headway.stage)
        versions = [version for version, last in self._last_reads.items() if last in finished]
        if any(self._plan.stages[number].joiners for number in finished) or any(map(self._stores.is_own, versions)):
            self._headway.prepare_to_drop()
        for number in finished:
            shutil.rmtree(parts_of(self._stores, number).folder, ignore_errors=True)
        for version in versions:
            self._stores.drop(version)
        self._cleared = finished.stop

    def _visit(self, crew: TileCrew, number: int, visit: int, on_tile: Callable[[], None]) -> None:
        stage, headway = self._plan.stages[number], self._headway
        for goal in () if headway.tiles else stage.stored_on(visit):
            self._stores.create(goal)
        if tiles := [tile for tile in tiles_of(stage.cuts) if tile.number not in headway.tiles]:
            with closing(crew.run(number, visit, tiles, headway.variables)) as outcomes:
                for outcome in outcomes:
                    if outcome.error:
                        raise outcome.error
                    if stage.cuts:
                        headway.finish_tile(outcome.item.number)
                        on_tile()
            assert not stage.cuts or len(headway.tiles) == stage.tile_count, "a crew has passed over a tile"
        parts_of(self._stores, number).forget_notes(visit)
        for node in (node for node in stage.nodes_on(visit) if node in stage.joiners):
            with problems_at(node.operation.origin.place):
                self._join(number, visit, node)

    def _join(self, number: int, visit: int, node: Node) -> None:
        stores, parts = self._stores, parts_of(self._stores, number)
        begun = set()
        assert node.cuttable is not None
        for name, array, box in node.cuttable.join(parts.visit(node, visit, self._headway.variables, visit)):
            version = Version(name, node.number)
            if version not in node.writes:
                parts.keep_note(visit, node, name, array)
            elif version in self._plan.stages[number].joined and box is None:
                stores.keep_start(version, array)
            elif version in self._plan.stages[number].joined and box is not None:
                if version not in begun:
                    stores.create(version)
                    begun.add(version)
                stores.writer(version).write(box, array)
