"""Move a region's bytes between the host and one device. Any number of threads may do so at once.

Every call returns, and every block ends, when its transfer is complete.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.runtime.device.private_calls import enqueue_read, enqueue_write
from pipeline.runtime.memory.chunks import CHUNK_BYTES, COPY_THREADS, Chunks, in_chunks
from pipeline.runtime.memory.feeds import Feed
from pipeline.runtime.memory.mapping import Mapped
from pipeline.runtime.memory.pools import PinnedPool, QueuePool
from pipeline.runtime.memory.regions import Region
from pipeline.support.dtypes import Array, as_bytes

_LARGEST_PINNED = 256 << 20  # a larger window is not held twice


class Transfers:
    """A device that shares the host's memory is mapped, which costs nothing.

    A discrete GPU's driver pins host memory for each buffer that is mapped, which takes longer than the copy. There
    the data passes through pinned memory that is used again.
    """

    def __init__(self, context: cl.Context, device: cl.Device, shares_host_memory: bool) -> None:
        self._shares_host_memory = shares_host_memory
        self._queues = QueuePool(context, device)
        self._pinned = PinnedPool(self._queues)
        # Among several devices, the driver may migrate a buffer while another queue is writing to it.
        self._writers = COPY_THREADS if len(context.devices) == 1 else 1

    # A whole region at once, on the caller's thread: for callers that have a thread for each item.

    def writing(self, region: Region) -> AbstractContextManager[Array]:
        """A window: bytes to fill, which are the region's once the block has ended."""
        return self._mapped(region, cl.map_flags.WRITE_INVALIDATE_REGION) or self._written_afterwards(region)

    def reading(self, region: Region) -> AbstractContextManager[Array]:
        """A window: the region's bytes, which must not outlive the block."""
        return self._mapped(region, cl.map_flags.READ) or self._read_beforehand(region)

    def _mapped(self, region: Region, flags: int) -> Mapped | None:
        """Never a box: its map would claim the gaps between its rows, which another thread may be writing."""
        memory, offset, nbytes, axes = region
        if axes or (not self._shares_host_memory and 0 < nbytes <= _LARGEST_PINNED):
            return None
        return Mapped(self._queues.take(), memory, flags, offset, nbytes, self._queues.give_back)

    @contextmanager
    def _written_afterwards(self, region: Region) -> Iterator[Array]:
        with self._host_bytes(region.nbytes) as data:
            yield data
            with self.queue() as queue:
                _await(_enqueue(queue, region, data, to_device=True))

    @contextmanager
    def _read_beforehand(self, region: Region) -> Iterator[Array]:
        with self._host_bytes(region.nbytes) as data:
            with self.queue() as queue:
                _enqueue(queue, region, data, to_device=False, blocking=True)
            yield data

    def _host_bytes(self, nbytes: int) -> AbstractContextManager[Array]:
        if self._shares_host_memory or nbytes > _LARGEST_PINNED:
            return nullcontext(np.empty(nbytes, np.uint8))
        return self._pinned.borrowed(nbytes)

    # As soon as can be: a large region goes in chunks, on several threads.

    def upload(self, feed: Feed, region: Region) -> None:
        nbytes = _same_size(feed.buffer.nbytes, region)
        if nbytes > CHUNK_BYTES and not self._shares_host_memory:
            in_chunks(region, partial(self._send, feed.in_parts()), self._writers)
            return
        with self.writing(region) as data:
            if nbytes > CHUNK_BYTES and feed.has_parts():
                in_chunks(region, partial(_read_parts, feed, data))
            else:
                feed.read_whole(data)

    def download(self, region: Region, out: Array) -> None:
        """`out` has the device's layout of elements. It may be a box of a larger array, or of a mapped file."""
        is_chunked = _same_size(out.nbytes, region) > CHUNK_BYTES and out.flags.c_contiguous
        if is_chunked and not self._shares_host_memory:
            in_chunks(region, partial(self._fetch, as_bytes(out)))
            return
        with self.reading(region) as data:
            if is_chunked:
                in_chunks(region, partial(_copy_parts, data, as_bytes(out)))
            else:
                out[...] = np.ndarray(out.shape, out.dtype, data)

    def _send(self, feed: Feed, chunks: Chunks) -> None:
        with self._staging() as (queue, halves):
            sending: list[list[cl.Event]] = [[], []]
            for number, (place, part) in enumerate(chunks):
                _await(sending[number % 2])
                data = halves[number % 2][: part.nbytes]
                feed.read_part(place.start, data)
                sending[number % 2] = _enqueue(queue, part, data, to_device=True)
                queue.flush()

    def _fetch(self, out: Array, chunks: Chunks) -> None:
        with self._staging() as (queue, halves):
            arriving: list[tuple[list[cl.Event], Array, Array]] = []
            for number, (place, part) in enumerate(chunks):
                data = halves[number % 2][: part.nbytes]
                arriving.append((_enqueue(queue, part, data, to_device=False), data, out[place]))
                queue.flush()
                if len(arriving) == 2:
                    _unload(*arriving.pop(0))
            for chunk in arriving:
                _unload(*chunk)

    @contextmanager
    def _staging(self) -> Iterator[tuple[cl.CommandQueue, tuple[Array, Array]]]:
        """A queue, and room for two chunks: a thread fills or empties one while the other is on its way."""
        with self._pinned.borrowed(2 * CHUNK_BYTES) as both, self.queue() as queue:
            try:
                yield queue, (both[:CHUNK_BYTES], both[CHUNK_BYTES:])
            finally:
                queue.finish()

    def queue(self) -> AbstractContextManager[cl.CommandQueue]:
        """A queue that no other thread is using."""
        return self._queues.borrowed()


