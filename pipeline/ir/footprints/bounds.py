"""Finds accesses that are certainly out of bounds, each with a work-item that performs it."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from pipeline.diagnostics import Location
from pipeline.ir.effects import Branch, Effect, Footprint, Loop, Stop, Touch
from pipeline.ir.footprints.linear import Box, Launch
from pipeline.ir.footprints.regions import Region, passes, union, where
from pipeline.ir.kernels import Kernel


@dataclass(frozen=True, slots=True)
class Overrun:
    """`work_item` reaches element `index` of an argument that has `count`, in the pointer's type."""

    parameter: str
    index: int
    count: int
    writes: bool
    work_item: tuple[int, ...]
    location: Location


@dataclass(frozen=True, slots=True)
class _Witness:
    touch: Touch
    byte: int
    work_item: tuple[int, ...]


def overruns(
    kernel: Kernel,
    scalars: Mapping[str, int],
    global_size: tuple[int, ...],
    offset: tuple[int, ...],
    nbytes: Mapping[str, int],
) -> list[Overrun]:
    """The first certain overrun of each parameter. `scalars` and `nbytes` hold only what is known."""
    if kernel.footprint is None or min(global_size, default=0) <= 0:
        return []
    launch = Launch.of(kernel.footprint, scalars, global_size, offset)
    witnesses = _witnesses(kernel.footprint, launch, tuple(nbytes.items()))
    found = []
    for parameter in kernel.parameters:
        if witness := witnesses.get(parameter.name):
            itemsize = (parameter.type.itemsize if parameter.type else 0) or 1
            index, count = witness.byte // itemsize, nbytes[parameter.name] // itemsize
            touch = witness.touch
            found.append(Overrun(parameter.name, index, count, touch.writes, witness.work_item, touch.location))
    return found


@lru_cache(maxsize=1024)
def _witnesses(footprint: Footprint, launch: Launch, sizes: tuple[tuple[str, int], ...]) -> dict[str, _Witness]:
    search = _Search(launch, dict(sizes))
    search.follow(footprint.effects, [launch.box])
    return search.witnesses


class _Search:
    def __init__(self, launch: Launch, nbytes: Mapping[str, int]) -> None:
        self._launch = launch
        self._nbytes = nbytes
        self.witnesses: dict[str, _Witness] = {}

    def follow(self, effects: tuple[Effect, ...], region: Region) -> Region:
        """Check what the work-items of `region` do, and return those that surely come out at the end."""
        for effect in effects:
            if not region or isinstance(effect, Stop):
                return []
            if isinstance(effect, Branch):
                region = self._follow_branch(effect, region)
            elif isinstance(effect, Loop):
                for box in region:
                    self.follow(effect.body, passes(self._launch, effect, box)[1])
            elif effect.parameter in self._nbytes and effect.parameter not in self.witnesses:
                self._check(effect, region)
        return region

    def _follow_branch(self, branch: Branch, region: Region) -> Region:
        stops = _may_stop(branch)
        survivors = []
        for truth, effects in ((True, branch.then), (False, branch.otherwise)):
            is_only_a_stop = bool(effects) and isinstance(effects[0], Stop)
            if (effects or stops) and not is_only_a_stop:
                survivors += self.follow(effects, where(self._launch, branch.condition, truth, region))
        return union(survivors) if stops else region

    def _check(self, touch: Touch, region: Region) -> None:
        nbytes = self._nbytes[touch.parameter]
        for box in region:
            for point, start in self._extreme_starts(touch, box):
                last = start + touch.size - 1
                # Of a partial access, only one that lies wholly outside is certain.
                if (start if touch.partial else last) >= nbytes:
                    byte = last
                elif (last if touch.partial else start) < 0:
                    byte = start
                else:
                    continue
                self.witnesses[touch.parameter] = _Witness(touch, byte, point[: self._launch.dimensions])
                return

    def _extreme_starts(self, touch: Touch, box: Box) -> Iterator[tuple[tuple[int, ...], int]]:
        """The corners of `box` that may reach furthest, each with the offset that it touches."""
        offset = self._launch.linear(touch.offset, box)
        if offset is not None:
            least, most = offset.extremes(box)
            axes = list(zip(box, offset.slopes or (0,) * len(box), strict=True))
            yield tuple(span[slope > 0] for span, slope in axes), most
            yield tuple(span[slope < 0] for span, slope in axes), least
            return
        for corner in itertools.product(*(sorted(set(span), reverse=True) for span in box)):
            offset = self._launch.linear(touch.offset, tuple((value, value) for value in corner))
            if offset is not None:
                yield corner, offset.constant


def _may_stop(effect: Effect) -> bool:
    if isinstance(effect, Branch):
        return any(map(_may_stop, effect.then + effect.otherwise))
    return isinstance(effect, Stop)
