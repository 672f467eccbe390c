"""Settings that must be in place before the first platform query."""

from __future__ import annotations

import os
import site
import sys
import tempfile
from pathlib import Path


def prepare_environment() -> None:
    _find_intel_runtime()
    _find_writable_pocl_cache()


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
    """A folder under the temporary one that only this user can write to."""
    folder = Path(tempfile.gettempdir(), f"opencl-pipeline-{name}-{os.getuid() if hasattr(os, 'getuid') else 0}")
    try:
        folder.mkdir(mode=0o700, exist_ok=True)
        status = folder.lstat()
        if not hasattr(os, "getuid") or (status.st_uid == os.getuid() and not status.st_mode & 0o022):
            return folder
    except OSError:
        pass
    return Path(tempfile.mkdtemp(prefix=f"opencl-pipeline-{name}-"))


def _find_writable_pocl_cache() -> None:
    """PoCL lists no device if it cannot write its cache."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if not _can_write(Path(os.environ.get("POCL_CACHE_DIR") or os.path.join(home, "pocl", "kcache"))):
        os.environ["POCL_CACHE_DIR"] = str(private_folder("pocl"))
