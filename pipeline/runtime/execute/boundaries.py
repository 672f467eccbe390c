"""The steps at which data crosses to or from the host: uploads, downloads, and moves between contexts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.ir import operations as op
from pipeline.planner.analysis.costs import on_host_thread
from pipeline.runtime.device.private_calls import enqueue_copy
from pipeline.runtime.execute.state import Prepare, State
from pipeline.runtime.memory.feeds import Feed
from pipeline.runtime.memory.mapping import Mapped
from pipeline.runtime.memory.regions import Region


def bind_upload(state: State, upload: op.Upload) -> Prepare:
    slots, slot, device = state.memory.slots, state.slot(upload.view), upload.origin.device
    nbytes = upload.view.span[1]

    def prepare() -> Callable[[], None] | None:
        feed, handle = state.feeds.get(upload.data), slots[slot].handle
        if feed is None or handle is None:
            return None

        def send() -> None:
            if isinstance(feed, Feed):
                state.transfers[device].upload(feed, Region(handle, 0, nbytes))
                state.counts.moved(to_device=1)
            else:
                with state.transfers[device].queue() as queue:
                    enqueue_copy(queue, feed.memory, handle, nbytes, feed.offset, 0).wait()

        return send

    return prepare


def bind_download(state: State, download: op.Download) -> Prepare:
    """Only a large output of a discrete GPU is worth fetching while the run goes on. One with `rows` may be small."""
    slots, slot, device = state.memory.slots, state.slot(download.view), download.origin.device
    early = (
        download.rows is None and on_host_thread(download) and not state.plan.graph.targets[device].shares_host_memory
    )

    def prepare() -> Callable[[], None] | None:
        handle = slots[slot].handle
        return (
            (lambda: fetch_output(state, download, handle)) if early and download.output not in state.staying else None
        )

    return prepare


def fetch_output(state: State, download: op.Download, handle: Any, nbytes: int | None = None) -> None:
    data = np.empty(download.view.span[1] if nbytes is None else nbytes, np.uint8)
    if data.size:
        state.transfers[download.origin.device].download(Region(handle, 0, data.size), data)
        state.counts.moved(to_host=1)
    state.fetched[download.output] = data


def bind_move(state: State, move: op.Move) -> Prepare:
    slots, source, target = state.memory.slots, state.slot(move.source), state.slot(move.target)
    context, nbytes = state.plan.slots[source].context, move.source.span[1]
    sender = next(name for name, known in state.plan.graph.targets.items() if known.context == context)
    queue = state.new_queue(move.origin.device)

    def prepare() -> Callable[[], None] | None:
        here, there = slots[source].handle, slots[target].handle

        def carry() -> None:
            with Mapped(queue, there, cl.map_flags.WRITE_INVALIDATE_REGION, 0, nbytes) as data:
                state.transfers[sender].download(Region(here, 0, nbytes), data)
            state.counts.moved(to_device=1, to_host=1)

        return carry if nbytes else None

    return prepare
