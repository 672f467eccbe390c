"""Where a view lies in its buffer, axis by axis."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple, cast

from pipeline.ir.graph import Buffer
from pipeline.ir.views import View
from pipeline.support.dtypes import Shape


class Run(NamedTuple):
    """An axis of a view goes along an axis of its buffer."""

    axis: int
    step: int


class Placement(NamedTuple):
    starts: tuple[int, ...]  # of its first element
    extents: tuple[range, ...]  # the indices between which it stays
    runs: tuple[Run | None, ...]  # None for an axis that is broadcast, or lies within an element
    lane: int  # the offset within the element, in bytes

    def runs_along(self, axis: int) -> list[int]:
        return [number for number, run in enumerate(self.runs) if run and run.axis == axis]


def placement_of(view: View, buffer: Buffer) -> Placement | None:
    """None if it moves during the run, or if one of its axes runs on from one row of the buffer into the next."""
    if not view.fixed or 0 in buffer.shape or 0 in view.shape:
        return None
    strides, lane, starts = cast(Shape, buffer.view.strides), cast(int, view.offset), []
    for stride in strides:
        index, lane = divmod(lane, stride)
        starts.append(index)
    lows, highs, runs = list(starts), list(starts), []
    lanes = [lane, lane + view.element.itemsize]
    for size, stride in zip(cast(Shape, view.shape), cast(Shape, view.strides), strict=True):
        run = None
        if size > 1 and abs(stride) >= buffer.element.itemsize:
            axis = next((n for n, own in enumerate(strides) if own <= abs(stride) and buffer.shape[n] > 1), None)
            if axis is None or stride % strides[axis]:
                return None
            run = Run(axis, stride // strides[axis])
            (highs if stride > 0 else lows)[axis] += run.step * (size - 1)
        else:
            lanes[stride > 0] += stride * (size - 1)
        runs.append(run)
    extents = tuple(range(low, high + 1) for low, high in zip(lows, highs, strict=True))
    limits = zip((*extents, range(*lanes)), (*buffer.shape, buffer.element.itemsize), strict=True)
    if any(extent.start < 0 or extent.stop > length for extent, length in limits):
        return None
    return Placement(tuple(starts), extents, tuple(runs), lane)


def placed_in(view: View, placement: Placement, window: Buffer, shape: Shape) -> View:
    """The view with that shape, at the same indices of a buffer of other lengths."""
    strides = cast(Shape, window.view.strides)
    offset = placement.lane + sum(start * stride for start, stride in zip(placement.starts, strides, strict=True))
    steps = (
        run.step * strides[run.axis] if run else old for run, old in zip(placement.runs, view.strides, strict=True)
    )
    return replace(view, shape=shape, strides=tuple(steps), offset=offset, span=(0, window.nbytes))
