"""Replacing a folder so that it is never seen half-written."""

from __future__ import annotations

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from pipeline.support.files import flush_to_disk
from pipeline.support.temporaries import temporary_name

_WORKING_FOLDER, _RENAME_EXCHANGE = -100, 2  # as Linux numbers them


def flush_folder(folder: str) -> None:
    for parent, _, names in os.walk(folder):
        for name in names:
            flush_to_disk(os.path.join(parent, name))


def replace_folder(finished: str, target: Path) -> None:
    """Rename `finished` to `target`, and remove the folder that was there. Raises OSError."""
    if not target.exists():
        os.rename(finished, target)
        return
    with suppress(OSError):  # some network and FAT mounts have no permissions to set
        shutil.copymode(target, finished)
    earlier = finished
    if not _exchanged(finished, target):
        earlier = temporary_name(os.path.dirname(finished))
        os.rename(target, earlier)
        try:
            os.rename(finished, target)
        except BaseException:
            os.rename(earlier, target)
            raise
    shutil.rmtree(earlier, ignore_errors=True)


def _exchanged(first: str, second: Path) -> bool:
    """Whether the system could swap two names in one step, so that no kill falls between two renames."""
    if sys.platform != "linux":
        return False
    import ctypes

    rename = getattr(ctypes.CDLL(None), "renameat2", None)
    names = _WORKING_FOLDER, os.fsencode(first), _WORKING_FOLDER, os.fsencode(second)
    return rename is not None and rename(*names, _RENAME_EXCHANGE) == 0
