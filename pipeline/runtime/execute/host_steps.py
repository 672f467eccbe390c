"""`python` steps: the user's function, on mapped or device arrays."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Problem
from pipeline.expr.values import Variables, evaluator
from pipeline.frontend.user_code import call_function, import_function
from pipeline.ir import operations as op
from pipeline.ir.usage import mapped_ranges
from pipeline.ir.views import View
from pipeline.runtime.execute.state import Prepare, State
from pipeline.runtime.memory.mapping import Mapped
from pipeline.support.dtypes import Array, ElementType, Numeric, Shape, host_layout
from pipeline.support.notices import notify


@dataclass(frozen=True)
class _ViewLayout:
    """A view as it stands on one pass, in the users' layout."""

    element: ElementType
    shape: Shape
    strides: Shape
    offset: int

    @staticmethod
    def finder(view: View) -> Callable[[Variables], _ViewLayout]:
        view = view.as_scalars()
        sizes, rank = [evaluator(size) for size in view.sizes], len(view.shape)

        def find(variables: Variables) -> _ViewLayout:
            offset, *rest = (size(variables) for size in sizes)
            return _ViewLayout(view.element, tuple(rest[:rank]), tuple(rest[rank:]), offset)

        return find

    @property
    def dtype(self) -> Any:
        return np.dtype(self.element.scalar) if isinstance(self.element, Numeric) else host_layout(self.element, ())[0]


def bind_host_call(state: State, call: op.HostCall) -> Prepare:
    function, is_told = import_function(call.function), False

    def receive(arguments: dict[str, Any]) -> None:
        nonlocal is_told
        result = call_function(function, call.function, arguments)
        if not is_told and _holds_a_new_array(result, arguments):
            is_told = True
            name = next((name for name, memory in call.buffers if memory.access != "read"), "result")
            message = f"{call.function.name} returns an array, which is dropped"
            remedy = f"write into a buffer that the task lists in writes, as in {name}[...] = value"
            notify(str(Problem("result-dropped", message, remedy).at(call.origin.place, "warning")))

    return bind_arguments(state, call, receive)


def _holds_a_new_array(result: object, arguments: dict[str, Any]) -> bool:
    """Returning an argument, as `np.add(a, b, out=c)` does, loses nothing."""
    parts = result.values() if isinstance(result, dict) else result if isinstance(result, tuple | list) else [result]
    return any(getattr(part, "ndim", 0) and all(part is not given for given in arguments.values()) for part in parts)


def bind_arguments(state: State, call: op.HostCall, receive: Callable[[dict[str, Any]], object]) -> Prepare:
    """The arrays that `receive` is given must not outlive its call."""
    variables, slots = state.variables, state.memory.slots
    queue, ranges = state.new_queue(call.origin.device), mapped_ranges(call)
    finders = {name: _ViewLayout.finder(memory.view) for name, memory in call.buffers}
    values = {name: evaluator(value) for name, value in call.values}
    alignment = state.plan.graph.targets[call.origin.device].alignment

    def prepare() -> Callable[[], None]:
        # Later steps may swap the buffers and set the variables before this one's turn comes.
        allocations = {use.buffer: slots[state.plan.slot_of[use.buffer]] for use in ranges}
        layouts = {name: find(variables) for name, find in finders.items()}
        arguments = {name: _listed(value_of(variables)) for name, value_of in values.items()}

        def on_host() -> None:
            with ExitStack() as stack:
                data = {}
                for use in ranges:
                    flags = cl.map_flags.READ | (cl.map_flags.WRITE if use.writes else 0)
                    view = Mapped(queue, allocations[use.buffer].handle, flags, use.start, use.stop - use.start)
                    data[use.buffer] = (stack.enter_context(view), use.start)
                for name, memory in call.buffers:
                    arguments[name] = _host_array(layouts[name], *data[memory.view.buffer], memory.access != "read")
                receive(arguments)
            state.counts.moved(to_host=len(ranges), to_device=sum(use.writes for use in ranges))

        def on_device() -> None:
            arrays = {
                name: _device_array(queue, layouts[name], allocations[memory.view.buffer], memory.view, alignment)
                for name, memory in call.buffers
            }
            try:
                receive(arguments | arrays)
            finally:
                for array in arrays.values():
                    array.finish()
                queue.finish()

        return on_device if call.on_device else on_host

    return prepare


def _listed(value: Any) -> Any:
    return [_listed(item) for item in value] if isinstance(value, tuple) else value


def _host_array(layout: _ViewLayout, data: Array, start: int, writable: bool) -> Array:
    if 0 in layout.shape:
        return np.empty(layout.shape, layout.dtype)
    source = data.data if writable else data.data.toreadonly()
    return np.ndarray(layout.shape, layout.dtype, source, layout.offset - start, layout.strides)


def _device_array(queue: cl.CommandQueue, layout: _ViewLayout, allocation: Any, view: View, alignment: int) -> Any:
    from pyopencl.array import Array as DeviceArray

    handle, offset = allocation.handle, layout.offset
    if offset and offset % alignment == 0 and view.contiguous:
        # Most of pyopencl's own algorithms refuse an array that has an offset.
        handle, offset = allocation.part(offset, int(np.prod(layout.shape)) * layout.dtype.itemsize), 0
    return DeviceArray(queue, layout.shape, layout.dtype, data=handle, offset=offset, strides=layout.strides)
