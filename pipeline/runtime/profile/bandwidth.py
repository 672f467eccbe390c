"""How fast a device copies within its own memory: the yardstick for a streaming kernel."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyopencl as cl

from pipeline.diagnostics import Location, PipelineError
from pipeline.ir.graph import Program
from pipeline.ir.kernels import Source
from pipeline.runtime.build import programs
from pipeline.runtime.machine import OpenCLMachine

_COPY = "kernel void copy(global const uint4 *a, global uint4 *b) { b[get_global_id(0)] = a[get_global_id(0)]; }"
_BYTES = {"gpu": 512 << 20, "simulator": 64 << 10}  # far beyond the caches, but a simulator is slow
_OTHER_BYTES = 128 << 20
_REPEATS = 5


def copy_bandwidth(machine: OpenCLMachine, name: str) -> float | None:
    """Bytes read plus bytes written in a second, or None if the device cannot be measured.

    It is the better of the driver's copy and a kernel, since PoCL copies on one core.
    """
    device, context = machine.devices[name], machine.context(name)
    most = min(_BYTES.get(device.type, _OTHER_BYTES), device.target.max_allocation, device.target.global_mem_size // 8)
    nbytes = 1 << (most.bit_length() - 1)
    try:
        queue = cl.CommandQueue(context, device.handle, cl.command_queue_properties.PROFILING_ENABLE)
        source, target = (cl.Buffer(context, cl.mem_flags.READ_WRITE, nbytes) for _ in range(2))
        cl.enqueue_fill_buffer(queue, source, np.arange(4, dtype=np.uint32), 0, nbytes)
        built = programs.build(Program("copy", Location("copy"), Source(_COPY), generated=True), device, context)
        kernel: Any = cl.Kernel(built, "copy")
        kernel.set_args(source, target)
        largest = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle)
        group = 1 << (min(256, largest).bit_length() - 1)
        events: list[Any] = []
        for _ in range(_REPEATS):
            events.append(cl.enqueue_copy(queue, target, source))
            events.append(cl.enqueue_nd_range_kernel(queue, kernel, (nbytes // 16,), (group,)))
        queue.finish()
        nanoseconds = min(event.profile.end - event.profile.start for event in events)
    except (cl.Error, PipelineError):
        return None
    return float(2e9 * nbytes / nanoseconds) if nanoseconds > 0 else None
