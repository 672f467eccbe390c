"""The device memory behind a plan's slots."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Problem, listing, size_text
from pipeline.ir import operations as op
from pipeline.ir.plan import Plan
from pipeline.planner.analysis.costs import THREADED_BYTES
from pipeline.runtime.memory.images import create_image
from pipeline.support.dtypes import Array

_PAGE = 4096
_MOST_SUB_BUFFERS = 256


@dataclass(eq=False)
class Allocation:
    """`handle` is None for no bytes, since OpenCL has no empty buffers."""

    handle: Any
    host: Array | None = None  # the very bytes, where a CPU device works in the host's own memory
    owner: Any = None  # what must stay alive as long as the handle is used
    _parts: dict[tuple[int, int], Any] = field(default_factory=dict)

    def part(self, offset: int, nbytes: int) -> Any:
        """A sub-buffer. The caller keeps it for as long as a kernel holds it as an argument."""
        if self.handle is None or nbytes == 0:
            return self.handle
        if (offset, nbytes) not in self._parts:
            if len(self._parts) >= _MOST_SUB_BUFFERS:
                self._parts.clear()
            # A caller's memory may be pooled, or a sub-buffer itself, and sub-buffers cannot nest.
            whole: Any = cl.Buffer.from_int_ptr(self.handle.int_ptr)
            start = whole.get_info(cl.mem_info.OFFSET)
            whole = whole.get_info(cl.mem_info.ASSOCIATED_MEMOBJECT) or whole
            self._parts[offset, nbytes] = whole.get_sub_region(start + offset, nbytes)
        return self._parts[offset, nbytes]


def over_host_array(context: cl.Context, data: Array, writable: bool) -> Allocation:
    access = cl.mem_flags.READ_WRITE if writable else cl.mem_flags.READ_ONLY
    return Allocation(cl.Buffer(context, access | cl.mem_flags.USE_HOST_PTR, hostbuf=data), data)


class SlotMemory:
    """`slots[n]` is what slot n stands for now. A swap exchanges two entries, and an output takes one away."""

    def __init__(self, plan: Plan, contexts: Mapping[int, cl.Context], uses_host_memory: bool) -> None:
        self.plan = plan
        self.contexts = contexts
        self.slots: list[Any] = [None] * len(plan.slots)
        self.swapped = {
            plan.slot_of[view.buffer]
            for operation in op.flatten(plan.graph.operations)
            if isinstance(operation, op.Swap)
            for view in (operation.first, operation.second)
        }
        self.on_cpu = {target.context for target in plan.graph.targets.values()} - {
            target.context for target in plan.graph.targets.values() if not target.is_cpu
        }
        self.uses_host_memory = uses_host_memory
        self._binders: defaultdict[int, list[Callable[[], None]]] = defaultdict(list)

    @property
    def held_bytes(self) -> int:
        return sum(slot.nbytes for slot, held in zip(self.plan.slots, self.slots, strict=True) if held is not None)

    def on_change(self, slot: int, bind: Callable[[], None]) -> None:
        """Call `bind` whenever the slot gets other memory between runs."""
        self._binders[slot].append(bind)

    def place(self, slot: int, allocation: Allocation) -> None:
        self.slots[slot] = allocation
        for bind in self._binders[slot]:
            bind()

    def take(self, slot: int) -> Allocation:
        """Hand a slot's memory over. The next run finds the slot empty, and fills it again."""
        allocation: Allocation = self.slots[slot]
        self.slots[slot] = None
        return allocation

    def fill_empty_slots(self) -> None:
        if None not in self.slots:
            return
        for number in [number for number, allocation in enumerate(self.slots) if allocation is None]:
            slot = self.plan.slots[number]
            try:
                self.place(number, self._allocate(number))
            except (cl.Error, MemoryError) as error:
                raise Problem(
                    "device-memory",
                    f"cannot allocate {size_text(slot.nbytes)} for {listing(slot.buffers)}: {error or 'out of memory'}",
                    "free some memory, or make the buffers smaller",
                    place=self.plan.graph.buffers[slot.buffers[0]].place,
                ) from None

    def _allocate(self, number: int) -> Allocation:
        slot = self.plan.slots[number]
        context = self.contexts[slot.context]
        if slot.image:
            return Allocation(create_image(context, slot.image))
        if slot.nbytes == 0:
            return Allocation(None)
        if not self.uses_host_memory or slot.context not in self.on_cpu or slot.nbytes < THREADED_BYTES:
            return Allocation(cl.Buffer(context, cl.mem_flags.READ_WRITE, slot.nbytes))
        # In NumPy's memory, an output can go to the caller as it is. Slots start at different places in a
        # page, since streams that share their low address bits fight over the same cache sets.
        spare = np.empty(slot.nbytes + 2 * _PAGE, np.uint8)
        start = -spare.ctypes.data % _PAGE + number * 512 % _PAGE
        return over_host_array(context, spare[start : start + slot.nbytes], writable=True)

    def release(self) -> None:
        self.slots[:] = [None] * len(self.slots)
        self._binders.clear()
