"""Move bytes between the host and a device. Every call returns when its transfer is complete."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.runtime.device.private_calls import enqueue_read, enqueue_write
from pipeline.runtime.memory.feeds import Feed
from pipeline.support.dtypes import Array

_CHUNK = 4 << 20
_THREADS = min(8, os.cpu_count() or 1)
_MAP_LOCKS = [threading.Lock() for _ in range(251)]  # a prime, so that aligned handles seldom share one


@cache
def _copiers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(2 * _THREADS, "pipeline-copy")


def _in_parallel(nbytes: int, work: Callable[[Iterator[tuple[int, int]]], None], threads: int = _THREADS) -> None:
    """Call `work` on several threads. Each draws (start, stop) chunks from one shared supply."""
    if nbytes <= _CHUNK:
        work(iter([(0, nbytes)]))
        return
    chunks = iter([(start, min(start + _CHUNK, nbytes)) for start in range(0, nbytes, _CHUNK)])
    helpers = [_copiers().submit(work, chunks) for _ in range(min(threads, -(-nbytes // _CHUNK)) - 1)]
    try:
        work(chunks)
    finally:
        # They write into memory that the caller is about to unmap.
        wait([helper for helper in helpers if not helper.cancel()])
    for helper in helpers:
        if not helper.cancelled():
            helper.result()


def _map_bytes(queue: cl.CommandQueue, handle: Any, flags: Any, start: int, nbytes: int) -> Any:
    return cl.enqueue_map_buffer(queue, handle, flags, start, (nbytes,), np.dtype(np.uint8))[0]


@contextmanager
def mapped(queue: cl.CommandQueue, handle: Any, flags: int, start: int, nbytes: int) -> Iterator[Array]:
    if nbytes == 0:
        yield np.empty(0, np.uint8)
        return
    # PoCL crashes if one thread unmaps an address while another's map of it is under way.
    lock = _MAP_LOCKS[handle.int_ptr % len(_MAP_LOCKS)]
    with lock:
        data = _map_bytes(queue, handle, flags, start, nbytes)
    try:
        yield data
    finally:
        with lock:
            unmapping = data.base.release(queue)
        unmapping.wait()


def pinned_bytes(queue: cl.CommandQueue, nbytes: int) -> Array:
    """Host memory that a discrete GPU reaches directly. It stays mapped for as long as the array lives."""
    handle = cl.Buffer(queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, nbytes)
    return _map_bytes(queue, handle, cl.map_flags.READ | cl.map_flags.WRITE, 0, nbytes)  # type: ignore[no-any-return]


class Direct:
    """For a device that shares the host's memory: map the buffer, and read or write it in place."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context
        self.device = device
        self._of_thread = threading.local()

    def _queue(self) -> cl.CommandQueue:
        if not hasattr(self._of_thread, "queue"):
            self._of_thread.queue = cl.CommandQueue(self.context, self.device)
        return self._of_thread.queue  # type: ignore[no-any-return]

    def upload(self, handle: Any, feed: Feed) -> None:
        nbytes = feed.buffer.nbytes
        with mapped(self._queue(), handle, cl.map_flags.WRITE_INVALIDATE_REGION, 0, nbytes) as data:
            if nbytes <= _CHUNK or not feed.has_parts():
                feed.read_whole(data)
                return

            def fill(chunks: Iterator[tuple[int, int]]) -> None:
                for start, stop in chunks:
                    feed.read_part(start, data[start:stop])

            _in_parallel(nbytes, fill)

    def download(self, handle: Any, out: Array) -> None:
        with mapped(self._queue(), handle, cl.map_flags.READ, 0, out.size) as data:

            def copy(chunks: Iterator[tuple[int, int]]) -> None:
                for start, stop in chunks:
                    out[start:stop] = data[start:stop]

            _in_parallel(out.size, copy)


class _Stage:
    """One thread's queue and two mapped buffers: it fills one while the other is on its way."""

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.queue = cl.CommandQueue(context, device)
        both = pinned_bytes(self.queue, 2 * _CHUNK)
        self.halves = (both[:_CHUNK], both[_CHUNK:])

    def send(self, handle: Any, feed: Feed, chunks: Iterator[tuple[int, int]]) -> None:
        sending: list[Any] = [None, None]
        for number, (start, stop) in enumerate(chunks):
            if sending[number % 2] is not None:
                sending[number % 2].wait()
            data = self.halves[number % 2][: stop - start]
            feed.read_part(start, data)
            sending[number % 2] = enqueue_write(self.queue, handle, data, start, None, False)
            self.queue.flush()
        self.queue.finish()

    def fetch(self, handle: Any, out: Array, chunks: Iterator[tuple[int, int]]) -> None:
        arriving: list[tuple[Any, Array, int]] = []
        for number, (start, stop) in enumerate(chunks):
            data = self.halves[number % 2][: stop - start]
            arriving.append((enqueue_read(self.queue, handle, data, start, None, False), data, start))
            self.queue.flush()
            if len(arriving) == 2:
                _unload(*arriving.pop(0), out)
        for chunk in arriving:
            _unload(*chunk, out)


def _unload(event: cl.Event, data: Array, start: int, out: Array) -> None:
    event.wait()
    out[start : start + data.size] = data


class Staged:
    """For a discrete GPU: threads pass the data through small mapped staging buffers.

    Mapping a large buffer whole would first have to pin as much host memory, which takes longer than the copy.
    """

    def __init__(self, context: cl.Context, device: cl.Device) -> None:
        self.context = context
        self.device = device
        self._idle: list[_Stage] = []
        self._lock = threading.Lock()

    @contextmanager
    def _stage(self) -> Iterator[_Stage]:
        with self._lock:
            stage = self._idle.pop() if self._idle else None
        stage = stage or _Stage(self.context, self.device)
        yield stage
        with self._lock:  # not reached after a failure, when transfers may still be using it
            self._idle.append(stage)

    def upload(self, handle: Any, feed: Feed) -> None:
        parts = feed.in_parts()

        def send(chunks: Iterator[tuple[int, int]]) -> None:
            with self._stage() as stage:
                stage.send(handle, parts, chunks)

        # Among several devices, the driver may migrate a buffer while another queue is writing to it.
        _in_parallel(feed.buffer.nbytes, send, _THREADS if len(self.context.devices) == 1 else 1)

    def download(self, handle: Any, out: Array) -> None:
        def fetch(chunks: Iterator[tuple[int, int]]) -> None:
            with self._stage() as stage:
                stage.fetch(handle, out, chunks)

        _in_parallel(out.size, fetch)
