"""A launch of a user's kernel on tiles."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping
from math import lcm

from pipeline.ir import operations as op
from pipeline.ir.usage import uses
from pipeline.support.dtypes import Shape
from pipeline.tiles.cuts import Direction, Margin, widest
from pipeline.tiles.cuttable import CannotCut, Cuts, Cuttable, Piece, Surroundings, Visit
from pipeline.tiles.drafts import TileDraft
from pipeline.tiles.kernels.code import sited_kernel
from pipeline.tiles.kernels.launching import TileLaunch
from pipeline.tiles.kernels.limits import AxisLimits
from pipeline.tiles.kernels.questions import LaunchFacts, PlacedArray, facts_of, with_true_range
from pipeline.tiles.kernels.reaches import Course, can_go_round, survey_of
from pipeline.tiles.kernels.shapes import shapes_in_step
from pipeline.tiles.kernels.striding import unstrided
from pipeline.tiles.kernels.totals import joined_total


def _studied(launch: op.Launch, around: Surroundings) -> tuple[op.Launch, LaunchFacts, list[PlacedArray]]:
    target = around.targets[launch.origin.device]
    code = sited_kernel(around.programs[launch.program], launch.kernel, target)
    launch = with_true_range(launch, code, target)
    facts, placed = facts_of(launch, code, around.buffers)
    return launch, unstrided(facts), placed


def suited_shapes(launch: op.Launch, around: Surroundings, names: Container[str]) -> dict[str, Shape]:
    try:
        _, facts, placed = _studied(launch, around)
    except CannotCut:
        return {}
    shapes = shapes_in_step(facts, {number: each for number, each in enumerate(placed) if each.name in names})
    return {name: shape for name, shape in shapes.items() if shape != around.buffers[name].shape}


class CutLaunch(Cuttable):
    def __init__(self, launch: op.Launch, around: Surroundings) -> None:
        super().__init__(launch)
        self._launch, self._facts, self._placed = _studied(launch, around)
        self._survey = survey_of(self._facts)
        self._totals = [self._placed[number].name for number in self._survey.totals]
        self._limits = dict(map(self._along, self._survey.courses))
        self.directions = list(self._limits)
        if self._survey.obstacles:
            if not self.directions:
                raise self._survey.obstacles[0].with_traceback(None)
            self.limit, self.remedy = self._survey.obstacles[0].reason, self._survey.obstacles[0].remedy
        self.effort = max(1, len(self._facts.code.traced.accesses) / 4)

    def _along(self, course: Course) -> tuple[Direction, AxisLimits]:
        reaches, lengths = {}, {}
        for number, reach in course.reaches.items():
            name, skipped = self._placed[number]
            if reach.axis == 0:
                touched, written = (span and (span[0] + skipped, span[1] + skipped) for span in reach[1:3])
                reach = reach._replace(touched=touched, written=written)  # type: ignore[arg-type]
            reaches[name], lengths[name] = reach, self._facts.arrays[number].shape[reach.axis]
        wraps = any(reach.wraps for reach in reaches.values())
        period = 1 if wraps else lcm(course.digit.scale if course.digit else 1, course.alignment)
        edges = "wrap" if wraps else "any" if period == 1 and can_go_round(course, self._facts) else "ends"
        axes = {name: reach.axis for name, reach in reaches.items()}
        direction = Direction(axes, edges, period, withholds=frozenset(self._totals))  # type: ignore[arg-type]
        return direction, AxisLimits(course.digit, reaches, lengths, not wraps)

    def margins(self, direction: Direction, before: Mapping[str, Margin]) -> dict[str, Margin]:
        limits = self._limits[direction]
        after = {name: widest([margin, before[name]]) for name, margin in limits.margins(before).items()}
        unchanged = {
            use.buffer: before[use.buffer] for use in uses(self.operation) if use.writes and use.buffer in before
        }
        return unchanged | after | dict.fromkeys(self._totals, limits.margin_of_core(before))

    def add_to(self, draft: TileDraft, cuts: Cuts) -> None:
        along = [(self._limits[direction], cut) for direction, cut in cuts.items()]
        TileLaunch(draft, self._launch, self._facts, self._survey.ids, along, self._totals).add()

    def join(self, visit: Visit) -> Iterator[Piece]:
        for number, total in self._survey.totals.items():
            name, skipped = self._placed[number]
            yield Piece(name, joined_total(visit, name, total, skipped))
