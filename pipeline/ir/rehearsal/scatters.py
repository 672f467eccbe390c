"""Races of an atomic whose place in `local` memory comes from data, as in a histogram that lacks a barrier."""

from __future__ import annotations

import numpy as np

from pipeline.ir.rehearsal.memory import Logged, SharedMemory
from pipeline.ir.rehearsal.records import Race
from pipeline.ir.rehearsal.work_items import SampledItems


def race_of_scatter(scatter: Logged, earlier: int, memory: SharedMemory, items: SampledItems) -> Race | None:
    """Wherever it lands, it meets plain accesses that cover the whole array with no barrier between.

    `earlier` is how many entries the array's log had by then.
    """
    region, group = scatter.region, items.group[scatter.lanes[0]]
    in_group = items.group[scatter.lanes] == group
    # With no data, an index keeps its other terms. If those differ, each work-item may have bins of its own.
    if np.unique(scatter.offsets[in_group]).size == in_group.sum():
        return None
    log = memory.log.get(region.binding.buffer, [])
    for manner, entries in (("write", log), ("read", log[earlier:])):
        covered, rival = np.zeros(region.binding.nbytes or 0, bool), None
        for entry in entries:
            if entry.manner == manner and entry.phases[group] == scatter.phases[group]:
                (rows,) = np.nonzero(items.group[entry.lanes] == group)
                covered[entry.offsets[rows, None] + np.arange(entry.cells.size)] = True
                if rival is None and rows.size:
                    lane, offset = int(entry.lanes[rows[0]]), int(entry.offsets[rows[0]])
                    rival = memory.touch(region, lane, offset, manner == "write", entry.cells.location)
        if rival and covered.all():
            other = next(ids for ids in map(items.ids_of, scatter.lanes[in_group]) if ids != rival.work_item)
            atomic = rival._replace(work_item=other, subscript="[...]", writes=True, location=scatter.cells.location)
            return Race(atomic, rival, in_one_group=True)
    return None
