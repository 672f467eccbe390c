"""Try things on a device in a child process, since a driver that fails may abort the process that it is in."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys

from pipeline.runtime.devices import Device
from pipeline.runtime.environment import pocl_cache_folder
from pipeline.temporaries import temporary_name

_PATIENCE_SECONDS = 120
# The child may list the platforms in another order, so the device goes by its names.
_OPENING = """
import contextlib, sys
with contextlib.suppress(ImportError):
    import resource
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
import numpy as np, pyopencl as cl
platform = next(each for each in cl.get_platforms() if [each.name, each.version] == sys.argv[1:3])
devices = platform.get_devices()
device = next((each for each in devices[int(sys.argv[4]):] + devices if each.name == sys.argv[3]), devices[0])
context = cl.Context([device])
"""
_LAUNCH = """
queue, result = cl.CommandQueue(context), np.zeros(64, np.int32)
program = cl._cl._Program(context, "kernel void trial(global int *x) { x[get_global_id(0)] = 3 * get_global_id(0); }")
program.build(b"")
kernel, memory = cl.Kernel(program, "trial"), cl.Buffer(context, cl.mem_flags.READ_WRITE, result.nbytes)
kernel.set_arg(0, memory)
cl.enqueue_nd_range_kernel(queue, kernel, result.shape, None)
cl.enqueue_copy(queue, result, memory)
sys.exit(0 if (result == 3 * np.arange(64)).all() else "the kernel gave a wrong result")
"""
# A refusal is no failure here: the parent can safely meet it too, and has the better message.
_LOAD = """
kind, options, code = *sys.argv[5:], sys.stdin.buffer.read()
with contextlib.suppress(cl.Error):
    if kind == "spirv":
        program = cl._cl._create_program_with_il(context, code)
    else:
        program = cl._cl._Program(context, [device], [code])
    program._build(options.encode(), [device])
    program.all_kernels()
"""


def launch_failure(device: Device) -> str | None:
    """What a child printed as it failed to build and launch a kernel, or None if all went well."""
    # A kernel that PoCL compiled earlier would hide a missing linker, so it gets an empty cache. That lies
    # inside the real one, whose disk may forbid running code.
    empty = temporary_name(pocl_cache_folder())
    try:
        return _failure(device, _LAUNCH, [], b"", {"POCL_CACHE_DIR": empty})
    finally:
        shutil.rmtree(empty, ignore_errors=True)


def load_failure(device: Device, code: bytes, is_spirv: bool, options: str) -> str | None:
    """What a child printed as the driver crashed on a compiled program, or None if it did not."""
    return _failure(device, _LOAD, ["spirv" if is_spirv else "binary", options], code, {})


def _failure(device: Device, script: str, arguments: list[str], data: bytes, settings: dict[str, str]) -> str | None:
    platform = device.handle.platform
    identity = [platform.name, platform.version, device.handle.name, str(device.index)]
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-c", _OPENING + script, *identity, *arguments],
            input=data,
            env={**os.environ, **settings, "PYOPENCL_NO_CACHE": "1"},
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return f"it had not ended after {_PATIENCE_SECONDS} s"
    except OSError:
        return None  # Python is embedded in a program that cannot start another, so nothing can be learned
    if child.returncode == 0:
        return None
    ending = signal.strsignal(-child.returncode) if child.returncode < 0 else f"exit status {child.returncode}"
    return child.stderr.decode(errors="replace").strip() or ending


def last_line(output: str) -> str:
    return output.strip().splitlines()[-1].strip()
