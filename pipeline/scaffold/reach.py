"""How far a launch may reach into each argument, found by following the work-items at its edges.

The bounds check reports only what is certain. Sizes must also cover what is merely possible, so here a
branch that hangs on data is taken both ways.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, field

from pipeline.diagnostics import Location
from pipeline.frontend.opencl_c.terms import leaves
from pipeline.ir.effects import Branch, Effect, Loop, Stop, Term, Touch
from pipeline.ir.footprints import overruns
from pipeline.ir.footprints.linear import Launch
from pipeline.ir.kernels import Kernel

_MOST_STEPS = 20_000
_MOST_GROWTHS = 16

_Point = tuple[int, ...]


@dataclass
class Reach:
    """Bytes from `start` up to `end`, and the places in the source that were followed."""

    start: int = 0
    end: int = 0
    followed: set[Location] = field(default_factory=set)
    surely_before_start: bool = False


def reach_of(
    kernel: Kernel, scalars: Mapping[str, int], size: tuple[int, ...], offset: tuple[int, ...], local: tuple[int, ...]
) -> dict[str, Reach]:
    pointers = [parameter for parameter in kernel.parameters if parameter.kind in ("global", "constant", "local")]
    reaches = {parameter.name: Reach() for parameter in pointers}
    if kernel.footprint is None:
        return reaches
    launch = Launch.of(kernel.footprint, scalars, size, offset)
    walker = _Walker(launch, reaches)
    edges = [{first, (first + last) // 2, last} for first, last in launch.box]
    for positions, side in zip(edges, local, strict=False):
        positions.add(max(positions) + 1 - side)  # the first of the last group
    for point in itertools.product(*(sorted(positions, reverse=True) for positions in edges)):
        walker.follow(kernel.footprint.effects, point)

    # A guard can put the furthest access at a work-item that was not followed; the bounds check finds those.
    itemsizes = {parameter.name: parameter.type.itemsize if parameter.type else 1 for parameter in pointers}
    for _ in range(_MOST_GROWTHS):
        ends = {name: reach.end for name, reach in reaches.items() if not reach.surely_before_start}
        found = overruns(kernel, scalars, size, offset, ends)
        if not found:
            break
        for overrun in found:
            reach, itemsize = reaches[overrun.parameter], itemsizes[overrun.parameter]
            reach.start = min(reach.start, overrun.index * itemsize)
            reach.end = max(reach.end, (overrun.index + 1) * itemsize)
            reach.surely_before_start = overrun.index < 0
    return reaches


class _Walker:
    def __init__(self, launch: Launch, reaches: dict[str, Reach]) -> None:
        self._launch = launch
        self._reaches = reaches
        self._steps = 0

    def follow(self, effects: tuple[Effect, ...], point: _Point) -> bool:
        """Note what the work-item at `point` may touch. False if it surely stops."""
        for effect in effects:
            self._steps += 1
            if isinstance(effect, Stop) or self._steps > _MOST_STEPS:
                return False
            if isinstance(effect, Branch):
                truth = self._truth(effect.condition, point)
                sides = {True: effect.then, False: effect.otherwise}
                goes_on = [self.follow(side, point) for taken, side in sides.items() if truth in (taken, None)]
                if not any(goes_on):
                    return False
            elif isinstance(effect, Loop):
                for number in self._end_passes(effect, point):
                    self.follow(effect.body, (*point, number))
            else:
                self._note(effect, point)
        return True

    def _note(self, touch: Touch, point: _Point) -> None:
        start, reach = self._value(touch.offset, point), self._reaches.get(touch.parameter)
        if reach is not None and start is not None:
            reach.start = min(reach.start, start)
            reach.end = max(reach.end, start + touch.size)
            reach.followed.add(touch.location)

    def _end_passes(self, loop: Loop, point: _Point) -> set[int]:
        gaps = []
        for number in (0, 1):
            counter, limit = (self._value(term, (*point, number)) for term in (loop.counter, loop.limit))
            if counter is None or limit is None:
                return set()
            gaps.append(limit - counter)
        step = gaps[0] - gaps[1]
        return {0, (gaps[0] - 1) // step} if gaps[0] > 0 and step > 0 else set()

    def _truth(self, condition: Term, point: _Point) -> bool | None:
        if condition.operator in ("&&", "||"):
            deciding = condition.operator == "||"
            truths = [self._truth(operand, point) for operand in condition.operands]
            if deciding in truths:
                return deciding
            return None if None in truths else not deciding
        if _holds_now_and_then(condition):
            return None
        value = self._value(condition, point)
        return None if value is None else bool(value)

    def _value(self, term: Term, point: _Point) -> int | None:
        linear = self._launch.linear(term, tuple((position, position) for position in point))
        return None if linear is None else linear.constant


def _holds_now_and_then(condition: Term) -> bool:
    """A test such as `i % 64 == 0` may be true of no work-item that is followed, and yet of one close by."""
    if condition.operator in ("==", "!=", "!", "convert", "fit"):
        return any(map(_holds_now_and_then, condition.operands))
    return condition.operator in ("%", "&") and any(leaf.operator == "axis" for leaf in leaves(condition))
