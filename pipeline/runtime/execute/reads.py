"""`let` steps. All the elements that one names are fetched with a single wait."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from pipeline.expr.values import ElementRead, evaluator
from pipeline.ir import operations as op
from pipeline.ir.packing import format_of
from pipeline.ir.plan import Step
from pipeline.ir.usage import elements
from pipeline.runtime.device.private_calls import enqueue_read
from pipeline.runtime.execute.state import NOTHING, State, Submit, WaitList
from pipeline.runtime.memory.mapping import Mapped, pinned_bytes
from pipeline.support.dtypes import Array

_NEAR = 4096  # within this many bytes, fetching what lies between costs less than a second command


class _FetchedSpan(NamedTuple):
    buffer: str
    start: int
    stop: int


def bind_let(state: State, step: Step, let: op.Let) -> Submit:
    variables = state.variables
    reader = _ElementReader(state, step, let) if elements(let) else None
    assignments = [(name, evaluator(value, reader.read if reader else None)) for name, value in let.assignments]

    def assign(wait_for: WaitList) -> Any:
        for name, value_of in assignments:
            variables[name] = value_of(variables)
        return NOTHING

    def fetch_and_assign(wait_for: WaitList) -> Any:
        assert reader is not None
        reader.fetch(wait_for)
        assign(None)

    return fetch_and_assign if reader else assign


def _fetched_spans(named: list[ElementRead]) -> list[_FetchedSpan]:
    """What is worth fetching ahead. An element at a late index in a large buffer waits until it is asked for."""
    spans = defaultdict(list)
    for element in named:
        if element.span[1] - element.span[0] <= _NEAR and element.span[0] < element.span[1]:
            spans[element.buffer].append(element.span)
    fetched: list[_FetchedSpan] = []
    for buffer, found in spans.items():
        for start, stop in sorted(found):
            if fetched and fetched[-1].buffer == buffer and start - fetched[-1].stop <= _NEAR:
                fetched[-1] = fetched[-1]._replace(stop=max(stop, fetched[-1].stop))
            else:
                fetched.append(_FetchedSpan(buffer, start, stop))
    return fetched


class _ElementReader:
    def __init__(self, state: State, step: Step, let: op.Let) -> None:
        self.state = state
        self.step = step
        self.queue = state.queue(step)
        self.others = [queue for queue in state.queues if queue is not self.queue]
        direct = state.plan.graph.targets[let.origin.device].shares_host_memory
        fetched = _fetched_spans(elements(let))
        self.buffer_count = len({element.buffer for element in elements(let)})
        total = sum(span.stop - span.start for span in fetched)
        room = (
            np.empty(total, np.uint8)
            if direct or not total
            else pinned_bytes(state.host_queue(let.origin.device), total)
        )
        self.copies: list[tuple[_FetchedSpan, int, Array]] = []
        for span in fetched:
            size = span.stop - span.start
            self.copies.append((span, state.plan.slot_of[span.buffer], room[:size]))
            room = room[size:]

    def fetch(self, wait_for: WaitList) -> None:
        """Wait for the step's turn, and bring the spans over."""
        slots, queue = self.state.memory.slots, self.queue
        for other in self.others:
            other.flush()
        self.state.counts.moved(to_host=self.buffer_count)
        if not self.copies:
            cl.enqueue_marker(queue, wait_for).wait()
            return
        # Not maps: these wait for their turn, and `Mapped` could not keep other threads' unmaps off so long.
        reads = [
            enqueue_read(queue, slots[slot].handle, copy, span.start, wait_for, False)
            for span, slot, copy in self.copies
        ]
        self._await(reads)

    def _await(self, events: list[cl.Event]) -> None:
        if self.state.watcher:
            for event in events:
                self.state.watcher.enqueued(self.step, event)
        if meanwhile := self.state.meanwhile.pop(self.step.number, None):
            self.queue.flush()
            meanwhile()
        cl.wait_for_events(events)

    def read(self, element: ElementRead, offset: int) -> Any:
        layout = format_of(element.scalar)
        for span, _, copy in self.copies:
            if span.buffer == element.buffer and span.start <= offset <= span.stop - layout.size:
                return layout.unpack_from(copy.data, offset - span.start)[0]
        handle = self.state.memory.slots[self.state.plan.slot_of[element.buffer]].handle
        with Mapped(
            self.state.host_queue(self.step.operation.origin.device), handle, cl.map_flags.READ, offset, layout.size
        ) as data:
            return layout.unpack_from(data.data)[0]
