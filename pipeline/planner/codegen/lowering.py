"""Lowers a device's kernel templates into one module of the kernel IR."""

from __future__ import annotations

from collections.abc import Mapping

from pipeline.ir.kernel import nodes as ir
from pipeline.planner.codegen.elementwise import Dialect
from pipeline.planner.codegen.kernels import KernelWriter
from pipeline.planner.codegen.reductions.cpu import CpuReductionWriter
from pipeline.planner.codegen.reductions.gpu import GpuReductionWriter
from pipeline.planner.codegen.templates import DeviceTraits, KernelTemplate


def lower_templates(templates: Mapping[str, KernelTemplate], device: DeviceTraits) -> ir.Module:
    helpers: dict[tuple[str, str], ir.Function] = {}
    kernels = [
        _writer(template, device)(template, Dialect(device, helpers, template.width)).write(name)
        for name, template in templates.items()
    ]
    return ir.Module((), (*helpers.values(), *kernels), ("cl_khr_fp64",) if device.has_double else ())


def _writer(template: KernelTemplate, device: DeviceTraits) -> type[KernelWriter]:
    if template.reducing is None:
        return KernelWriter
    return CpuReductionWriter if device.is_cpu else GpuReductionWriter
