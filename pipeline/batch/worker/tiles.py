"""A worker's part in a tiled run. It writes its tiles into the files that the sender has begun."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from pipeline.batch.worker.parcel import Shipment, under
from pipeline.batch.worker.stations import ChunkResult, Station
from pipeline.diagnostics import RunError
from pipeline.engine.errors import problems_at
from pipeline.engine.flow import ItemOutcome
from pipeline.engine.job import resolve_on
from pipeline.expr.values import Variables
from pipeline.formats import DataPath
from pipeline.frontend.resolve import Request
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tiles.cuts import tiles_of
from pipeline.tiles.members import can_share_stores, plan_with_outline
from pipeline.tiles.planning.room import Room
from pipeline.tiles.running.crews import Member, SharedVisit
from pipeline.tiles.running.folders import WorkFolders
from pipeline.tiles.running.stores import Stores


@dataclass(frozen=True)
class ShippedTiles(Shipment):
    spec: Path
    request: Request
    tuned: bool
    room: Room
    outline: str
    paths: Mapping[str, DataPath]
    work_folders: WorkFolders


class Lot(NamedTuple):
    """Some tiles of a visit, by number."""

    stage: int
    visit: int
    tiles: Sequence[int]
    variables: Variables


class TileStation(Station):
    def __init__(self, parcel: ShippedTiles, name: object, scratch: str) -> None:
        super().__init__(parcel, name, scratch)
        with self.at_work():
            first, *others = (self._member(parcel, machine) for machine in self.machines)
        self._members = [first, *(other for other in others if can_share_stores(other.plan, first.plan))]
        self._stores = Stores(first.plan, {}, parcel.paths, parcel.work_folders)
        self._visit: SharedVisit | None = None

    def _member(self, parcel: ShippedTiles, machine: OpenCLMachine) -> Member:
        # The sender may not have had this device, and so its tuning.
        for tuned in dict.fromkeys([parcel.tuned, False]):
            graph = resolve_on(machine, under(self.root, parcel.spec), parcel.request, tuned).complete()
            if plan := plan_with_outline(graph, parcel.options, parcel.room, parcel.outline):
                return Member(machine, plan)
        raise RunError(
            f"the worker {self.name} would cut the work differently from the others\n"
            "  help: give all workers the same release of pipeline, and one kind of device or a --memory-limit"
        )

    def run(self, lot: Lot, is_wanted: Callable[[], bool]) -> ChunkResult:
        """Each outcome has its tile's number, and the host's variables as the tile left them."""
        stores, numbers = self._stores, set(lot.tiles)
        if self._visit is None or self._visit.numbers != (lot.stage, lot.visit):
            self._end_visit()
            self._visit = SharedVisit(stores, self._members, lot.stage, lot.visit, lot.variables)
        tiles = [tile for tile in tiles_of(stores.plan.stages[lot.stage].cuts) if tile.number in numbers]
        done = []
        with self.at_work(), problems_at(stores.plan.graph.place):
            with closing(self._visit.run(tiles)) as outcomes:
                for tile, _, error in outcomes:
                    done.append((tile.number, error))
                    if not is_wanted():
                        break
            stores.flush()  # another machine may read them next, and the sender's record vouches for them
        variables = self._visit.variables
        return self.report([ItemOutcome(number, variables, error) for number, error in done], self._visit.effort())

    def _end_visit(self) -> None:
        if self._visit:
            self._visit.close()
        self._stores.let_go_of_written()

    def close(self) -> None:
        self._end_visit()
        self._stores.close()
        super().close()