@contextmanager
def transfer_errors() -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise Problem("device-error", f"a transfer failed ({error})", "run `pipeline doctor`") from None


def _same_size(nbytes: int, region: Region) -> int:
    if nbytes != region.nbytes:
        raise ValueError(f"{nbytes} bytes on the host do not match a region of {region.nbytes}")
    return nbytes


def _enqueue(
    queue: cl.CommandQueue, region: Region, data: Array, to_device: bool, blocking: bool = False
) -> list[cl.Event]:
    if not region.axes:
        return [
            (enqueue_write if to_device else enqueue_read)(queue, region.memory, data, region.offset, None, blocking)
        ]
    enqueue: Any = cl.enqueue_copy
    events = []
    for number, block in enumerate(region.blocks(rank=2)):  # OpenCL's rectangles have rows and slices
        rows = data[number * block.nbytes :][: block.nbytes]
        ends = (region.memory, rows) if to_device else (rows, region.memory)
        events.append(enqueue(queue, *ends, is_blocking=blocking, **_rectangle(block)))
    return events


def _rectangle(block: Region) -> dict[str, tuple[int, ...]]:
    origin, offset = [], block.offset
    for axis in block.axes:
        index, offset = divmod(offset, axis.stride)
        origin.append(index)
    return {
        "buffer_origin": (offset, *reversed(origin)),
        "host_origin": (0, 0),
        "region": (block.row_bytes, *(axis.size for axis in reversed(block.axes))),
        "buffer_pitches": tuple(axis.stride for axis in reversed(block.axes)),
    }


def _await(events: list[cl.Event]) -> None:
    for event in events:
        event.wait()


def _unload(events: list[cl.Event], data: Array, out: Array) -> None:
    _await(events)
    out[:] = data


def _read_parts(feed: Feed, data: Array, chunks: Chunks) -> None:
    for place, _ in chunks:
        feed.read_part(place.start, data[place])


def _copy_parts(data: Array, out: Array, chunks: Chunks) -> None:
    for place, _ in chunks:
        out[place] = data[place]
