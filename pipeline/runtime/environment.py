"""Settings that must be in place before the first platform query."""

from __future__ import annotations

import contextlib
import os
import site
import sys
import tempfile
from pathlib import Path


def prepare_environment() -> None:
    _find_intel_runtime()
    _avoid_unwritable_caches()


def _find_intel_runtime() -> None:
    """The `intel` extra installs a driver, but does not register it with the loader."""
    known = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    for prefix in (sys.prefix, site.USER_BASE if site.ENABLE_USER_SITE else None):
        library = os.path.join(prefix, "lib", "libintelocl.so") if prefix else ""
        if os.path.isfile(library) and library not in known:
            os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*known, library])
            return


def _can_write(folder: Path) -> bool:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return False
    return os.access(folder, os.W_OK | os.X_OK)


def private_folder(name: str) -> Path:
    """A folder under the temporary one that only this user can write to. Raises OSError if there can be none."""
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
        if "pyopencl" in sys.modules:
            vars(sys.modules["pyopencl"])["_PYOPENCL_NO_CACHE"] = True
