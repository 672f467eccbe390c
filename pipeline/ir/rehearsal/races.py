"""Finds, in the log of one buffer, two accesses that nothing orders and whose order matters."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pipeline.ir.rehearsal.memory import Logged, SharedMemory
from pipeline.ir.rehearsal.records import Race, Touch
from pipeline.ir.rehearsal.values import ANYTHING, KNOWN, UNFOLLOWED
from pipeline.ir.rehearsal.work_items import SampledItems
from pipeline.support.dtypes import Array


def race_in(log: list[Logged], memory: SharedMemory, items: SampledItems) -> Race | None:
    if all(entry.manner == "read" for entry in log):
        return None
    rows = _Rows(log)
    group = items.group[rows.lane]
    phases = np.array([entry.phases for entry in log])
    moment = group * (phases.max() + 1) + phases[rows.entry, group]
    # Each is a set of rivals for one place, and those among whom they are shared out.
    contests = [(rows.place * (moment.max() + 1) + moment, rows.lane, items.has_groups)]
    if log[0].region.space != "local" and items.groups > 1:
        contests.insert(0, (rows.place, group, False))
    for key, owner, in_one_group in contests:
        for write, other in rows.conflicts(key, owner):
            return Race(rows.touch(write, memory), rows.touch(other, memory), in_one_group)
    return None


class _Rows:
    """A row for each unit of memory that a work-item touches, in the order of the run."""

    def __init__(self, log: list[Logged]) -> None:
        self._log = log
        entry = np.repeat(np.arange(len(log)), [each.lanes.size for each in log])
        starts = np.concatenate([each.offsets + each.region.binding.start for each in log])
        sizes = np.array([each.cells.size for each in log])
        bits = int(np.bitwise_or.reduce(starts) | np.bitwise_or.reduce(sizes))
        unit = bits & -bits
        widths = (sizes // unit)[entry]
        access = np.repeat(np.arange(entry.size), widths)
        place = starts[access] // unit + np.arange(access.size) - (np.cumsum(widths) - widths)[access]
        is_read = np.array([each.manner == "read" for each in log])[entry[access]]
        written = np.unique(place[~is_read])
        number = np.searchsorted(written, place).clip(max=written.size - 1)
        matters = written[number] == place
        self._access, self.place, self._is_read = access[matters], number[matters], is_read[matters]
        self._starts = starts[self._access]
        self.entry = entry[self._access]
        self.lane = np.concatenate([each.lanes for each in log])[self._access]
        self._is_atomic = np.array([each.manner == "atomic" for each in log])[self.entry]

    def touch(self, row: int, memory: SharedMemory) -> Touch:
        entry = self._log[self.entry[row]]
        offset = int(self._starts[row]) - entry.region.binding.start
        return memory.touch(entry.region, int(self.lane[row]), offset, entry.manner != "read", entry.cells.location)

    def conflicts(self, key: Array, owner: Array) -> Iterator[tuple[int, int]]:
        """Pairs of rows with one key and two owners. The first of each is a write."""
        order = np.argsort(key * (owner.max() + 1) + owner, kind="stable")
        key, owner = key[order], owner[order]
        new_key = np.append(True, key[1:] != key[:-1])
        new_owner = new_key | np.append(True, owner[1:] != owner[:-1])
        if (new_key == new_owner).all():
            return
        is_read, is_atomic = self._is_read[order], self._is_atomic[order]
        is_store = ~is_read & ~is_atomic
        # A read of what its owner has just stored is as sound as that store.
        stores_before = np.cumsum(is_store) - is_store
        is_exposed = is_read & (stores_before == np.maximum.accumulate(stores_before * new_owner))
        pairs = [(is_store, is_exposed | is_atomic)]
        if self._log[0].region.space == "local":
            # A look before an atomic is a common shortcut, but a look after it wants everyone's share.
            last_atomic = np.maximum.reduceat(np.where(is_atomic, order, 0), np.flatnonzero(new_key))
            pairs.append((is_atomic, is_read & (order > last_atomic[np.cumsum(new_key) - 1])))
        for writes, others in pairs:
            if pair := _rivals(key, owner, order, np.flatnonzero(writes), np.flatnonzero(others)):
                yield pair
        stores = np.flatnonzero(is_store)
        run = np.cumsum(new_owner)[stores]
        last = stores[np.append(run[1:] != run[:-1], True)] if stores.size else stores
        shared = key[last[1:]] == key[last[:-1]]
        first, second = order[last[:-1][shared]], order[last[1:][shared]]
        if first.size and (differ := self._differ(first, second)).any():
            yield int(first[differ.argmax()]), int(second[differ.argmax()])

    def _differ(self, first: Array, second: Array) -> Array:
        """Whether the values stored are known to differ, or come from different elements of the buffers."""
        log = self._log
        data = np.concatenate([np.broadcast_to(each.stored.data, each.lanes.shape) for each in log], dtype=np.float64)
        source = np.concatenate([np.broadcast_to(each.stored.source, each.lanes.shape) for each in log])
        types = np.array([each.cells.scalar or "" for each in self._log])
        a, b = self._access[first], self._access[second]
        low, type = np.minimum(source[a], source[b]), types[self.entry[first]]
        tolerance = np.char.startswith(type, "float") * 1e-3
        numbers = (low == KNOWN) & (np.abs(data[a] - data[b]) > tolerance * (1 + np.abs(data[a])))
        elements = (low > ANYTHING) & (low < UNFOLLOWED) & (source[a] != source[b])
        is_alike = (type == types[self.entry[second]]) & (self._starts[first] == self._starts[second])
        differ: Array = is_alike & (numbers | elements)
        return differ


def _rivals(key: Array, owner: Array, order: Array, writes: Array, others: Array) -> tuple[int, int] | None:
    """The earliest of `others` that shares its key with a write of another owner. Rows are sorted by both."""
    if not (writes.size and others.size):
        return None
    first = np.searchsorted(key[writes], key[others], "left").clip(max=writes.size - 1)
    last = np.searchsorted(key[writes], key[others], "right") - 1
    rival = writes[np.where(owner[writes[first]] != owner[others], first, last)]
    found = np.flatnonzero((key[rival] == key[others]) & (owner[rival] != owner[others]))
    if not found.size:
        return None
    earliest = found[order[others[found]].argmin()]
    return int(order[rival[earliest]]), int(order[others[earliest]])
