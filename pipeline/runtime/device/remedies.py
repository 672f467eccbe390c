"""What to do on a machine where no device, or not the chosen one, can run kernels."""

from __future__ import annotations

import importlib.util
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Mapping

from pipeline import _loader
from pipeline.runtime.device.devices import Device, all_devices
from pipeline.runtime.device.environment import pocl_can_cache
from pipeline.runtime.device.health import FAILED_LINK, NO_LINKER, remembered_fault

_SYSTEM_POCL = "/etc/OpenCL/vendors/pocl.icd"
_CONDA_POCL = "conda install -c conda-forge pocl-cpu, then export OCL_ICD_FILENAMES=$CONDA_PREFIX/lib/libpocl.so"


def remedy(faults: Mapping[Device, str] | None = None) -> str:
    """The one step that gives this machine a working device, given why each that was tried fails."""
    faults = faults or {}
    if any("File too large" in fault for fault in faults.values()):
        return "raise the limit on file size, which the compiler needs: ulimit -f unlimited"
    if any("No space left" in fault for fault in faults.values()):
        return "free some space for the compiler, or run: export POCL_CACHE_DIR=A_FOLDER_ON_ANOTHER_DISK"
    devices = [device for device in all_devices() if not device.is_simulator]
    for device in devices:
        if device not in faults and not remembered_fault(device):
            return f"use {device.name} ({device.platform}): --device {device.address}"
    return _unhide(devices) or _install(devices, faults)


def listing_remedy() -> str:
    """For drivers that crash before any device is known. Most bring an LLVM each, and those can clash."""
    if _loader.loads_one_driver():
        return f"name another driver in {_loader.VENDORS_VARIABLE}, or update this one"
    example = shlex.quote(_loader.intel_library() or _SYSTEM_POCL)
    return f"load one driver alone: unset {_loader.DRIVERS_VARIABLE}; export {_loader.VENDORS_VARIABLE}={example}"


def _unhide(devices: list[Device]) -> str | None:
    """For a runtime that is installed, but lists no device."""
    if _loader.loads_one_driver() and _loader.intel_library() and not any(each.is_intel_cpu for each in devices):
        return f"run: unset {_loader.VENDORS_VARIABLE}"
    if _loader.intel_library() and _loader.pyopencl_came_first and not any(each.is_intel_cpu for each in devices):
        return "import pipeline before the program first asks pyopencl for its platforms"
    if _has_pocl() and not any(device.is_pocl for device in devices):
        if os.environ.get("POCL_DEVICES"):
            return "run: unset POCL_DEVICES"
        if not pocl_can_cache():
            return "run: export POCL_CACHE_DIR=A_FOLDER_THAT_YOU_CAN_WRITE"
    return None


def _install(devices: list[Device], faults: Mapping[Device, str]) -> str:
    if _takes_x86_wheels() and not _loader.intel_library() and not any(each.is_intel_cpu for each in devices):
        return f"run: {install_command('intel-opencl-rt', 'intel-cmplr-lib-rt')}"
    if shutil.which("apt-get") and not os.path.exists(_SYSTEM_POCL):
        return f"run: {'sudo ' if shutil.which('sudo') else ''}apt-get install pocl-opencl-icd"
    if {NO_LINKER, FAILED_LINK} & set(faults.values()):
        return "put a working ld on the PATH; PoCL also needs the development files of libgcc and libc"
    if "libpocl" not in os.environ.get(_loader.DRIVERS_VARIABLE, ""):
        return f"get a recent PoCL: {_CONDA_POCL}"
    return "update these runtimes or add a GPU's driver, then run `pipeline doctor` to try them again"


def pocl_remedy() -> str | None:
    """For one who asks for PoCL where it lists no device."""
    if _has_pocl():
        return _unhide([device for device in all_devices() if not device.is_simulator])
    if sys.platform == "linux" and _takes_x86_wheels():
        return f"install pipeline's pocl extra: {install_command('pocl-binary-distribution')}"
    return f"install PoCL from your system's packages, or with: {_CONDA_POCL}"


def _has_pocl() -> bool:
    from importlib.metadata import distributions

    is_named = "libpocl" in os.environ.get(_loader.DRIVERS_VARIABLE, "")
    return is_named or os.path.exists(_SYSTEM_POCL) or any(distributions(name="pocl-binary-distribution"))


def _takes_x86_wheels() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and sys.platform != "darwin"


def install_command(*packages: str) -> str:
    """An environment that uv made has no pip."""
    has_pip = importlib.util.find_spec("pip") is not None
    start = (
        [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    )
    return shlex.join([*start, *packages])
