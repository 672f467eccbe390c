"""Messages for the exceptions that no command expects."""

from __future__ import annotations

import errno
import os
import sys
import traceback

from pipeline._version import __version__

try:
    import resource  # now, since it cannot be loaded once memory has run out
except ImportError:
    _HAS_LIMITS = False
else:
    _HAS_LIMITS = True

_MACHINE_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO, errno.EMFILE, errno.ENFILE)
# How a lack of address space shows when a thread is started or a library is loaded.
_NO_MEMORY = ("can't start new thread", "failed to map segment", "Cannot allocate memory", "bad_alloc")


def surprise_text(error: Exception) -> str:
    whole = "".join(traceback.format_exception(error)) if os.environ.get("PIPELINE_DEBUG") else ""
    return whole + _summary(error)


def _is_lack_of_memory(error: Exception) -> bool:
    if isinstance(error, SystemError) and _HAS_LIMITS:
        # The interpreter itself loses track of some failed allocations.
        return resource.getrlimit(resource.RLIMIT_AS)[0] != resource.RLIM_INFINITY
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in _NO_MEMORY)


def _summary(error: Exception) -> str:
    if _is_lack_of_memory(error):
        return "error: memory ran out\n  help: free some memory, raise ulimit -v, or make the buffers smaller"
    if isinstance(error, OSError) and error.errno in _MACHINE_FAULTS:
        file = f"{error.filename}: " if error.filename else ""
        return f"error: {file}{error.strerror}\n  help: check the disk, its free space, and ulimit -a"
    frames = list(traceback.walk_tb(error.__traceback__))
    importing = [frame.f_globals.get("__name__") for frame, _ in frames if frame.f_code.co_name == "<module>"]
    if "pyopencl" in importing or (isinstance(error, ImportError) and error.name == "pyopencl"):
        remedy = f"run: {sys.executable} -m pip install --force-reinstall pyopencl"
        return f"error: pyopencl cannot be imported: {error}\n  help: {remedy}"
    frame, line = [
        (frame, line) for frame, line in frames if frame.f_globals.get("__name__", "").startswith("pipeline.")
    ][-1]
    return (
        f"internal error: {type(error).__name__}: {error}\n"
        f"  in {frame.f_globals['__name__']}, line {line} (pipeline {__version__})\n"
        "  help: this is a fault of pipeline's; please report it, with the traceback that PIPELINE_DEBUG=1 prints"
    )
