"""Guesses who writes what the sampled work-items read, so that a second run can take in those groups too."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pipeline.ir.rehearsal.memory import Logged
from pipeline.ir.rehearsal.records import WorkItem
from pipeline.ir.rehearsal.work_items import SampledItems

_MOST_READS = 32


def far_writers(log: list[Logged], items: SampledItems) -> Iterator[tuple[WorkItem, WorkItem]]:
    """Pairs of a reader and a writer, on the premise that a store's address is linear in the global ids."""
    store = next((entry for entry in reversed(log) if entry.manner == "write"), None)
    reads = [entry for entry in log if entry.manner == "read"][:_MOST_READS]
    if store is None or not reads:
        return
    ids = items.global_ids[:, store.lanes].astype(float)
    addresses = (store.offsets + store.region.binding.start).astype(float)
    fitted = np.linalg.lstsq((ids - ids.mean(axis=1, keepdims=True)).T, addresses - addresses.mean(), rcond=None)[0]
    strides = [round(stride) for stride in fitted.tolist()]
    origin = int(addresses[0]) - sum(stride * int(at) for stride, at in zip(strides, ids[:, 0], strict=True))
    for entry in reads:
        for end in (0, -1):
            rest, writer = int(entry.offsets[end]) + entry.region.binding.start - origin, [0] * len(strides)
            for axis in sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])):
                if strides[axis]:
                    writer[axis], rest = divmod(rest, strides[axis])
            if items.is_left_out(tuple(writer)):
                yield items.ids_of(int(entry.lanes[end])), tuple(writer)
