"""The machine's OpenCL devices, each listed once."""

from __future__ import annotations

import contextlib
import os
import re
from collections import Counter
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import pyopencl as cl

from pipeline._loader import restore_driver_list
from pipeline.ir.target import Target
from pipeline.runtime.device.private_calls import options_added_by_pyopencl

POCL_WHEEL = "PoCL 3.0-rc2"  # in the driver's versions
_TYPES = ((cl.device_type.GPU, "gpu"), (cl.device_type.CPU, "cpu"), (cl.device_type.ACCELERATOR, "accelerator"))


@dataclass(frozen=True)
class Device:
    """`platform_index` and `index` are the loader's own, as in PYOPENCL_CTX."""

    handle: cl.Device
    platform_index: int
    index: int

    @property
    def address(self) -> str:
        return f"{self.platform_index}:{self.index}"

    @cached_property
    def name(self) -> str:
        return self.handle.name.strip()

    @cached_property
    def platform(self) -> str:
        return self.handle.platform.name.strip()

    @property
    def is_simulator(self) -> bool:
        return "oclgrind" in self.platform.lower()

    @property
    def is_pocl(self) -> bool:
        return self.platform == "Portable Computing Language"

    @property
    def is_pocl_wheel(self) -> bool:
        """Whether this is the runtime of the `pocl` extra."""
        return self.is_pocl and POCL_WHEEL in self.driver

    @property
    def pocl_release(self) -> int:
        """The major version of a PoCL that runs on the CPU, and 0 for any other device."""
        version = re.search(r"PoCL (\d+)", self.driver, re.IGNORECASE)
        return int(version[1]) if version and self.type == "cpu" else 0

    @property
    def is_intel_cpu(self) -> bool:
        """Whether Intel's CPU runtime serves it, whoever made the processor."""
        return self.type == "cpu" and self.platform.startswith("Intel")

    @property
    def is_nvidia(self) -> bool:
        return "nvidia" in self.platform.lower()

    @property
    def is_llvmpipe(self) -> bool:
        return self.name.startswith("llvmpipe")

    @property
    def is_rocm(self) -> bool:
        return self.platform == "AMD Accelerated Parallel Processing"

    @cached_property
    def type(self) -> str:
        if self.is_simulator:
            return "simulator"  # it claims every type
        return next((name for bit, name in _TYPES if self.handle.type & bit), "custom")

    @cached_property
    def extensions(self) -> frozenset[str]:
        return frozenset(self.handle.extensions.split())

    @cached_property
    def driver(self) -> str:
        """Differs wherever compiled programs may."""
        versions = (self.handle.platform.version, self.handle.version, self.handle.driver_version)
        return "; ".join(version.strip() for version in versions)

    @cached_property
    def architecture(self) -> str | None:
        if "cl_nv_device_attribute_query" in self.extensions:
            return f"sm_{self.ask('compute_capability_major_nv')}{self.ask('compute_capability_minor_nv')}"
        if "cl_amd_device_attribute_query" in self.extensions and self.ask("gfxip_major_amd"):
            return f"gfx{self.ask('gfxip_major_amd')}.{self.ask('gfxip_minor_amd')}"
        if self.is_pocl and (match := re.search(r"-gnu-(\S+)", self.handle.version)):
            return match[1]
        return None

    def ask(self, fact: str, otherwise: Any = None) -> Any:
        """A fact that older or other drivers may not know."""
        with contextlib.suppress(cl.Error, AttributeError):
            return getattr(self.handle, fact)
        return otherwise

    def _added_options(self) -> str:
        drivers = {
            "OCLGRIND_BUILD_OPTIONS": self.is_simulator,
            "POCL_EXTRA_BUILD_FLAGS": self.is_pocl,
            "AMD_OCL_BUILD_OPTIONS": self.is_rocm,
            "AMD_OCL_BUILD_OPTIONS_APPEND": self.is_rocm,
            "CLOVER_EXTRA_BUILD_OPTIONS": self.platform == "Clover",
        }
        added = [os.environ.get(name, "") for name, is_read in drivers.items() if is_read]
        return " ".join([options_added_by_pyopencl(), *added]).strip()

    @property
    def has_out_of_order(self) -> bool:
        return bool(self.handle.queue_properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE)

    @cached_property
    def target(self) -> Target:
        handle = self.handle
        has_ptx = self.is_nvidia and self.ask("compute_capability_major_nv", 0) >= 7
        return Target(
            name=self.name,
            identity=f"{self.address} {self.name}; {self.driver}",
            context=self.platform_index,
            is_cpu=self.type in ("cpu", "simulator"),
            is_simulator=self.is_simulator,
            shares_host_memory=self.type in ("cpu", "simulator") or bool(self.ask("host_unified_memory")),
            # Intel's CPU runtime can hang in the wait for such a queue, while other threads make transfers.
            out_of_order=self.has_out_of_order and not self.is_intel_cpu,
            # Distributions' builds of an older PoCL abort if one kernel runs over two ranges at once.
            concurrent_launches=self.is_pocl_wheel or not 0 < self.pocl_release < 6,
            compute_units=handle.max_compute_units,
            max_work_group_size=handle.max_work_group_size,
            max_work_item_sizes=tuple(handle.max_work_item_sizes),
            local_mem_size=handle.local_mem_size,
            global_mem_size=handle.global_mem_size,
            max_allocation=handle.max_mem_alloc_size,
            max_constant_size=handle.max_constant_buffer_size,
            alignment=handle.mem_base_addr_align // 8,
            vector_width=max(handle.preferred_vector_width_float, self.ask("native_vector_width_float", 1)),
            address_bits=handle.address_bits,
            has_double="cl_khr_fp64" in self.extensions,
            exact_division=bool(handle.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT),
            extensions=self.extensions,
            takes_tickets=has_ptx,
            has_ptx=has_ptx,
            is_intel_cpu=self.is_intel_cpu,
            cuts_loops_short=self.is_llvmpipe,
            is_pocl_cpu=bool(self.pocl_release),
            added_options=self._added_options(),
        )


@cache
def every_listing() -> tuple[Device, ...]:
    """The devices as the loader lists them. It lists a driver twice if two files name it."""
    found = []
    restore_driver_list()
    with contextlib.suppress(cl.Error):
        for platform_index, platform in enumerate(cl.get_platforms()):
            with contextlib.suppress(cl.Error):
                found += [Device(handle, platform_index, index) for index, handle in enumerate(platform.get_devices())]
    restore_driver_list()
    return tuple(found)


@cache
def all_devices() -> tuple[Device, ...]:
    seen: Counter[tuple[str, str, int]] = Counter()
    unique = []
    for device in every_listing():
        seen[key := (device.name, device.driver, device.index)] += 1
        if seen[key] == 1:
            unique.append(device)
    return tuple(unique)


def device_of(handle: cl.Device) -> Device:
    """The record of a caller's device, which may be a sub-device that no platform lists."""
    mates = [device for device in every_listing() if device.handle.platform == handle.platform]
    unlisted = Device(handle, mates[0].platform_index if mates else -1, -1)
    return next((device for device in mates if device.handle == handle), unlisted)
