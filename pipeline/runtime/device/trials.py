"""Try things on a device in a child process, since a driver that fails may abort the process that it is in."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import IO, NamedTuple

from pipeline.runtime.device.devices import Device
from pipeline.runtime.device.environment import pocl_cache_folder
from pipeline.runtime.device.workarounds import driver_settings
from pipeline.support.temporaries import temporary_name

_PATIENCE_SECONDS = 60
_CHILD = Path(__file__).with_name("trial_child.py")
_KERNELS = Path(__file__).with_name("trial.cl")
_FROM_OUTSIDE = ("SIGHUP", "SIGINT", "SIGKILL", "SIGTERM", "SIGXCPU", "SIGXFSZ")


class TrialFailure(NamedTuple):
    output: str  # what the child printed, and how it ended
    interrupted: bool = False  # by a signal that says nothing of the driver

    @property
    def last_line(self) -> str:
        return self.output.splitlines()[-1].strip()


def launch_failure(device: Device) -> TrialFailure | None:
    """How a child failed to build, launch and check the trial's kernels, or None if all went well."""
    settings = driver_settings(device)
    if not device.is_pocl:
        return _failure(device, "source", "-w", _KERNELS.read_bytes(), settings)
    # A kernel that PoCL compiled earlier would hide a missing linker, so it gets an empty cache. That lies
    # inside the real one, whose disk may forbid running code.
    empty = temporary_name(pocl_cache_folder())
    try:
        return _failure(device, "source", "-w", _KERNELS.read_bytes(), settings | {"POCL_CACHE_DIR": empty})
    finally:
        shutil.rmtree(empty, ignore_errors=True)


def load_failure(device: Device, code: bytes, is_spirv: bool, options: str) -> TrialFailure | None:
    """How the driver crashed on a compiled program, or None if it did not."""
    return _failure(device, "spirv" if is_spirv else "binary", options, code, {})


def compile_apart(device: Device, source: str, options: str) -> bytes | TrialFailure:
    """The program's binary, or how the compiler crashed. It is empty if the source is refused, or no child can run."""
    try:
        with tempfile.TemporaryFile() as binary:
            failure = _run_child([*_identity(device), "compile", options], source.encode(), {}, binary)
            binary.seek(0)
            return failure or binary.read()
    except OSError:
        return b""


def listing_failure() -> TrialFailure | None:
    """How the drivers crashed on being loaded and asked for their devices, or None if they did not."""
    return _run_child([], b"", {})


def _failure(device: Device, kind: str, options: str, code: bytes, settings: dict[str, str]) -> TrialFailure | None:
    return _run_child([*_identity(device), kind, options], code, settings)


def _identity(device: Device) -> list[str]:
    platform = device.handle.platform
    return [platform.name, platform.version, device.handle.name, str(device.index)]


def _run_child(
    arguments: list[str], code: bytes, settings: dict[str, str], answer: IO[bytes] | None = None
) -> TrialFailure | None:
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-Wignore", _CHILD, *arguments],
            input=code,
            env={**os.environ, **settings, "PYOPENCL_NO_CACHE": "1", "PYOPENCL_BUILD_OPTIONS": ""},
            stdout=answer or subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            timeout=_PATIENCE_SECONDS,
        )
    except subprocess.TimeoutExpired:
        return TrialFailure(f"it had not ended after {_PATIENCE_SECONDS} s")
    except OSError:
        return None  # Python is embedded in a program that cannot start another, so nothing can be learned
    if child.returncode == 0:
        return None
    output = child.stderr.decode(errors="replace").strip()
    if child.returncode > 0:
        return TrialFailure(output or f"exit status {child.returncode}", output.endswith("KeyboardInterrupt"))
    interrupted = any(getattr(signal, name, None) == -child.returncode for name in _FROM_OUTSIDE)
    return TrialFailure(output or str(signal.strsignal(-child.returncode)), interrupted)
