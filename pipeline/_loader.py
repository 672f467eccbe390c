"""Tells the OpenCL loader of Intel's CPU runtime, whose wheels do not register it."""

from __future__ import annotations

import os
import site
import sys

DRIVERS_VARIABLE = "OCL_ICD_FILENAMES"
VENDORS_VARIABLE = "OCL_ICD_VENDORS"  # a folder of drivers, or the only one to load
_LIBRARY = ("Library", "bin", "intelocl64.dll") if sys.platform == "win32" else ("lib", "libintelocl.so")

# The loader reads the variable once, so a program that has pyopencl already may have asked too early.
pyopencl_came_first = "pyopencl" in sys.modules


def intel_library() -> str | None:
    """A wheel's data lies under the prefix of its site-packages, which need not be this interpreter's."""
    prefixes = [sys.prefix, site.USER_BASE if site.ENABLE_USER_SITE else None]
    prefixes += [os.path.dirname(os.path.dirname(os.path.dirname(folder))) for folder in sys.path]
    libraries = (os.path.join(prefix, *_LIBRARY) for prefix in prefixes if prefix)
    return next(filter(os.path.isfile, libraries), None)


def loads_one_driver() -> bool:
    return os.path.isfile(os.environ.get(VENDORS_VARIABLE, ""))


def register_intel_runtime() -> None:
    """Add it to the drivers that the user has named, unless one is another copy of it, or is to be loaded alone."""
    named = [name for name in os.environ.get(DRIVERS_VARIABLE, "").split(os.pathsep) if name]
    is_wanted = not loads_one_driver() and not any("intelocl" in os.path.basename(name) for name in named)
    if is_wanted and (library := intel_library()):
        named.append(library)
    if named:
        os.environ[DRIVERS_VARIABLE] = os.pathsep.join(named)
    else:
        os.environ.pop(DRIVERS_VARIABLE, None)  # pyopencl's loader corrupts its heap over an empty name


def restore_driver_list() -> None:
    """Some loaders cut the process's copy of the list at its first name, which hides the rest from the next loader."""
    if DRIVERS_VARIABLE in os.environ:
        os.environ[DRIVERS_VARIABLE] = os.environ[DRIVERS_VARIABLE]
