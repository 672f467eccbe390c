"""The devices that serve one spec, with their contexts."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyopencl as cl

from pipeline.diagnostics import Problem, RunError, SpecError
from pipeline.ir.graph import Program
from pipeline.ir.kernels import ProgramInfo
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter, Target
from pipeline.runtime.build import programs
from pipeline.runtime.device.devices import Device, device_of
from pipeline.runtime.device.health import known_fault, remembered_fault
from pipeline.runtime.device.selection import candidates, first_working, parse_choices
from pipeline.runtime.device.workarounds import driver_settings
from pipeline.runtime.memory.held import BufferPool
from pipeline.runtime.memory.transfers import Transfers

_PARALLEL_BUILDS = 8

# A context takes a third of a second on NVIDIA, so each lasts as long as the process.
_contexts: dict[tuple[Device, ...], cl.Context] = {}
_lock = threading.Lock()


def _context_of(queue: cl.CommandQueue) -> cl.Context:
    try:
        return queue.context
    except cl.LogicError:
        raise RunError(
            "the queue's context has been released\n"
            "  help: keep the context in a variable for as long as you use the queue"
        ) from None


class OpenCLMachine:
    """`choices` are `--device` values. With `queue`, the default device is the caller's, in its context.

    A machine that is not `launching` only answers questions: it compiles nothing, and tries no launch.
    """

    def __init__(
        self,
        choices: Iterable[str] = (),
        queue: cl.CommandQueue | None = None,
        launching: bool = True,
        memory_limit: int | None = None,
    ) -> None:
        self.memory_limit = memory_limit  # in bytes, for each device
        self.choices = parse_choices(choices)
        self.queue = queue
        # On Intel's runtime a queue does not keep its context usable once the caller drops that.
        self._callers_context = None if queue is None else _context_of(queue)
        self.launching = launching
        self.devices: dict[str, Device] = {}
        self.group_limits: Mapping[str, int] = {}  # below the devices' own, where a built kernel has shown the need
        self.build_seconds = 0.0
        self.buffer_pool = BufferPool(self)
        self._transfers: dict[str, Transfers] = {}

    def target(self, name: str, wanted: DeviceFilter) -> Target:
        if name not in self.devices:
            if name == DEFAULT_DEVICE and self.queue is not None:
                self.devices[name] = device_of(self.queue.device)
            else:
                fault_of = known_fault if self.launching else remembered_fault
                self.devices[name] = self._first_working(candidates(name, wanted, self.choices, fault_of))
            self._transfers.clear()  # a further device may change the others' context
            os.environ.update(driver_settings(self.devices[name]))
        target = self.devices[name].target.within(self.memory_limit)
        return replace(target, max_work_group_size=self.group_limits[name]) if name in self.group_limits else target

    def _first_working(self, devices: list[Device]) -> Device:
        if self.queue is not None:
            # Only the devices in the caller's context can share its memory.
            at_hand = self.queue.context.devices
            devices = sorted(devices, key=lambda device: device.handle not in at_hand)
        if self.launching:
            return first_working(devices)
        return next((device for device in devices if not remembered_fault(device)), devices[0])

    def context(self, name: str) -> cl.Context:
        """The context of a device: that of all the spec's devices on its platform."""
        platform = self.devices[name].platform_index
        mates = {device for device in self.devices.values() if device.platform_index == platform}
        if self.queue is not None and self.devices[DEFAULT_DEVICE] in mates:
            if not all(device.handle in self.queue.context.devices for device in mates):
                raise RunError(
                    "the spec uses a device that the queue's context does not have\n  help: add it to the context"
                )
            return self.queue.context
        key = tuple(sorted(mates, key=lambda device: device.index))
        with _lock:
            if key not in _contexts:
                try:
                    _contexts[key] = cl.Context([device.handle for device in key])
                except cl.Error as error:
                    raise RunError(f"cannot open {key[0].name}: {error}\n  help: run `pipeline doctor`") from None
            return _contexts[key]

    def transfers(self, name: str) -> Transfers:
        """All the plans and items on a device share its queues and pinned memory, which are slow to make."""
        if name not in self._transfers:
            shares_host_memory = self.target(name, DeviceFilter()).shares_host_memory
            made = Transfers(self.context(name), self.devices[name].handle, shares_host_memory)
            return self._transfers.setdefault(name, made)
        return self._transfers[name]

    def compile(self, program: Program, device: str, parsed: ProgramInfo) -> ProgramInfo | None:
        if not self.launching:
            return None
        from pipeline.runtime.build.signatures import compiled_info

        started = time.perf_counter()
        try:
            return compiled_info(program, self.devices[device], self.context(device), parsed)
        finally:
            self.build_seconds += time.perf_counter() - started

    def slow_build(self, program: Program, device: str) -> Problem | None:
        return programs.slow_build(program, self.devices[device])

    def build_all(
        self, wanted: Iterable[tuple[str, str]], known: Mapping[str, Program], optional: Container[str] = ()
    ) -> dict[tuple[str, str], programs.Built]:
        """Build programs, given as (program, device), at the same time. Those that are alike are built once.

        An `optional` one that does not build is None.
        """
        started = time.perf_counter()

        def likeness(name: str, device: str) -> object:
            program = known[name]
            return (
                program.source,
                program.binary,
                program.spirv,
                program.builtin,
                program.options,
                self.devices[device],
            )

        def build(pair: tuple[str, str]) -> programs.Built:
            name, device = pair
            try:
                return programs.build(
                    known[name], self.devices[device], self.context(device), is_optional=name in optional
                )
            except SpecError:
                if name not in optional:
                    raise
            return None

        likenesses = {pair: likeness(*pair) for pair in dict.fromkeys(wanted)}
        distinct = {like: pair for pair, like in likenesses.items()}
        with ThreadPoolExecutor(_PARALLEL_BUILDS) as pool:
            built = dict(zip(distinct, (pool.map if len(distinct) > 1 else map)(build, distinct.values()), strict=True))
        self.build_seconds += time.perf_counter() - started
        return {pair: built[like] for pair, like in likenesses.items()}

    def close(self) -> None:
        self.buffer_pool.close()
        self._transfers.clear()
        if self.queue is not None:
            programs.forget(self.queue.context)
            self.queue = self._callers_context = None
