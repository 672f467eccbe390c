"""How far a tiled run has come."""

from __future__ import annotations

from itertools import accumulate

from pipeline.expr.values import Variables
from pipeline.tiles.planning.plans import TiledPlan


class Headway:
    """This one is forgotten with the process. A `TileRecord` is kept on disk."""

    def __init__(self, plan: TiledPlan) -> None:
        self.visits = [(number, visit) for number, stage in enumerate(plan.stages) for visit in stage.needed_visits]
        self.has_drawn = False  # the large buffers of random numbers are stored
        self.finished = 0  # of the visits, with their joins
        self.tiles: set[int] = set()  # those of the next visit that are written
        self.variables: Variables = dict(plan.graph.item)
        self._plan = plan
        stages = (plan.stages[number] for number, _ in self.visits)
        self._tiles_before = [0, *accumulate(stage.tile_count if stage.cuts else 0 for stage in stages)]

    @property
    def stage(self) -> int:
        """The first that is not finished."""
        return self.visits[self.finished][0] if self.finished < len(self.visits) else len(self._plan.stages)

    @property
    def tiles_in_all(self) -> int:
        """Each visit to a tile counts. Stages with no cuts do not."""
        return self._tiles_before[-1]

    @property
    def tiles_done(self) -> int:
        return self._tiles_before[self.finished] + len(self.tiles)

    def finish_drawing(self) -> None:
        self.has_drawn = True

    def finish_tile(self, number: int) -> None:
        self.tiles.add(number)

    def finish_visit(self) -> None:
        self.tiles.clear()
        self.finished += 1

    def prepare_to_drop(self) -> None:
        """The files that only the finished stages needed are about to go."""

    def prepare_to_publish(self) -> None:
        """The outputs are on disk, and are about to get their names."""
