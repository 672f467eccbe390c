"""`pipeline doctor`."""

from __future__ import annotations

import sys

import typer

from pipeline.cli import common


def command() -> None:
    """Try a real launch on each device, and say how to mend what fails.

    Example: pipeline doctor
    """
    try:
        from pipeline.runtime.devices import all_devices
        from pipeline.runtime.health import remedy, try_launch
    except ImportError as error:
        print(f"failed  pyopencl cannot be imported: {error}")
        print(f"help: run: {sys.executable} -m pip install --force-reinstall pyopencl")
        raise typer.Exit(common.FAILED) from None

    faults = {}
    for device in all_devices():
        faults[device] = try_launch(device)
        outcome = faults[device] or "it built and ran a kernel"
        print(
            f"{'failed' if faults[device] else 'ok':<7} {device.address} {device.name} ({device.platform}): {outcome}"
        )
    if any(fault is None and not device.is_simulator for device, fault in faults.items()):
        print("pipeline can run on this machine")
        return
    print("no device can run kernels" if faults else "this machine has no OpenCL device")
    print(f"help: {remedy(' '.join(filter(None, faults.values())))}")
    raise typer.Exit(common.FAILED)
