"""Shadows: the copies that a kernel is given in the place of its buffers.

Oclgrind checks an access against a whole allocation, even through a sub-buffer. In a copy of just the
view's bytes, with just the rights that `access` claims, any other access is an error that it can see.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.expr.values import evaluator
from pipeline.ir import operations as op
from pipeline.ir.kernels import Parameter
from pipeline.runtime.execute.state import State
from pipeline.support.dtypes import Array, ElementType, as_bytes, host_view, stored_layout


@dataclass(frozen=True)
class PointerArgument:
    """A pointer argument, and the bytes of its slot that it stands for in this launch."""

    number: int
    parameter: Parameter
    memory: op.Memory
    buffer: str  # the spec's own, even where the kernel is given a copy
    start: int
    stop: int

    @property
    def element(self) -> ElementType:
        return self.memory.view.element


@dataclass(eq=False)
class Shadow:
    """Windows that overlap share one shadow, so that the kernel still sees them as the same memory."""

    windows: list[PointerArgument]
    original: Any
    start: int
    stop: int
    before: Array = field(init=False)
    handle: Any = field(init=False)
    _pointers: list[Any] = field(default_factory=list)

    @property
    def claims(self) -> set[str]:
        return {window.memory.access for window in self.windows}

    @property
    def is_written(self) -> bool:
        return bool(self.claims & {"write", "update"})

    def bind(self, queue: cl.CommandQueue, kernel: Any) -> None:
        # OpenCL has no empty buffers, so a window with no bytes gets one byte, and no right to use it.
        self.before = np.zeros(max(1, self.stop - self.start), np.uint8)
        if self.stop > self.start:
            cl.enqueue_copy(queue, self.before, self.original, src_offset=self.start)
        rights: int = cl.mem_flags.READ_WRITE if self.is_written else cl.mem_flags.READ_ONLY
        if self.stop == self.start:
            rights = cl.mem_flags.READ_ONLY | cl.mem_flags.WRITE_ONLY  # Oclgrind enforces both
        self.handle = cl.Buffer(queue.context, rights, self.before.size)
        for window in self.windows:
            offset = window.start - self.start
            pointer = self.handle.get_sub_region(offset, window.stop - window.start) if offset else self.handle
            self._pointers.append(pointer)
        self.bind_again(kernel)

    def bind_again(self, kernel: Any) -> None:
        for window, pointer in zip(self.windows, self._pointers, strict=True):
            kernel.set_arg(window.number, pointer)

    def fill(self, queue: cl.CommandQueue, poison: int | None) -> None:
        """Give it the buffer's contents, or else `poison` in every byte."""
        cl.enqueue_copy(queue, self.handle, self.before if poison is None else np.full_like(self.before, poison))

    def contents(self, queue: cl.CommandQueue) -> Array:
        data = np.empty_like(self.before)
        cl.enqueue_copy(queue, data, self.handle)
        return data

    def copy_back(self, queue: cl.CommandQueue) -> None:
        if self.is_written and self.stop > self.start:
            cl.enqueue_copy(queue, self.original, self.contents(queue), dst_offset=self.start)

    def elements_with(self, marked: Array) -> Array:
        """The indices of the elements that have a marked byte, padding aside."""
        meaningful = _meaningful_bytes(self.windows[0].element)
        count = (self.stop - self.start) // meaningful.size
        by_element = marked[: count * meaningful.size].reshape(count, meaningful.size)
        return np.flatnonzero((by_element & meaningful).any(axis=1))


def shadows_of(state: State, launch: op.Launch) -> list[Shadow]:
    windows = []
    for number, (parameter, memory) in enumerate(zip(launch.kernel.parameters, launch.arguments, strict=True)):
        if is_shadowed(parameter, memory):
            assert isinstance(memory, op.Memory)
            start, nbytes = (evaluator(size)(state.variables) for size in (memory.view.offset, memory.view.nbytes))
            stop = start if memory.access == "unused" else start + nbytes
            windows.append(
                PointerArgument(number, parameter, memory, _declared(state, memory.view.buffer), start, stop)
            )
    shadows: list[Shadow] = []
    growing: dict[int, Shadow] = {}  # the latest of each slot
    for window in sorted(windows, key=lambda window: window.start):
        slot = state.slot(window.memory.view)
        shadow = growing.get(slot)
        if shadow and window.start < min(shadow.stop, window.stop):
            shadow.windows.append(window)
            shadow.stop = max(shadow.stop, window.stop)
        else:
            shadows.append(Shadow([window], state.memory.slots[slot].handle, window.start, window.stop))
            if window.start < window.stop:
                growing[slot] = shadows[-1]
    return shadows


def _declared(state: State, name: str) -> str:
    original = state.plan.graph.buffers[name].copy_of
    return name if original is None else _declared(state, original)


def is_shadowed(parameter: Parameter, argument: op.Argument) -> bool:
    return isinstance(argument, op.Memory) and parameter.kind != "image"


def _meaningful_bytes(element: ElementType) -> Array:
    """False for the bytes of an element that are a struct's padding or the fourth lane of a 3-vector."""
    dtype, shape = stored_layout(element, (1,))
    sample = np.zeros(shape, dtype)
    _mark(host_view(sample, element))
    return as_bytes(sample).astype(bool)


def _mark(values: Array) -> None:
    if values.dtype.names:
        for name in values.dtype.names:
            _mark(values[name])
    else:
        values[...] = np.full(values.dtype.itemsize, 1, np.uint8).view(values.dtype)[0]
