"""Many small arrays through one map. A map and its unmap each wait for the device; a copy on it does not."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import accumulate

import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.ir.graph import Buffer
from pipeline.runtime.device.private_calls import enqueue_copy
from pipeline.runtime.memory.feeds import Feed
from pipeline.runtime.memory.held import BufferPool, HeldArray
from pipeline.runtime.memory.regions import Region
from pipeline.runtime.memory.slots import Allocation
from pipeline.runtime.memory.transfers import Transfers, transfer_errors
from pipeline.support.dtypes import Array

BUNDLE_BYTES = 4 << 20
_ALIGNMENT = 128


def upload_bundle(pool: BufferPool, feeds: Sequence[Feed], device: str) -> list[HeldArray | Problem]:
    """Each feed on the device, or what is wrong with its data."""
    carrier, spans = _carrier(pool, device, [feed.buffer for feed in feeds])
    transfers, problems = pool.transfers(device), {}
    targets = [pool.allocate(device, span.stop - span.start) for span in spans]
    with transfer_errors():
        with transfers.writing(Region(carrier.handle, 0, spans[-1].stop)) as data:
            for feed, span in zip(feeds, spans, strict=True):
                try:
                    feed.read_whole(data[span])
                except Problem as problem:
                    problems[feed] = problem.with_traceback(None)
        with _finishing(transfers) as queue:
            for target, span in zip(targets, spans, strict=True):
                if target.handle:
                    enqueue_copy(queue, carrier.handle, target.handle, span.stop - span.start, span.start, 0)
    return [
        problems.get(feed) or HeldArray(target, feed.buffer, pool, device)
        for feed, target in zip(feeds, targets, strict=True)
    ]


@contextmanager
def opened_bundle(pool: BufferPool, results: Sequence[HeldArray], device: str) -> Iterator[list[Array]]:
    """The contents as mapped arrays, which must not outlive the block."""
    carrier, spans = _carrier(pool, device, [held.buffer for held in results])
    transfers = pool.transfers(device)
    with transfer_errors():
        with _finishing(transfers) as queue:
            for held, span in zip(results, spans, strict=True):
                if held.allocation.handle:
                    enqueue_copy(queue, held.allocation.handle, carrier.handle, span.stop - span.start, 0, span.start)
        with transfers.reading(Region(carrier.handle, 0, spans[-1].stop)) as data:
            yield [held.array_over(data[span]) for held, span in zip(results, spans, strict=True)]


@contextmanager
def _finishing(transfers: Transfers) -> Iterator[cl.CommandQueue]:
    with transfers.queue() as queue:
        try:
            yield queue
        finally:
            queue.finish()


def _carrier(pool: BufferPool, device: str, buffers: Sequence[Buffer]) -> tuple[Allocation, list[slice]]:
    """Memory for all the buffers, in a round size that the pool can use again, and the place of each."""
    sizes = [buffer.nbytes for buffer in buffers]
    starts = accumulate([size + -size % _ALIGNMENT for size in sizes], initial=0)
    spans = [slice(start, start + size) for start, size in zip(starts, sizes, strict=False)]
    return pool.allocate(device, spans[-1].stop + -spans[-1].stop % BUNDLE_BYTES), spans
