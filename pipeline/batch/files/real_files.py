"""`realpath` for thousands of files, with one look at each folder."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import TypeAlias

RealFile: TypeAlias = tuple[str, str]  # a folder and a name, behind every link


class RealFiles:
    def __init__(self) -> None:
        self._folders: dict[str, tuple[str, set[str]]] = {}

    def of(self, file: str) -> RealFile:
        written, separator, name = file.replace(os.sep, "/").rpartition("/")
        if written + separator not in self._folders:
            folder, links = os.path.realpath(written + separator), set()
            with suppress(OSError), os.scandir(folder) as entries:
                links = {entry.name for entry in entries if entry.is_symlink()}
            self._folders[written + separator] = folder, links
        folder, links = self._folders[written + separator]
        return os.path.split(os.path.realpath(file)) if name in links else (folder, name)
