"""Settings that must be in place before the first platform query."""

from __future__ import annotations

import contextlib
import os
import sys
import tempfile
from pathlib import Path

from pipeline._loader import restore_driver_list


def prepare_environment() -> None:
    restore_driver_list()
    _avoid_unwritable_caches()
    # Intel's runtime would answer a crash with pages of its own, and take the signal from the guard.
    os.environ.setdefault("CL_DISABLE_STACK_TRACE", "1")


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def private_folder(name: str) -> Path:
    """A folder under the temporary one that only this user can write to. Raises OSError if there can be none."""
    if not hasattr(os, "getuid"):  # on Windows, each user has a temporary folder
        folder = Path(tempfile.gettempdir(), f"opencl-pipeline-{name}")
        folder.mkdir(exist_ok=True)
        return folder
    folder = Path(tempfile.gettempdir(), f"opencl-pipeline-{name}-{os.getuid()}")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if status.st_uid == os.getuid() and not status.st_mode & 0o022:
            return folder
    return Path(tempfile.mkdtemp(prefix=f"opencl-pipeline-{name}-"))


def _cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))


def pocl_cache_folder() -> Path:
    return Path(os.environ.get("POCL_CACHE_DIR") or _cache_home() / "pocl" / "kcache")


def pocl_can_cache() -> bool:
    """PoCL lists no device if it cannot write its cache."""
    return _can_write(pocl_cache_folder())


def _avoid_unwritable_caches() -> None:
    if not pocl_can_cache():
        with contextlib.suppress(OSError):
            os.environ["POCL_CACHE_DIR"] = str(private_folder("pocl"))
    # pyopencl would raise on making its first kernel object.
    if not _can_write(_cache_home() / "pytools"):
        os.environ["PYOPENCL_NO_CACHE"] = "1"
        if "pyopencl" in sys.modules:  # it has read that setting, but has yet to look for its folder
            with contextlib.suppress(OSError):
                os.environ["XDG_CACHE_HOME"] = str(private_folder("cache"))
