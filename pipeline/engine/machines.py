"""The machines that `--device` chooses, when it may name several default devices."""

from __future__ import annotations

from collections.abc import Sequence

from pipeline.ir.target import DEFAULT_DEVICE
from pipeline.runtime.device.selection import every_working, parse_choices
from pipeline.runtime.machine import OpenCLMachine

_EVERY_DEVICE = "all"


def machines_for(choices: Sequence[str], memory_limit: int | None = None) -> list[OpenCLMachine]:
    """A machine for each default device among the `--device` values. The spec's other devices are shared."""
    defaults = [choice for choice in choices if DEFAULT_DEVICE in parse_choices([choice])]
    others = [choice for choice in choices if choice not in defaults]
    if _names_every_device(defaults):
        defaults = [device.address for device in every_working()]
    chosen = [[*others, choice] for choice in defaults] or [others]
    return [OpenCLMachine(each, memory_limit=memory_limit) for each in chosen]


def sole_machine(choices: Sequence[str], machines: Sequence[OpenCLMachine]) -> OpenCLMachine:
    """For work that cannot be shared: the strongest of all, or else the one that was named last."""
    return machines[0 if _names_every_device(choices) else -1]


def device_label(machine: OpenCLMachine, among: int) -> str:
    """Two of several devices may have one name."""
    device = machine.devices[DEFAULT_DEVICE]
    return device.name if among == 1 else f"{device.address} {device.name}"


def _names_every_device(choices: Sequence[str]) -> bool:
    return any(parse_choices([choice]).get(DEFAULT_DEVICE, "").lower() == _EVERY_DEVICE for choice in choices)
