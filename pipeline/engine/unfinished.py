"""Where a tiled run keeps an output until it is whole. Any run of the command line looks there, so this is light."""

from __future__ import annotations

import os
import zlib
from pathlib import Path

from pipeline.formats import DataPath

_NAME_SHOWN = 40


def unfinished_folder(path: DataPath) -> Path:
    """The same for every way of writing the path, and on the file system where the output lands."""
    folder, name = os.path.split(os.path.realpath(path.file))
    return Path(folder, steady_name(name, (path.member or "").strip("/")))


def steady_name(shown: str, rest: str) -> str:
    return f".{shown[:_NAME_SHOWN]}.{zlib.crc32(os.fsencode(f'{shown}::{rest}')):08x}.tiles"
