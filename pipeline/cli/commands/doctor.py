"""`pipeline doctor`."""

from __future__ import annotations

import sys

import typer

from pipeline.cli import common


def command() -> None:
    """Run trial kernels on each device, and say how to mend what fails.

    Example: pipeline doctor
    """
    try:
        from pipeline.runtime.device.devices import all_devices
        from pipeline.runtime.device.health import try_launch
        from pipeline.runtime.device.remedies import listing_remedy, remedy
        from pipeline.runtime.device.trials import listing_failure
    except ImportError as error:
        print(f"failed  pyopencl cannot be imported: {error}")
        print(f"help: run: {sys.executable} -m pip install --force-reinstall pyopencl")
        raise typer.Exit(common.FAILED) from None

    if crash := listing_failure():
        print(f"failed  the OpenCL drivers crash as they are loaded: {crash.last_line}")
        print(f"help: {listing_remedy()}")
        raise typer.Exit(common.FAILED)

    faults = {}
    for device in all_devices():
        if fault := try_launch(device):
            faults[device] = fault
        outcome = fault or "it ran the trial kernels rightly" + (
            ", but it is only a simulator" if device.is_simulator else ""
        )
        print(f"{'failed' if fault else 'ok':<7} {device.address} {device.name} ({device.platform}): {outcome}")
    real = [device for device in all_devices() if not device.is_simulator]
    if any(device not in faults for device in real):
        print("pipeline can run on this machine")
        return
    print("no device can run kernels" if real else "this machine has no OpenCL device")
    print(f"help: {remedy(faults)}")
    raise typer.Exit(common.FAILED)
