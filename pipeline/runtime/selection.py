"""Choose devices: by a spec's filter, and by `--device` or the environment."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import fields, replace

from pipeline.diagnostics import Problem, size_text
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.devices import Device, all_devices, every_listing
from pipeline.runtime.health import is_bundled_pocl, remedy

_TYPE_RANKS = {"gpu": 3, "accelerator": 2, "cpu": 1}


def parse_choices(choices: Iterable[str]) -> dict[str, str]:
    """Choices such as "gpu" and "fast=0:1", by the spec's device that each is for."""
    parsed = {}
    for choice in choices:
        name, equals, selector = choice.partition("=")
        parsed[name.strip() if equals else DEFAULT_DEVICE] = (selector if equals else name).strip()
    return parsed


def choice_from_environment() -> str | None:
    return os.environ.get("PIPELINE_DEVICE") or os.environ.get("PYOPENCL_CTX") or None


def _strength(device: Device) -> tuple[int, ...]:
    handle, rank = device.handle, _TYPE_RANKS.get(device.type, 0)
    if device.type == "cpu":
        # Any other CPU runtime was installed on purpose, perhaps because the bundled one cannot serve.
        return (rank, not is_bundled_pocl(device))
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


def matching(wanted: DeviceFilter) -> list[Device]:
    """The devices that pass a filter, the strongest first."""
    found = sorted((device for device in all_devices() if _passes(device, wanted)), key=_strength, reverse=True)
    return found if wanted.index is None else found[wanted.index : wanted.index + 1]


def selected(selector: str) -> list[Device]:
    """The devices that a `--device` value stands for, the strongest first."""
    if selector.lower() in _TYPE_RANKS:
        return matching(DeviceFilter(type=selector.lower()))
    named = matching(DeviceFilter(name=selector))
    if not re.fullmatch(r"\d{1,2}|[^:]*:[^:]*", selector):
        return named
    platform, _, device = selector.partition(":")
    listed = [
        candidate
        for candidate in every_listing()
        if (int(platform) == candidate.platform_index if platform.isdecimal() else _is_named(candidate, platform))
        and (int(device) == candidate.index if device.isdecimal() else device.lower() in candidate.name.lower())
    ]
    return [candidate for candidate in listed if platform or device or not candidate.is_simulator] or named


def candidates(name: str, wanted: DeviceFilter, choices: dict[str, str]) -> list[Device]:
    """The devices that may serve one of the spec's names. A choice replaces the spec's filter."""
    selector, from_environment = choices.get(name), choice_from_environment()
    if selector is None and from_environment:
        selector = parse_choices([from_environment]).get(name)
        # The environment sets a default, so it yields to a filter that it does not pass.
        if (
            selector
            and wanted != DeviceFilter()
            and not any(_passes(device, replace(wanted, index=None)) for device in selected(selector)[:1])
        ):
            selector = None
    found = matching(wanted) if selector is None else selected(selector)
    if found:
        return found
    if not all_devices() or (selector is None and wanted == DeviceFilter()):
        raise Problem("no-runtime", "this machine has no OpenCL device", remedy())
    asked = f'"{selector}"' if selector is not None else f"[devices.{name}] ({_filter_text(wanted)})"
    there = "; ".join(
        f"{device.address} {device.name} ({device.type}, {size_text(device.handle.global_mem_size)})"
        for device in all_devices()
    )
    raise Problem(
        "no-device" if selector is None else "unknown-device", f"no device matches {asked}", f"there are: {there}"
    )


def _filter_text(wanted: DeviceFilter) -> str:
    given = {field.name: getattr(wanted, field.name) for field in fields(wanted)}
    return ", ".join(
        f"{key} = {', '.join(value) if isinstance(value, tuple) else value}"
        for key, value in given.items()
        if value not in (None, ())
    )
