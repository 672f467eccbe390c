"""The limits of built kernels, which may take smaller work-groups than their launches ask for."""

from __future__ import annotations

import contextlib
from math import prod

import pyopencl as cl

from pipeline.diagnostics import SpecError
from pipeline.ir import operations as op
from pipeline.ir.geometry import KernelLimits
from pipeline.ir.graph import Graph
from pipeline.ir.kernels import Kernel
from pipeline.runtime.build.programs import create_kernel
from pipeline.runtime.device.devices import Device
from pipeline.runtime.device.workarounds import largest_group
from pipeline.runtime.machine import OpenCLMachine


def kernel_limits(built: cl.Kernel, kernel: Kernel, device: Device) -> KernelLimits:
    local_memory = built.get_work_group_info(cl.kernel_work_group_info.LOCAL_MEM_SIZE, device.handle)
    reported = _reported_group(built, device)
    return KernelLimits(largest_group(device, kernel, reported), reported, int(local_memory))


def _reported_group(built: cl.Kernel, device: Device) -> int:
    return int(built.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, device.handle))


def _has_tight_limits(device: Device) -> bool:
    return device.type not in ("cpu", "simulator") and not device.is_nvidia


def exceeded_limits(graph: Graph, machine: OpenCLMachine) -> dict[str, int]:
    """For each device, the least limit of those kernels whose launches go past it."""
    launches = [
        launch
        for launch in op.flatten(graph.operations)
        if isinstance(launch, op.Launch)
        and launch.range.local
        and _has_tight_limits(machine.devices[launch.origin.device])
    ]
    limits: dict[str, int] = {}
    # A program that does not build is reported later, if the plan needs it.
    with contextlib.suppress(SpecError, cl.Error):
        built = machine.build_all([(launch.program, launch.origin.device) for launch in launches], graph.programs)
        for launch in launches:
            name, device = launch.origin.device, machine.devices[launch.origin.device]
            kernel = create_kernel(built[launch.program, name], launch.kernel.name)
            largest = kernel_limits(kernel, launch.kernel, device).largest_group
            if prod(size for size in launch.range.local or () if isinstance(size, int)) > largest:
                limits[name] = min(largest, limits.get(name, largest))
    return limits
