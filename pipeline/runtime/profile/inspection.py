"""What `pipeline inspect` tells of kernels and their launches."""

from __future__ import annotations

from typing import Any

import pyopencl as cl

from pipeline.ir import operations as op
from pipeline.ir.geometry import Geometry
from pipeline.ir.kernels import Kernel, Parameter
from pipeline.runtime.build.programs import Built, create_kernel
from pipeline.runtime.device.devices import Device

_LIMITS = {
    "max_work_group_size": cl.kernel_work_group_info.WORK_GROUP_SIZE,
    "preferred_multiple": cl.kernel_work_group_info.PREFERRED_WORK_GROUP_SIZE_MULTIPLE,
    "private_memory": cl.kernel_work_group_info.PRIVATE_MEM_SIZE,
    "local_memory": cl.kernel_work_group_info.LOCAL_MEM_SIZE,
}


def kernel_facts(program: str, kernel: Kernel, built: Built, device: Device) -> dict[str, Any]:
    declared = ", ".join(_declaration(parameter) for parameter in kernel.parameters)
    return {
        "program": program,
        "kernel": kernel.name,
        "device": device.name,
        "signature": f"kernel void {kernel.name}({declared})",
        "parameters": [
            {"name": parameter.name, "type": parameter.spelling, "access": _access(parameter)}
            for parameter in kernel.parameters
        ],
        "required_local": kernel.required_local and list(kernel.required_local),
        **{key: _limit(built, kernel, fact, device) for key, fact in _LIMITS.items()},
        "launches": [],
    }


def launch_facts(launch: op.Launch, geometry: Geometry) -> dict[str, Any]:
    """`ranges` has two entries for a body and a tail, and is None where only the run can tell."""
    ranges = None
    if geometry.pieces is not None:
        ranges = [
            {"global": list(piece.global_size), "local": list(piece.local_size), "offset": piece.offset}
            for piece in geometry.pieces
        ]
    access = {
        parameter.name: argument.access
        for parameter, argument in zip(launch.kernel.parameters, launch.arguments, strict=True)
        if isinstance(argument, op.Memory)
    }
    return {"task": launch.origin.name, "ranges": ranges, "access": access}


def _declaration(parameter: Parameter) -> str:
    return parameter.spelling + ("" if parameter.spelling.endswith("*") else " ") + parameter.name


def _access(parameter: Parameter) -> str | None:
    if parameter.kind not in ("global", "constant", "image"):
        return None
    return "update" if parameter.may_write else "read" if parameter.may_read else "unused"


def _limit(built: Built, kernel: Kernel, fact: Any, device: Device) -> int | None:
    try:
        return int(create_kernel(built, kernel.name).get_work_group_info(fact, device.handle))
    except cl.Error:  # a prototype with no kernel behind it, or a built-in kernel
        return None
