"""Whether a device can really launch a kernel. Only a child process can find out, since a failure may abort."""

from __future__ import annotations

import os
import platform
import shutil
import sys
import tempfile

from pipeline import cache
from pipeline.runtime.devices import Device

_PATIENCE_SECONDS = 120
_TRIAL = """
import sys, numpy as np, pyopencl as cl
platform, index = map(int, sys.argv[1].split(":"))
context = cl.Context([cl.get_platforms()[platform].get_devices()[index]])
queue, result = cl.CommandQueue(context), np.zeros(64, np.int32)
program = cl._cl._Program(context, "kernel void trial(global int *x) { x[get_global_id(0)] = 3 * get_global_id(0); }")
program.build(b"")
kernel, memory = cl.Kernel(program, "trial"), cl.Buffer(context, cl.mem_flags.READ_WRITE, result.nbytes)
kernel.set_arg(0, memory)
cl.enqueue_nd_range_kernel(queue, kernel, result.shape, None)
cl.enqueue_copy(queue, result, memory)
sys.exit(0 if (result == 3 * np.arange(64)).all() else "the kernel gave a wrong result")
"""


def is_bundled_pocl(device: Device) -> bool:
    """Whether this is the runtime from the pocl-binary-distribution wheel."""
    return device.is_pocl and "PoCL 3.0-rc2" in device.driver


def try_launch(device: Device) -> str | None:
    """Why the device cannot launch a kernel, or None if it can."""
    import subprocess

    with tempfile.TemporaryDirectory() as empty:
        # A kernel that PoCL compiled earlier would hide a missing linker.
        environment = {**os.environ, "POCL_CACHE_DIR": empty}
        command = [sys.executable, "-P", "-c", _TRIAL, device.address]
        try:
            child = subprocess.run(
                command, env=environment, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS
            )
        except subprocess.TimeoutExpired:
            return f"a trial launch had not ended after {_PATIENCE_SECONDS} s"
    return _cause(device, child.stderr, child.returncode) if child.returncode else None


def _cause(device: Device, output: str, status: int) -> str:
    if device.is_pocl and device.handle.version.strip().endswith("-generic"):
        return "this build of PoCL does not know this processor"
    if device.is_pocl and "link" in output.lower():
        return "it cannot link kernels: ld, or the development files of libgcc and libc, are missing"
    last_line = next((line.strip() for line in reversed(output.splitlines()) if line.strip()), "")
    return f"a trial launch failed: {last_line or f'exit status {status}'}"


def known_fault(device: Device) -> str | None:
    """Like `try_launch`, for the one runtime that needs it, and only until it has once succeeded."""
    if not is_bundled_pocl(device) or device.index < 0:
        return None
    linker = shutil.which("ld")
    key = cache.key_of(device.name, device.driver, str(linker), str(linker and os.stat(linker).st_mtime_ns))
    if cache.fetch("launches", key) is not None:
        return None
    fault = try_launch(device)
    if fault is None:
        cache.store("launches", key, b"")
    return fault


def remedy(fault: str = "") -> str:
    """The one command that gives this machine a working CPU runtime."""
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    # Debian's PoCL may be built on the same LLVM that does not know the processor.
    if is_x86 and ("processor" in fault or not shutil.which("apt-get")):
        return f"run: {sys.executable} -m pip install intel-opencl-rt intel-cmplr-lib-rt (pipeline's intel extra)"
    if shutil.which("apt-get"):
        return "run: sudo apt-get install pocl-opencl-icd"
    return "install your system's PoCL package, or your GPU's OpenCL driver"
