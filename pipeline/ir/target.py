"""All that the planner knows of a device."""

from __future__ import annotations

from dataclasses import dataclass, replace

DEFAULT_DEVICE = "default"


@dataclass(frozen=True, slots=True)
class Target:
    """A device's limits. The defaults stand in for a device where a plan is only shown."""

    name: str = "a nominal device"
    identity: str = ""  # differs between two devices, and between two drivers
    context: int = 0  # devices with the same number share memory objects and events
    is_cpu: bool = False
    is_simulator: bool = False
    shares_host_memory: bool = False
    out_of_order: bool = True
    concurrent_launches: bool = True
    compute_units: int = 32
    max_work_group_size: int = 256
    max_work_item_sizes: tuple[int, ...] = (256, 256, 64)
    local_mem_size: int = 32 << 10
    global_mem_size: int = 1 << 62
    max_allocation: int = 1 << 62
    max_constant_size: int = 1 << 62
    alignment: int = 512  # of a sub-buffer, in bytes
    vector_width: int = 4  # floats in one instruction
    address_bits: int = 64
    has_double: bool = True
    exact_division: bool = False  # it can round float division and sqrt correctly
    extensions: frozenset[str] | None = None
    takes_tickets: bool = False  # a running work-group may wait for another that is running
    has_ptx: bool = False  # its compiler takes NVIDIA's assembly, with the barriers and fences of Volta
    is_intel_cpu: bool = False  # its compiler has faults of its own, which decide how kernels round
    is_pocl_cpu: bool = False  # it miscompiles some long loops with barriers
    cuts_loops_short: bool = False  # as llvmpipe does
    added_options: str = ""  # what the environment adds to the options of every build

    def within(self, memory_limit: int | None) -> Target:
        if memory_limit is None or memory_limit >= self.global_mem_size:
            return self
        return replace(self, global_mem_size=memory_limit, max_allocation=min(self.max_allocation, memory_limit))


@dataclass(frozen=True, slots=True)
class DeviceFilter:
    type: str | None = None
    name: str | None = None
    vendor: str | None = None
    extensions: tuple[str, ...] = ()
    min_memory: int | None = None
    index: int | None = None
