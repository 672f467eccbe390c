"""Whether a device can really launch a kernel, and the command that mends a machine on which none can."""

from __future__ import annotations

import glob
import importlib.util
import os
import platform
import shlex
import shutil
import sys
from collections.abc import Mapping

from pipeline import cache
from pipeline.runtime.devices import Device
from pipeline.runtime.environment import pocl_can_cache

UNKNOWN_PROCESSOR = "this build of PoCL does not know this processor"
NO_LINKER = "it cannot link kernels: there is no ld on the PATH"
FAILED_LINK = "it cannot link kernels: ld is broken, or the development files of libgcc and libc are missing"

_LINK_FILES = ("/usr/lib*/gcc/*/*/libgcc.a", "/usr/lib*/libc.so", "/usr/lib/*-linux-gnu/libc.so")
_passed: set[str] = set()  # for a process whose cache cannot be written


def is_bundled_pocl(device: Device) -> bool:
    """Whether this is the runtime from the pocl-binary-distribution wheel."""
    return device.is_pocl and "PoCL 3.0-rc2" in device.driver


def try_launch(device: Device) -> str | None:
    """Why the device cannot launch a kernel, or None if it can."""
    from pipeline.runtime.trials import last_line, launch_failure

    output = launch_failure(device)
    if output is None:
        return None
    if device.is_pocl and (device.architecture == "generic" or "unknown target CPU" in output):
        return UNKNOWN_PROCESSOR
    if device.is_pocl and "link" in output.lower():
        return FAILED_LINK if shutil.which("ld") else NO_LINKER
    return f"a trial launch failed: {last_line(output)}"


def known_fault(device: Device) -> str | None:
    """Like `try_launch`, for the one runtime that needs it, and only until it has once succeeded."""
    if not device.is_pocl or device.type != "cpu" or device.index < 0:
        return None
    # Other builds of PoCL bring their own linker or depend on one, though the PATH may still hide it.
    if not is_bundled_pocl(device) and shutil.which("ld") and device.architecture != "generic":
        return None
    key = cache.key_of(device.name, device.driver, *_toolchain())
    if key in _passed or cache.fetch("launches", key) is not None:
        return None
    fault = try_launch(device)
    if fault is None:
        _passed.add(key)
        cache.store("launches", key, b"")
    return fault


def _toolchain() -> list[str]:
    """What linking hangs on. The nodes of a cluster share a home, and so a cache, but not always these."""
    linker = shutil.which("ld")
    files = [path for pattern in _LINK_FILES for path in sorted(glob.glob(pattern))]
    return [linker, str(os.stat(linker).st_mtime_ns), *files] if linker else files


def remedy(faults: Mapping[Device, str] | None = None) -> str:
    """The one command that gives this machine a working CPU runtime, given why each device fails."""
    faults = faults or {}
    if not pocl_can_cache():
        return "run: export POCL_CACHE_DIR=A_FOLDER_THAT_YOU_CAN_WRITE"
    if any("File too large" in fault for fault in faults.values()):
        return "raise the limit on file size, which the compiler needs: ulimit -f unlimited"
    if any("No space left" in fault for fault in faults.values()):
        return "free some space for the compiler, or run: export POCL_CACHE_DIR=A_FOLDER_ON_ANOTHER_DISK"
    if os.environ.get("POCL_DEVICES") and not any(device.is_pocl for device in faults):
        return "run: unset POCL_DEVICES"
    # Debian's PoCL brings a linker, but may be built on an LLVM that does not know the processor either.
    debian_would_do = (
        shutil.which("apt-get")
        and UNKNOWN_PROCESSOR not in faults.values()
        and not any(device.is_pocl and not is_bundled_pocl(device) for device in faults)
    )
    if debian_would_do:
        return f"run: {'' if os.geteuid() == 0 else 'sudo '}apt-get install pocl-opencl-icd"
    if platform.machine().lower() in ("x86_64", "amd64") and sys.platform != "darwin":
        return f"run: {install_command('intel-opencl-rt', 'intel-cmplr-lib-rt')}"
    return "install a recent PoCL, with binutils, from your system's packages; or your GPU's OpenCL driver"


def install_command(*packages: str) -> str:
    """An environment that uv made has no pip."""
    has_pip = importlib.util.find_spec("pip") is not None
    start = (
        [sys.executable, "-m", "pip", "install"] if has_pip else ["uv", "pip", "install", "--python", sys.executable]
    )
    return shlex.join([*start, *packages])
