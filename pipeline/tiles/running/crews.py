"""What runs the tiles of a visit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Generator, Iterable, Sequence
from contextlib import closing
from typing import NamedTuple, Protocol

from pipeline.engine.effort import DeviceWork
from pipeline.engine.flow import ItemOutcome
from pipeline.engine.job import Job
from pipeline.engine.machines import device_label
from pipeline.engine.sharing import shared_among
from pipeline.expr.values import Variables
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tiles.cuts import Tile
from pipeline.tiles.planning.plans import TiledPlan
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.visits import VisitRunner


class TileCrew(Protocol):
    effort: DeviceWork

    def run(
        self, stage: int, visit: int, tiles: Sequence[Tile], variables: Variables
    ) -> Generator[ItemOutcome, None, None]:
        """Each tile's outcome, in any order. A stage with no cuts updates `variables`."""


class Member(NamedTuple):
    """A device, with its own plan. The plans of a crew's members have one outline."""

    machine: OpenCLMachine
    plan: TiledPlan


class SharedVisit:
    """One visit on the devices of one process. It may be given its tiles in several lots."""

    def __init__(
        self,
        stores: Stores,
        members: Sequence[Member],
        stage: int,
        visit: int,
        variables: Variables,
        job_type: type[Job] = Job,
    ) -> None:
        self.numbers, self.variables = (stage, visit), variables
        self._stores, self._members, self._job_type = stores, members, job_type
        self._runners: dict[int, VisitRunner] = {}

    def run(self, tiles: Sequence[Tile]) -> Generator[ItemOutcome, None, None]:
        return shared_among(min(len(self._members), len(tiles)), self._on_device, tiles)

    def _on_device(self, number: int, tiles: Iterable[Tile]) -> Generator[ItemOutcome, None, None]:
        if number not in self._runners:
            machine, plan = self._members[number]
            runner = VisitRunner(self._stores, plan, machine, *self.numbers, self.variables, self._job_type)
            self._runners[number] = runner
        yield from self._runners[number].run(tiles)
        self.variables = self._runners[number].variables

    def effort(self) -> DeviceWork:
        total = DeviceWork()
        for number, runner in sorted(self._runners.items()):
            own = runner.effort()
            label = device_label(self._members[number].machine, len(self._members))
            own.devices = Counter({label: own.devices.total()})
            total.add(own)
        return total

    def close(self) -> None:
        while self._runners:
            self._runners.popitem()[1].close()


class Devices:
    """Those of this machine."""

    def __init__(self, stores: Stores, members: Sequence[Member], job_type: type[Job] = Job) -> None:
        self._stores, self._members, self._job_type = stores, members, job_type
        self.effort = DeviceWork()

    def run(
        self, stage: int, visit: int, tiles: Sequence[Tile], variables: Variables
    ) -> Generator[ItemOutcome, None, None]:
        with closing(SharedVisit(self._stores, self._members, stage, visit, variables, self._job_type)) as shared:
            yield from shared.run(tiles)
            variables.update(shared.variables)
            self.effort.add_later(shared.effort())
