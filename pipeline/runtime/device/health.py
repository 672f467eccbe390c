"""Whether a device can really run kernels. Each CPU runtime is tried once, and the verdict is remembered."""

from __future__ import annotations

import contextlib
import glob
import os
import platform
import shutil
from functools import cache as once
from itertools import takewhile

from pipeline.runtime.device.devices import Device, all_devices
from pipeline.runtime.device.workarounds import driver_settings
from pipeline.support import cache

UNKNOWN_PROCESSOR = "this build of PoCL does not know this processor"
NO_LINKER = "it cannot link kernels: there is no ld on the PATH"
FAILED_LINK = "it cannot link kernels: ld is broken, or the development files of libgcc and libc are missing"
BESIDE_POCL = "it crashes in a process that has also loaded PoCL; --sanitize loads it alone, and is not affected"

_TRIED_TYPES = ("cpu", "simulator")
_LINK_FILES = ("/usr/lib*/gcc/*/*/libgcc.a", "/usr/lib*/libc.so", "/usr/lib/*-linux-gnu/libc.so")
_PROCESSOR_FACTS = ("vendor_id", "cpu family", "model", "flags", "CPU part", "Features")
_SHORTAGES = ("File too large", "No space left", "quota", "memory", "MemoryError", "bad_alloc", "temporarily")
_verdicts: dict[str, str] = {}  # this process's own trials: a fault, or "" for none


def try_launch(device: Device) -> str | None:
    """Why the device fails a new trial, or None if it passes."""
    from pipeline.runtime.device.trials import launch_failure

    failure, key = launch_failure(device), _key(device)
    fault = "" if failure is None else _explain(device, failure.output) or f"it failed a trial: {failure.last_line}"
    _verdicts[key] = fault
    may_pass = failure and (failure.interrupted or _is_short_of_room(failure.output))
    if not may_pass and fault not in (NO_LINKER, FAILED_LINK):
        cache.store("trials", key, fault.encode())
    return fault or None


def _is_short_of_room(output: str) -> bool:
    with contextlib.suppress(ImportError):
        import resource

        # Under ulimit -v, a compiler may crash without saying why.
        if resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY:
            return True
    return any(word in output for word in _SHORTAGES)


def known_fault(device: Device) -> str | None:
    """Why a CPU runtime cannot run kernels, by its remembered trial or else by a new one."""
    verdict = _verdict(device)
    return try_launch(device) if verdict is None else verdict or None


def remembered_fault(device: Device) -> str | None:
    """The same, but it makes no trial."""
    return _verdict(device) or None


def confirmed_fault(device: Device) -> str | None:
    """A fault that this process has seen for itself: what an earlier one met may have been mended since."""
    key = _key(device)
    return _verdicts[key] or None if key in _verdicts else try_launch(device)


def _verdict(device: Device) -> str | None:
    if device.type not in _TRIED_TYPES or device.index < 0:
        return ""
    key = _key(device)
    if key in _verdicts:
        return _verdicts[key]
    stored = cache.fetch("trials", key)
    return None if stored is None else stored.decode()


def _explain(device: Device, output: str) -> str | None:
    if device.is_pocl and (device.architecture == "generic" or "unknown target CPU" in output):
        return UNKNOWN_PROCESSOR
    if device.is_pocl and "link" in output.lower():
        return FAILED_LINK if shutil.which("ld") else NO_LINKER
    if device.is_simulator and any(other.pocl_release and not other.is_pocl_wheel for other in all_devices()):
        return BESIDE_POCL
    return None


def _key(device: Device) -> str:
    """The nodes of a cluster share a home, and so a cache, but not always a processor or a linker."""
    # Drivers in one process can break each other.
    neighbours = sorted({other.driver for other in all_devices()})
    variable = "POCL_WORK_GROUP_METHOD" if device.is_pocl else "CL_CONFIG_CPU_TARGET_ARCH"
    setting = driver_settings(device).get(variable) or os.environ.get(variable, "")
    toolchain = _toolchain() if device.is_pocl else []
    return cache.key_of(device.name, device.driver, _processor(), setting, *neighbours, *toolchain)


@once
def _processor() -> str:
    """A virtual machine's processors of different generations may have one name."""
    with contextlib.suppress(OSError), open("/proc/cpuinfo", encoding="latin-1") as facts:
        return "".join(line for line in takewhile(str.strip, facts) if line.startswith(_PROCESSOR_FACTS))
    return platform.processor()


def _toolchain() -> list[str]:
    linker = shutil.which("ld")
    files = [path for pattern in _LINK_FILES for path in sorted(glob.glob(pattern))]
    return [linker, str(os.stat(linker).st_mtime_ns), *files] if linker else files
