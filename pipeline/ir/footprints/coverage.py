"""The bytes that a launch must touch, whatever its buffers hold."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from pipeline.ir.footprints.accesses import ControlPath, MemoryAccess, TracedLoop
from pipeline.ir.footprints.launch import KernelLaunch
from pipeline.ir.footprints.sets.affine import Affine, Box, OutOfSteps, StepBudget
from pipeline.ir.footprints.sets.boxes import boxes_within, union
from pipeline.ir.footprints.sets.executions import MOST_STEPS, Executions
from pipeline.ir.footprints.sets.logic import any_of


class BytePattern(NamedTuple):
    """A run of `length` bytes at `start`, repeated along each (stride, count) of `repeats`."""

    repeats: tuple[tuple[int, int], ...]
    start: int
    length: int


def must_touch(launch: KernelLaunch, storage: str, reads: bool = True, writes: bool = True) -> set[BytePattern]:
    """Each of these bytes gets such an access. In `local` memory, that is in at least one group."""
    executions = Executions(launch, only_certain=True)
    accesses = [
        access
        for access in executions.traced.of(storage)
        if not access.partial and ((reads and access.reads) or (writes and access.writes))
    ]
    regions: dict[tuple[Affine, int], list[Box]] = defaultdict(list)
    patterns: set[BytePattern] = set()
    with suppress(OutOfSteps):
        for access, path in itertools.chain(((each, each.path) for each in accesses), _alike(accesses, executions)):
            for cell, offset in executions.of(access, path):
                value, boxes = boxes_within(cell, offset)
                regions[value, access.size] += boxes
    with suppress(OutOfSteps):
        budget = StepBudget(MOST_STEPS // 4)
        for (offset, size), boxes in regions.items():
            symbols = [symbol for symbol, _ in sorted(offset.terms, key=lambda term: -abs(term[1]))]
            patterns.update(_pattern(offset, size, box) for box in union(boxes, symbols, budget))
    while (simpler := _merged(map(_folded, patterns))) != patterns:
        patterns = simpler
    return patterns


def writes_all(launch: KernelLaunch, storage: str, nbytes: int) -> bool:
    """Whether it is proved that each of the first `nbytes` is written."""
    runs = (each for each in must_touch(launch, storage, reads=False) if not each.repeats and each.start <= 0)
    return min(launch.global_size, default=0) > 0 and max((run.start + run.length for run in runs), default=0) >= nbytes


def _alike(accesses: list[MemoryAccess], executions: Executions) -> Iterator[tuple[MemoryAccess, ControlPath]]:
    """Accesses to one place, taken as one. If both sides of a branch make it, the condition does not matter."""
    groups: dict[Hashable, list[tuple[MemoryAccess, int]]] = defaultdict(list)
    for access in accesses:
        inside = max((count for count, step in enumerate(access.path, 1) if isinstance(step, TracedLoop)), default=0)
        place = executions.plain_offset(access) or id(access.offset)
        groups[place, access.size, *map(id, access.path[:inside])].append((access, inside))
    for (access, inside), *others in (group for group in groups.values() if len(group) > 1):
        guards = [each.path[inside:] for each in (access, *(other for other, _ in others))]
        for conditions in any_of(guards, executions.whole.symbols.budget):
            yield access, (*access.path[:inside], *conditions)


def _pattern(offset: Affine, size: int, box: Box) -> BytePattern:
    counts = ((abs(slope), box[symbol][1] - box[symbol][0] + 1) for symbol, slope in offset.terms)
    return BytePattern(tuple(sorted(each for each in counts if each[1] > 1)), offset.extremes(box)[0], size)


def _folded(pattern: BytePattern) -> BytePattern:
    """Repeats that leave no gap make one longer run, and a repeat that carries on another makes more of that."""
    repeats, start, length = pattern
    while repeats and repeats[0][0] <= length:
        stride, count = repeats[0]
        length += stride * (count - 1)
        repeats = repeats[1:]
    while len(repeats) > 1 and repeats[0][0] * repeats[0][1] == repeats[1][0]:
        repeats = ((repeats[0][0], repeats[0][1] * repeats[1][1]), *repeats[2:])
    return BytePattern(repeats, start, length)


def _merged(patterns: Iterable[BytePattern]) -> set[BytePattern]:
    """Runs that meet, and repeat alike, make one longer run."""
    merged: list[BytePattern] = []
    for pattern in sorted(patterns):
        last = merged[-1] if merged else None
        if last and last.repeats == pattern.repeats and pattern.start <= last.start + last.length:
            merged[-1] = last._replace(length=max(last.length, pattern.start + pattern.length - last.start))
        else:
            merged.append(pattern)
    return set(merged)
