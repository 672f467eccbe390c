"""The work-items that are run, and their ids."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from math import prod

import numpy as np

from pipeline.ir.kernel.nodes import Query
from pipeline.ir.rehearsal.records import Staging, WorkItem
from pipeline.ir.rehearsal.values import UNKNOWN, Lanes

_ALL_UP_TO = 1024  # work-items: a launch as small as this is run whole
_MOST_WORK_ITEMS = 4096
_BOXES = {1: (128,), 2: (16, 8), 3: (8, 4, 4)}  # these stand in for groups whose size is left open


class SampledItems:
    """Whole groups: the first, the next and the last along each axis, and the very last.

    Where the size of a group is open, any two work-items may share one, so all count as one group.
    """

    def __init__(self, staging: Staging, wanted: Sequence[WorkItem] = ()) -> None:
        """With `wanted`, the groups are those of these work-items instead."""
        self._staging = staging
        self.has_groups = staging.local_size is not None and prod(staging.local_size) <= _MOST_WORK_ITEMS
        sizes = staging.global_size
        box = staging.local_size if staging.local_size and self.has_groups else _BOXES[len(sizes)]
        self._counts = [-(-size // side) for size, side in zip(sizes, box, strict=True)]
        self._box = box
        picked = list(dict.fromkeys(map(self._group_of, wanted))) or _picked(self._counts, prod(sizes) <= _ALL_UP_TO)
        self._picked = picked = picked[: _MOST_WORK_ITEMS // prod(box)]
        within = np.indices(box[::-1], np.uint64).reshape(len(box), -1)[::-1]
        local_ids = np.tile(within, len(picked))
        group_ids = np.repeat(np.array(picked, np.uint64).T, prod(box), axis=1)
        ids = group_ids * np.array(box, np.uint64)[:, None] + local_ids
        exists = (ids < np.array(sizes, np.uint64)[:, None]).all(axis=0)
        self._local_ids, self._group_ids = local_ids[:, exists], group_ids[:, exists]
        self.global_ids = ids[:, exists] + np.array(staging.offset or [0], np.uint64)[:, None]
        self.count = int(exists.sum())
        self.groups = len(picked) if self.has_groups else 1
        self.group = np.repeat(np.arange(len(picked)), prod(box))[exists] * self.has_groups

    def ids_of(self, lane: int) -> WorkItem:
        return tuple(self.global_ids[:, lane].tolist())

    def is_left_out(self, item: WorkItem) -> bool:
        """Whether the launch has this work-item in a group that is not run."""
        group = self._group_of(item)
        return group not in self._picked and all(0 <= at < count for at, count in zip(group, self._counts, strict=True))

    def _group_of(self, item: WorkItem) -> tuple[int, ...]:
        offset = self._staging.offset or (0,) * len(item)
        return tuple((at - first) // side for at, first, side in zip(item, offset, self._box, strict=True))

    def query(self, query: Query, axis: int) -> Lanes:
        staging = self._staging
        if not 0 <= axis < len(staging.global_size):
            return Lanes(np.uint64(query in ("global_size", "local_size", "num_groups")))
        match query:
            case "global_id":
                return Lanes(self.global_ids[axis])
            case "global_size":
                return Lanes(np.uint64(staging.global_size[axis]))
            case "global_offset":
                return Lanes(np.uint64(staging.offset[axis] if staging.offset else 0))
        if not (self.has_groups and staging.local_size):
            return UNKNOWN
        if query in ("local_size", "num_groups"):
            return Lanes(np.uint64((staging.local_size if query == "local_size" else self._counts)[axis]))
        return Lanes((self._local_ids if query == "local_id" else self._group_ids)[axis])


def _picked(counts: list[int], everything: bool) -> list[tuple[int, ...]]:
    if everything:
        return [ids[::-1] for ids in product(*map(range, counts[::-1]))]
    first, last = (0,) * len(counts), tuple(count - 1 for count in counts)
    along = [
        (*first[:axis], min(place, last[axis]), *first[axis + 1 :])
        for axis in range(len(counts))
        for place in (1, last[axis])
    ]
    return list(dict.fromkeys([first, *along, last]))
