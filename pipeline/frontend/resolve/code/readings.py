"""A kernel as each device's compiler could read it."""

from __future__ import annotations

from collections.abc import Iterator

from pipeline.frontend import opencl_c
from pipeline.frontend.resolve.context.resolution import Resolution
from pipeline.ir import operations as op
from pipeline.ir.kernels import Kernel
from pipeline.ir.target import Target


def readings_of(resolution: Resolution, launch: op.Launch) -> Iterator[Kernel]:
    """At least one. Each is read only when it is asked for, and one whose body is not known has no footprint."""
    kernel, program = launch.kernel, resolution.draft.programs.get(launch.program)
    source = program.source if program and not kernel.footprint else None
    if source is None:
        yield kernel
        return
    target = resolution.devices.target(launch.origin.device) or Target()
    count = 0
    for info in opencl_c.read_branches(source, target.extensions, target.address_bits):
        other = info.kernels.get(kernel.name)
        yield other if other and _signature(other) == _signature(kernel) else kernel
        count += 1
    if not count:
        yield kernel


def _signature(kernel: Kernel) -> object:
    return kernel.required_local, [(each.name, each.kind, each.type) for each in kernel.parameters]
