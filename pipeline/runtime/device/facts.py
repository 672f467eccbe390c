"""What `pipeline devices` tells of a device."""

from __future__ import annotations

import re
from typing import Any

from pipeline.runtime.device.devices import Device


def device_facts(device: Device) -> dict[str, Any]:
    handle, target = device.handle, device.target
    return {
        "id": device.address,
        "name": device.name,
        "vendor": handle.vendor.strip(),
        "platform": device.platform,
        "type": device.type,
        "architecture": device.architecture,
        "driver": handle.driver_version.strip(),
        "driver_version": _numbers(handle.driver_version),
        "opencl_version": _numbers(handle.version),
        "opencl_c_version": _numbers(device.ask("opencl_c_version", "")),
        "compute_units": target.compute_units,
        "global_mem_size": target.global_mem_size,
        "max_allocation": target.max_allocation,
        "local_mem_size": target.local_mem_size,
        "max_constant_size": target.max_constant_size,
        "shares_host_memory": target.shares_host_memory,
        "max_work_group_size": target.max_work_group_size,
        "max_work_item_sizes": list(target.max_work_item_sizes),
        "out_of_order": device.has_out_of_order,
        "images": bool(handle.image_support),
        "compiler": bool(handle.compiler_available),
        "linker": bool(device.ask("linker_available")),
        "intermediate_languages": device.ask("il_version", "").split(),
        "builtin_kernels": builtin_kernels(device),
        "extensions": sorted(device.extensions),
    }


def builtin_kernels(device: Device) -> list[str]:
    return [name.strip() for name in device.ask("built_in_kernels", "").split(";") if name.strip()]


def _numbers(version: str) -> list[int]:
    match = re.search(r"\d+(\.\d+)*", version)
    return [int(part) for part in match.group().split(".")] if match else []
