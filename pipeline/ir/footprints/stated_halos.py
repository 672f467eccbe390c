"""Finds a work-item that surely reads further from its own element than a task's `halo` states."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping
from contextlib import suppress
from math import prod

from pipeline.ir.footprints.launch import FarRead, KernelLaunch, ShapedParameter
from pipeline.ir.footprints.sets.affine import OutOfSteps
from pipeline.ir.footprints.sets.cells import Cell
from pipeline.ir.footprints.sets.executions import Executions
from pipeline.ir.footprints.work_items import own_element

_MOST_POINTS = 243


def far_read(
    launch: KernelLaunch, source: ShapedParameter, result: ShapedParameter, halos: Mapping[int, int]
) -> FarRead | None:
    """The furthest that it finds. `halos` go by axis. An index may go round the end of its axis."""
    own = own_element((launch, result.name))
    if own is None or not own.size:
        return None
    executions, found = Executions(launch, only_certain=True), []
    with suppress(OutOfSteps):
        for access in (each for each in executions.traced.of(source.name) if each.reads and each.location):
            for cell, offset in executions.of(access):
                for point in _points_of(cell):
                    start = own.start + sum(stride * point[axis] for axis, stride in enumerate(own.strides))
                    ends = _indices(start, result), _indices(start + own.size - 1, result)
                    if not (ends[0] and ends[1] and (read := _indices(offset.at(point), source))):
                        continue
                    ids = tuple(point[axis] for axis in range(len(launch.global_size)))
                    for axis, halo in halos.items():
                        is_run = ends[0][:axis] == ends[1][:axis]
                        gap = max(ends[0][axis] - read[axis], read[axis] - ends[1][axis]) if is_run else 0
                        width = ends[1][axis] - ends[0][axis]
                        if (distance := min(gap, source.shape[axis] - gap - width)) > halo:
                            found.append(FarRead(distance, axis, ids, access.location))
    return max(found, key=lambda each: each.distance, default=None)


def _points_of(cell: Cell) -> Iterator[dict[int, int]]:
    """Among the corners of its box, and the middles between them."""
    spans = [cell.box[symbol] for symbol in cell.coordinates]
    choices = itertools.product(*(dict.fromkeys([(first + last) // 2, first, last]) for first, last in spans))
    points = (dict(zip(cell.coordinates, each, strict=True)) for each in itertools.islice(choices, _MOST_POINTS))
    return filter(None, map(cell.execution_at, points))


def _indices(byte: int, array: ShapedParameter) -> list[int]:
    """Empty if it lies outside."""
    element, shape = byte // array.itemsize, array.shape
    if not 0 <= element < prod(shape):
        return []
    return [element // prod(shape[axis + 1 :]) % length for axis, length in enumerate(shape)]
