"""Choose devices: by a spec's filter, and by `--device` or the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import fields
from typing import NoReturn

from pipeline.diagnostics import Problem, size_text
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.device.devices import Device, all_devices, every_listing
from pipeline.runtime.device.health import confirmed_fault, known_fault, remembered_fault
from pipeline.runtime.device.remedies import pocl_remedy, remedy

FaultOf = Callable[[Device], str | None]

_TYPE_RANKS = {"gpu": 3, "accelerator": 2, "cpu": 1}


def parse_choices(choices: Iterable[str]) -> dict[str, str]:
    """Choices such as "gpu" and "fast=0:1", by the spec's device that each is for."""
    parsed = {}
    for choice in choices:
        name, equals, selector = choice.partition("=")
        parsed[name.strip() if equals else DEFAULT_DEVICE] = (selector if equals else name).strip()
    return parsed


def _from_environment(name: str) -> tuple[str, str] | None:
    """The variable that has a choice for one of the spec's devices, and that choice."""
    for variable in ("PIPELINE_DEVICE", "PYOPENCL_CTX"):
        if selector := parse_choices([os.environ.get(variable, "")]).get(name):
            return variable, selector
    return None


def _strength(device: Device) -> tuple[int, ...]:
    handle, rank = device.handle, _TYPE_RANKS.get(device.type, 0)
    if device.type == "cpu":
        return (rank, device.is_intel_cpu, not device.is_pocl_wheel, device.pocl_release)
    return (rank, not device.ask("host_unified_memory"), handle.max_compute_units * handle.max_clock_frequency)


def _is_named(device: Device, part: str) -> bool:
    names = (device.name, device.platform, "pocl" if device.is_pocl else "")
    return any(part.lower() in name.lower() for name in names)


def _passes(device: Device, wanted: DeviceFilter) -> bool:
    vendors = f"{device.handle.vendor} {device.handle.platform.vendor}".lower()
    return (
        (_is_named(device, wanted.name) if wanted.name else not device.is_simulator)
        and (wanted.type in (None, device.type) or device.is_simulator)
        and (wanted.vendor or "").lower() in vendors
        and device.extensions.issuperset(wanted.extensions)
        and device.handle.global_mem_size >= (wanted.min_memory or 0)
    )


def matching(wanted: DeviceFilter, fault_of: FaultOf = remembered_fault) -> list[Device]:
    """The devices that pass a filter, the strongest first."""
    found = sorted((device for device in all_devices() if _passes(device, wanted)), key=_strength, reverse=True)
    return _at_index(found, wanted, fault_of)


def _at_index(found: list[Device], wanted: DeviceFilter, fault_of: FaultOf) -> list[Device]:
    if wanted.index is None:
        return found
    counted = [device for device in found if not fault_of(device)] or found
    return counted[wanted.index : wanted.index + 1]


def first_working(devices: list[Device]) -> Device:
    """Raises Problem if each of the devices fails its trial."""
    for device in devices:
        if not known_fault(device):
            return device
    faults = {}
    for device in devices:
        if not (fault := confirmed_fault(device)):
            return device
        faults[device] = fault
    raise Problem("no-runtime", f"{devices[0].name} cannot run kernels: {faults[devices[0]]}", remedy(faults))


def every_working() -> list[Device]:
    """The devices of `--device all`."""
    return [device for device in matching(DeviceFilter()) if not known_fault(device)]


def selected(selector: str) -> list[Device]:
    """The devices that a `--device` value stands for, the strongest first."""
    if selector.lower() in _TYPE_RANKS:
        return matching(DeviceFilter(type=selector.lower()))
    named = matching(DeviceFilter(name=selector))
    if not re.fullmatch(r"\d{1,2}|[^:]*:[^:]*", selector):
        return named
    platform, _, devices = selector.partition(":")
    device = devices.partition(",")[0]  # PYOPENCL_CTX may list several
    if platform.isdecimal():
        platform = str(_past_simulators(int(platform)))
    listed = [
        candidate
        for candidate in every_listing()
        if (int(platform) == candidate.platform_index if platform.isdecimal() else _is_named(candidate, platform))
        and (int(device) == candidate.index if device.isdecimal() else device.lower() in candidate.name.lower())
    ]
    if platform.isdecimal() and (device.isdecimal() or not device):
        return listed  # digits in a name, as in "H100", must not stand in for a platform that is not there
    return [candidate for candidate in listed if platform or not candidate.is_simulator] or named


def _past_simulators(platform: int) -> int:
    """Installing a simulator puts it first. A number that meant a real platform before still does."""
    simulators = {device.platform_index for device in every_listing() if device.is_simulator}
    while platform in simulators:
        platform += 1
    return platform


def candidates(
    name: str, wanted: DeviceFilter, choices: dict[str, str], fault_of: FaultOf = remembered_fault
) -> list[Device]:
    """The devices that may serve one of the spec's names. A choice replaces the spec's filter."""
    if name in choices:
        return selected(choices[name]) or _refuse("unknown-device", f'"{choices[name]}"', choices[name])
    if default := _from_environment(name):
        variable, selector = default
        found = selected(selector) or _refuse("unknown-device", f'{variable}="{selector}"', selector)
        # The environment only sets a default, so it yields to a filter that it does not pass.
        if wanted != DeviceFilter():
            found = _at_index([device for device in found if _passes(device, wanted)], wanted, fault_of)
        if found:
            return found
    if wanted == DeviceFilter():
        return matching(wanted) or _no_runtime()
    return matching(wanted, fault_of) or _refuse("no-device", f"[devices.{name}] ({_filter_text(wanted)})", wanted.name)


def _no_runtime() -> NoReturn:
    raise Problem("no-runtime", "this machine has no OpenCL device", remedy())


def _refuse(code: str, asked: str, name: str | None) -> NoReturn:
    if (name or "").lower() == "all":
        raise Problem(
            code, f"no device matches {asked}", "--device all shares out the items of a [batch]; name one device"
        )
    wants_pocl = (name or "").lower() == "pocl" and not any(device.is_pocl for device in all_devices())
    if wants_pocl and (how := pocl_remedy()):
        raise Problem(code, f"no device matches {asked}", how)
    if not matching(DeviceFilter()):
        _no_runtime()
    there = "; ".join(
        f"{device.address} {device.name} ({device.type}, {size_text(device.handle.global_mem_size)})"
        for device in all_devices()
    )
    raise Problem(code, f"no device matches {asked}", f"there are: {there}")


def _filter_text(wanted: DeviceFilter) -> str:
    given = {field.name: getattr(wanted, field.name) for field in fields(wanted)}
    return ", ".join(
        f"{key} = {', '.join(value) if isinstance(value, tuple) else value}"
        for key, value in given.items()
        if value not in (None, ())
    )
