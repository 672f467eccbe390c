"""The steps that only rearrange device memory: fills, copies and swaps."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.expr.values import evaluator
from pipeline.ir import operations as op
from pipeline.ir.plan import Step
from pipeline.runtime.device.private_calls import enqueue_copy
from pipeline.runtime.execute.state import NOTHING, State, Submit, WaitList
from pipeline.runtime.memory.images import copy_image


def bind_fill(state: State, step: Step, fill: op.Fill) -> Submit:
    slots, slot, queue = state.memory.slots, state.slot(fill.view), state.queue(step)
    enqueue, pieces = state.watched(step, cl.enqueue_fill_buffer), state.plan.commands.fills[step.number]
    fills = [(np.frombuffer(pattern, np.uint8), offset, nbytes) for pattern, offset, nbytes in pieces]

    def submit(wait_for: WaitList) -> Any:
        event: Any = NOTHING
        for pattern, offset, nbytes in fills:
            event = enqueue(queue, slots[slot].handle, pattern, offset, nbytes, wait_for=wait_for)
            wait_for = [event]
        return event

    return submit


def bind_copy(state: State, step: Step, copy: op.Copy) -> Submit:
    slots, variables, queue = state.memory.slots, state.variables, state.queue(step)
    source, target = state.slot(copy.source), state.slot(copy.target)
    sizes = [evaluator(size) for size in (copy.source.nbytes, copy.source.offset, copy.target.offset)]
    image = state.plan.slots[source].image or state.plan.slots[target].image
    enqueue = state.watched(step, copy_image if image else enqueue_copy)

    def submit(wait_for: WaitList) -> Any:
        nbytes, source_offset, target_offset = (size(variables) for size in sizes)
        handles = slots[source].handle, slots[target].handle
        if image:
            return enqueue(queue, *handles, source_offset + target_offset, image, wait_for)
        return enqueue(queue, *handles, nbytes, source_offset, target_offset, wait_for) if nbytes else NOTHING

    return submit


def bind_swap(state: State, swap: op.Swap) -> Submit:
    slots, first, second = state.memory.slots, state.slot(swap.first), state.slot(swap.second)

    def submit(wait_for: WaitList) -> Any:
        slots[first], slots[second] = slots[second], slots[first]
        return NOTHING

    return submit
