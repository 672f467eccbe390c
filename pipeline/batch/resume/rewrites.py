"""Input files that the batch itself replaces. `--resume` must not take its own results for new inputs."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from pipeline.diagnostics import Problem, listing
from pipeline.formats import DataPath
from pipeline.support.files import stamp

Stamp: TypeAlias = list[int] | None
Entry: TypeAlias = dict[str, Any]


class Rewrites:
    """An entry has a file's stamp `before` it is written and, once that is over, `after`.

    `files` has the real paths that are both read and written, and whether the input in each is lost by it.
    """

    def __init__(self, files: Mapping[str, bool]) -> None:
        self.files = files
        self.entries: dict[str, Entry] = {}

    def take_up(self, entries: Iterable[Entry]) -> None:
        self.entries = {str(entry["rewritten"]): entry for entry in entries if "rewritten" in entry}

    def original_stamp(self, path: DataPath) -> Stamp:
        """The stamp that the file would have, had the batch not written to it."""
        now = stamp(path.text)
        entry = self.entries.get(os.path.realpath(path.text)) if self.entries else None
        return entry.get("before") if entry and entry.get("after") == now else now

    def begin(self, paths: Iterable[DataPath]) -> list[Entry]:
        entries = [{"rewritten": file, "before": self.original_stamp(DataPath(file))} for file in self._among(paths)]
        self.entries.update({str(entry["rewritten"]): entry for entry in entries})
        return entries

    def end(self, paths: Iterable[DataPath] | None = None) -> list[Entry]:
        """With no `paths`, every write that was begun."""
        files = self.entries if paths is None else self._among(paths)
        entries = [self.entries[file] for file in files if "after" not in self.entries[file]]
        for entry in entries:
            entry["after"] = stamp(entry["rewritten"])
        return entries

    def check_not_lost(self, inputs: Iterable[DataPath]) -> None:
        lost = [
            file
            for file in self._among(inputs)
            if self.files[file] and self.original_stamp(DataPath(file)) != stamp(file)
        ]
        if lost:
            raise Problem(
                "input-replaced",
                f"--resume needs inputs that an earlier run has replaced, or was about to: {listing(lost, 5)}",
                "restore each file, move it away if its result is good, or touch it to have it taken as it is now",
            )

    def _among(self, paths: Iterable[DataPath]) -> list[str]:
        real = dict.fromkeys(os.path.realpath(path.text) for path in paths) if self.files else ()
        return [file for file in real if file in self.files]
