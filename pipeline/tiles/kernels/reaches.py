"""Proves how far from its digits a work-item may touch each buffer, and so along which axes a launch can be cut."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from math import gcd, lcm
from typing import NamedTuple

from pipeline.ir.footprints.sets.affine import Affine, OutOfSteps, Span, StepBudget
from pipeline.ir.footprints.sets.executions import MOST_STEPS, Executions
from pipeline.tiles.cuttable import CannotCut, HasNoEffect
from pipeline.tiles.kernels.digits import Digit, digits_of, in_digits
from pipeline.tiles.kernels.questions import LaunchFacts
from pipeline.tiles.kernels.sharing import Total, shared_total
from pipeline.tiles.kernels.striding import stride_of
from pipeline.tiles.kernels.touches import Touch, hull, touches_of

_MOST_STEPS = 10 * MOST_STEPS  # the other way is to refuse the run
_JOINED_SHARE = 4  # a result that the host joins is at most one such part of the largest buffer
_NARROW_SHARE = 16  # it is cut instead if a work-item keeps to one such part of it
_LARGEST_INT = (1 << 31) - 1
_STATE_A_HALO = "if it stays near, say how near: halo = {{ {} = 2 }}"


class Reach(NamedTuple):
    """The indices along `axis` that a work-item may touch, less its digit times the scale."""

    axis: int
    touched: Span
    written: Span | None
    reads: bool
    wraps: bool = False  # the indices count round the axis
    is_checked: bool = False  # it rests on a stated halo, so the kernel must test each index

    @property
    def width(self) -> int:
        return self.touched[1] - self.touched[0] + 1


class Course(NamedTuple):
    """One way to cut a launch. With no digit, all work-items keep to a few layers, and the reaches are those."""

    digit: Digit | None
    reaches: dict[int, Reach]  # by the array's number
    alignment: int  # windows must start at multiples of this index


@dataclass(eq=False)
class Survey:
    ids: list[Span]  # no other work-item writes anything
    courses: list[Course] = field(default_factory=list)
    totals: dict[int, Total] = field(default_factory=dict)  # the arrays that the host joins
    obstacles: list[CannotCut] = field(default_factory=list)  # to further courses, the gravest first


@lru_cache(maxsize=256)
def survey_of(facts: LaunchFacts) -> Survey:
    """Raises CannotCut."""
    try:
        return _Surveyor(facts).survey()
    except OutOfSteps:
        raise CannotCut(f"the indices of {facts.code.kernel.name} are too intricate to follow") from None


class _Surveyor:
    def __init__(self, facts: LaunchFacts) -> None:
        self._facts, self._code, self._arrays = facts, facts.code, facts.arrays
        self._accesses = [
            [access for name, _ in array.starts for access in facts.code.traced.of(name)] for array in facts.arrays
        ]
        self._written = [n for n, accesses in enumerate(self._accesses) if any(each.writes for each in accesses)]
        self._used = [number for number, accesses in enumerate(self._accesses) if accesses]
        self._obstacles: dict[tuple[int, int], CannotCut] = {}  # by array and course
        self._touches: dict[int, list[Touch]] = {}
        self._largest = max((self._arrays[number].nbytes for number in self._used), default=0)
        self._small = [n for n in self._written if _JOINED_SHARE * self._arrays[n].nbytes <= self._largest]
        self._joinable = {n: total for n in self._small if (total := shared_total(facts, self._arrays[n]))}

    def survey(self) -> Survey:
        facts, executions = self._facts, Executions(self._facts.launch)
        executions.whole.symbols.budget = StepBudget(_MOST_STEPS)
        stores = [each for number in self._written for each in self._accesses[number] if each.writes]
        cells = [cell for access in stores for cell, _ in executions.of(access)]
        if not cells:
            raise HasNoEffect(f"{self._code.kernel.name} writes nothing")
        ids = [
            self._in_granules(n, hull(cell.extremes(Affine.of(n)) for cell in cells)) for n in range(len(facts.sizes))
        ]
        joinable = self._joinable
        main = max([n for n in self._written if n not in joinable] or self._used, key=lambda n: self._arrays[n].nbytes)
        leading = [each for each in self._accesses[main] if each.writes] or self._accesses[main]
        digits = digits_of(facts, self._arrays[main], [case for each in leading for case in executions.of(each)], ids)

        whole = Executions(facts.launch).whole
        whole.symbols.budget = executions.whole.symbols.budget
        coordinates = in_digits(whole, facts, digits, ids)
        executions = Executions.within(self._code.kernel, whole)
        self._touches = {number: touches_of(executions, self._arrays[number]) for number in self._used}
        survey = Survey(ids)
        for digit, coordinate in zip(digits, coordinates, strict=True):
            if course := self._course(digit, coordinate.times(digit.scale), main, survey.courses):
                survey.courses.append(course)
        survey.totals = {n: how for n, how in joinable.items() if all(n not in c.reaches for c in survey.courses)}
        survey.obstacles = self._gravest(main, survey)
        needed = set(self._written) - survey.totals.keys()
        survey.courses = [course for course in survey.courses if needed <= course.reaches.keys()]
        if not survey.totals:
            survey.courses += self._pins(main, survey.courses)
        return survey

    def _in_granules(self, dimension: int, ids: Span) -> Span:
        size, base = self._facts.granule(dimension), self._facts.base(dimension)
        return ids[0] - (ids[0] - base) % size, ids[1] + (base - ids[1] - 1) % size

    def _course(self, digit: Digit, place: Affine, main: int, others: Sequence[Course]) -> Course | None:
        reaches: dict[int, Reach] = {}
        for number in sorted(self._touches, key=lambda number: number != main):
            shape, taken = self._arrays[number].shape, {c.reaches[number].axis for c in others if number in c.reaches}
            axes = [axis for axis, length in enumerate(shape) if length > 1 and axis not in taken]
            stated = None
            if number != main:
                own = self._arrays[main].shape[reaches[main].axis]
                like = reaches[main].axis - len(self._arrays[main].shape) + len(shape)
                axes = sorted((n for n in axes if own < 2 * shape[n] < 4 * own), key=lambda axis: axis != like)
                stated = self._stated_reach(number, like, digit, place, {main: reaches[main]}) if like in axes else None
            reach = next(filter(None, (self._reach(number, axis, digit, place) for axis in axes)), None)
            if stated and (reach is None or reach.axis != stated.axis or reach.width > stated.width):
                reach = stated
            if reach and self._is_safe(number, reach, digit, place, len(others)):
                reaches[number] = reach
            elif number == main:
                return None
        turning = [number for number, reach in reaches.items() if reach.wraps]
        if not can_go_round(self._aligned(digit, reaches), self._facts):
            for number in turning:
                access = self._accesses[number][-1]
                reason = f'{self._code.kernel.name} goes round the ends of "{access.storage.name}", and not all'
                reason += f" of its buffers can be cut round theirs{self._code.line_of(access)}"
                self._obstacles[number, len(others)] = CannotCut(reason)
                del reaches[number]
        return self._aligned(digit, reaches) if main in reaches else None

    def _reach(self, number: int, axis: int, digit: Digit, place: Affine) -> Reach | None:
        touches, array = self._touches[number], self._arrays[number]
        if not touches:
            return None
        length, extent = array.shape[axis], hull(each.indices(axis) for each in touches)
        share = _NARROW_SHARE if number in self._joinable else 2
        for wraps in (False, True):
            spans = [each.indices(axis, place, length if wraps else None) for each in touches]
            low, high = hull(spans)
            if share * (high - low + 1 - digit.scale) < length and high - low < extent[1] - extent[0]:
                return _reach_of(axis, touches, spans)._replace(wraps=wraps)
        return None

    def _stated_reach(
        self, number: int, axis: int, digit: Digit, place: Affine, main: dict[int, Reach]
    ) -> Reach | None:
        touches, array, (output,) = self._touches[number], self._arrays[number], main.values()
        if not array.stated or number in self._written or all(each.is_certain for each in touches):
            return None
        low, high = output.written or output.touched
        stated = low - array.stated[axis], high + array.stated[axis]
        course = self._aligned(digit, main | {number: Reach(axis, stated, None, reads=True)})
        wraps = can_go_round(course, self._facts) and any(t.seems_to_wrap(axis) for t in touches if not t.is_certain)
        period = array.shape[axis] if wraps else None
        spans = [each.indices(axis, place, period) if each.is_certain else stated for each in touches]
        reach = _reach_of(axis, touches, spans)._replace(wraps=wraps, is_checked=True)
        return reach if 2 * (reach.width - (high - low + 1)) < array.shape[axis] else None

    def _is_safe(self, number: int, reach: Reach, digit: Digit, place: Affine, course: int) -> bool:
        array, name = self._arrays[number], self._code.kernel.name
        if reach.written and (reach.wraps or reach.width > digit.scale):
            touches = self._touches[number]
            reads = (each for each in touches if each.access.reads and not self._code.total_of(each.access))
            stores = [each for each in touches if each.access.writes]
            if read := next((one.access for one in reads if any(one.may_meet(each, place) for each in stores)), None):
                reason = f'{name} reads elements of "{read.storage.name}" that other work-items may write'
                remedy = "write the results to another buffer"
                self._obstacles[number, course] = CannotCut(reason + self._code.line_of(read), remedy=remedy)
                return False
        if reach.wraps or reach.is_checked or not array.is_outermost(reach.axis):
            return self._can_redirect(number, course)
        return True

    def _can_redirect(self, number: int, course: int) -> bool:
        for parameter, _ in self._arrays[number].starts:
            if not self._code.can_redirect(parameter):
                reason = f'{self._code.kernel.name} uses "{parameter}" other than by an index of its own'
                self._obstacles[number, course] = CannotCut(reason + self._code.line_of(self._accesses[number][0]))
                return False
        return True

    def _aligned(self, digit: Digit | None, reaches: dict[int, Reach]) -> Course:
        """A vector that was aligned in the buffer must be so in the window."""
        alignment = 1
        for number, reach in reaches.items():
            widest = max(gcd(access.size, 128) for access in self._accesses[number])
            alignment = lcm(alignment, widest // gcd(widest, self._arrays[number].stride(reach.axis)))
        return Course(digit, reaches, alignment)

    def _pins(self, main: int, courses: Sequence[Course]) -> Iterable[Course]:
        shape = self._arrays[main].shape
        for axis, length in enumerate(shape):
            if any(course.reaches[main].axis == axis for course in courses):
                continue
            reaches = {}
            for number, touches in self._touches.items():
                array = self._arrays[number]
                is_free = all(number not in c.reaches or c.reaches[number].axis != axis for c in courses)
                if touches and is_free and len(array.shape) == len(shape) and array.shape[axis] == length:
                    reach = _reach_of(axis, touches, [each.indices(axis) for each in touches])
                    is_few = 2 * reach.width <= length
                    if is_few and (array.is_outermost(axis) or self._can_redirect(number, -1)):
                        reaches[number] = reach
            if reaches.keys() >= {*self._written, main}:
                yield self._aligned(None, reaches)

    def _gravest(self, main: int, survey: Survey) -> list[CannotCut]:
        def gravity(number: int) -> tuple[bool, int, int]:
            count = sum(number in course.reaches for course in survey.courses)
            is_fatal = number in self._written and number not in survey.totals and not count
            return not (is_fatal and number == main), count, -self._arrays[number].nbytes

        obstacles = []
        for number in sorted((n for n in self._used if self._touches[n]), key=gravity):
            cut = {course.reaches[number].axis for course in survey.courses if number in course.reaches}
            array = self._arrays[number]
            lacking = [axis for axis, length in enumerate(array.shape) if length > 1 and axis not in cut]
            if not cut and number in self._written and number not in survey.totals:
                lacking = lacking or [0]
            if lacking and (number in self._written or 16 * array.nbytes > self._largest):
                known = (each for (own, _), each in self._obstacles.items() if own == number)
                obstacles.append((number in survey.totals, next(known, None) or self._far(number, lacking[0], survey)))
        return [obstacle for _, obstacle in sorted(obstacles, key=lambda each: each[0])]

    def _far(self, number: int, axis: int, survey: Survey) -> CannotCut:
        array, touches, name = self._arrays[number], self._touches[number], self._code.kernel.name
        count = array.nbytes // array.itemsize
        outside = [each for each in touches if each.elements[0] < 0 or each.elements[1] >= 2 * count]
        is_vast = max(count, *(last + 1 for _, last in survey.ids)) > _LARGEST_INT
        if outside and is_vast and any(each.is_certain for each in touches if each.access is outside[0].access):
            access, remedy = outside[0].access, "work out indices as long or size_t"
            reason = f'the index of {name} into "{access.storage.name}" may overflow its type'
        elif number in self._small and number not in self._joinable:
            access = next((each for each in self._accesses[number] if not self._code.total_of(each)), touches[0].access)
            reason = f'the work-items of {name} share "{access.storage.name}" in a way that may hang on their order'
            remedy = "update each element by one kind of integer atomic, whose result is not used"
        elif stride_of(self._facts):
            access, remedy = touches[-1].access, "launch a work-item for each element"
            reason = f"the passes of the grid-stride loop in {name} may depend on each other"
        elif steered := [t for t in touches if t.follows_data or not (t.is_certain or t.access.writes)]:
            access = max(steered, key=lambda each: (each.access.writes, each.follows_data)).access
            verb = "writes" if access.writes else "reads"
            reason = f'where {name} {verb} "{access.storage.name}" is known only during the run'
            remedy = "" if number in self._written or array.stated else _STATE_A_HALO.format(access.storage.name)
        else:
            access, remedy = touches[-1].access, ""
            along = f" along axis {axis}" if len(array.shape) > 1 else ""
            reason = f'the work-items of {name} do not each keep to a short stretch of "{access.storage.name}"{along}'
            reason += ", in step with their ids"
        return CannotCut(reason + self._code.line_of(access), remedy=remedy)


def can_go_round(course: Course, facts: LaunchFacts) -> bool:
    """Whether its windows may go on round the ends of the axis."""
    lengths = {facts.arrays[number].shape[reach.axis] for number, reach in course.reaches.items()}
    if course.digit is None or len(lengths) > 1 or course.alignment > 1:
        return False
    parameters = (name for number in course.reaches for name, _ in facts.arrays[number].starts)
    return 0 <= course.digit.values[0] <= course.digit.values[1] < course.digit.count_in(lengths.pop()) and all(
        map(facts.code.can_redirect, parameters)
    )


def _reach_of(axis: int, touches: Sequence[Touch], spans: Sequence[Span]) -> Reach:
    written = [span for touch, span in zip(touches, spans, strict=True) if touch.access.writes]
    return Reach(axis, hull(spans), hull(written) if written else None, any(each.access.reads for each in touches))
