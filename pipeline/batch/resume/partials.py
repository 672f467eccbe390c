"""Whose slices a partial stack holds. Two batches with records of their own may gather the same file."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path

from pipeline.batch.files.stacks import partial_path, reopen
from pipeline.engine.stamps import name_from
from pipeline.formats import DataPath
from pipeline.support.files import replacing, write_errors


class Partials:
    """A small file beside each partial stack names the record that its slices are in."""

    def __init__(self, record: Path) -> None:
        self._record = record
        self._marks: dict[DataPath, bytes] = {}
        self._claimed: list[DataPath] = []

    def is_begun(self, stack: DataPath) -> bool:
        partial = partial_path(stack)
        try:
            return partial.exists() and _owner_path(stack).read_bytes() == self._mark(stack)
        except FileNotFoundError:
            return True  # records of version 1 leave no mark

    def claim(self, stack: DataPath, keeps_slices: bool, axis: int) -> None:
        """Make ready for slices to come."""
        goes_on = keeps_slices and self.is_begun(stack)
        if not goes_on:
            with write_errors(stack.file):
                partial_path(stack).unlink(missing_ok=True)
        self._claimed.append(stack)
        with replacing(_owner_path(stack)) as temporary:
            temporary.write_bytes(self._mark(stack))
        if keeps_slices and not goes_on:
            reopen(stack, axis)

    def release(self, stack: DataPath) -> None:
        if not partial_path(stack).exists():
            with suppress(OSError):
                _owner_path(stack).unlink()

    def close(self) -> None:
        while self._claimed:
            self.release(self._claimed.pop())

    def _mark(self, stack: DataPath) -> bytes:
        if stack not in self._marks:
            folder = name_from(Path(os.path.realpath(stack.file.parent)), str(self._record.parent))
            self._marks[stack] = os.fsencode(folder + self._record.name)
        return self._marks[stack]


def _owner_path(stack: DataPath) -> Path:
    return partial_path(stack).with_suffix(".owner")
