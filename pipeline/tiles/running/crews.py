"""What runs the tiles of a visit."""

from __future__ import annotations

from collections.abc import Generator, Sequence
from contextlib import closing
from typing import Protocol

from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.engine.job import Job
from pipeline.expr.values import Variables
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tiles.cuts import Tile
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.visits import VisitRunner


class TileCrew(Protocol):
    effort: DeviceWork

    def run(
        self, stage: int, visit: int, tiles: Sequence[Tile], variables: Variables
    ) -> Generator[ItemOutcome, None, None]:
        """Each tile's outcome, in any order. A stage with no cuts updates `variables`."""


class OneDevice:
    def __init__(self, stores: Stores, machine: OpenCLMachine, job_type: type[Job] = Job) -> None:
        self._stores, self._machine, self._job_type = stores, machine, job_type
        self.effort = DeviceWork()

    def run(
        self, stage: int, visit: int, tiles: Sequence[Tile], variables: Variables
    ) -> Generator[ItemOutcome, None, None]:
        whole = self._stores.plan.graph
        runner = VisitRunner(self._stores, whole, self._machine, stage, visit, variables, self._job_type)
        with closing(runner), closing(runner.run(tiles)) as outcomes:
            yield from outcomes
            variables.update(runner.variables)
            effort, built = runner.effort(), self.effort.build_seconds
            self.effort.add(effort)
            self.effort.build_seconds = built + effort.build_seconds
