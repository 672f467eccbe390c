"""`--dump`: each row's buffer as a file. Only what an earlier dump left, and nobody has changed, is replaced."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from pipeline.debugging.rows import BufferRow, pass_text
from pipeline.diagnostics import Problem, RunError, SpecError
from pipeline.formats import DataPath
from pipeline.ir.graph import Graph
from pipeline.report.profiles.previews import small_png
from pipeline.support.dtypes import Array, Numeric
from pipeline.support.files import check_writable, write_errors

_LEDGER = ".pipeline-dump"  # a line for each file that was written
_NAME = re.compile(r"\d{3,}-.*\.(npy|png)")
_LONGEST_PART = 60


class Dump:
    def __init__(self, folder: Path, graph: Graph, most_rows: int) -> None:
        self._folder, self._buffers = folder, graph.buffers
        self._digits = max(3, len(str(most_rows)))
        self.count = 0
        with _told_as(SpecError, folder):
            check_writable(folder / _LEDGER)
            folder.mkdir(parents=True, exist_ok=True)
            self._remove_earlier_dump(graph)

    def write(self, row: BufferRow) -> None:
        assert row.contents is not None
        self.count += 1
        parts = (row.task, pass_text(row.indices), row.buffer)
        words = [re.sub(r"[^\w.=]+", "_", part, flags=re.ASCII)[-_LONGEST_PART:] for part in parts if part]
        stem = "-".join([f"{self.count:0{self._digits}}", *words])
        with _told_as(RunError, self._folder):
            with self._new_file(f"{stem}.npy") as path, path.open("xb") as file:
                np.save(file, _storable(row.contents))
            if (plane := self._plane(row.buffer, row.contents)) is not None:
                with self._new_file(f"{stem}.png") as path, path.open("xb") as file:
                    file.write(small_png(plane))

    @contextmanager
    def _new_file(self, name: str) -> Iterator[Path]:
        yield self._folder / name
        with (self._folder / _LEDGER).open("a", encoding="utf-8") as ledger:
            ledger.write(_entry(self._folder / name) + "\n")

    def _remove_earlier_dump(self, graph: Graph) -> None:
        ledger = self._folder / _LEDGER
        ours = set(ledger.read_text("utf-8", "replace").splitlines()) if ledger.is_file() else set()
        references = (each.reference for each in graph.expectations if isinstance(each.reference, DataPath))
        needed = {os.path.realpath(path.file) for path in (*graph.input_paths.values(), *references)}
        earlier = sorted(path for path in self._folder.iterdir() if _NAME.fullmatch(path.name))
        for path in earlier:
            if os.path.realpath(path) in needed:
                raise Problem("output-clash", f"{path} is read by the spec", "choose another folder")
            if _entry(path) not in ours:
                message = f"{path} is named as a dump's files are, but is not as a dump left it"
                raise Problem("output-clash", message, "choose another folder, or move the file")
        for path in (*earlier, ledger):
            path.unlink(missing_ok=True)

    def _plane(self, name: str, array: Array) -> Array | None:
        """Of a volume, the first slice that is not finite, or else the middle one."""
        element, rank = self._buffers[name].element, len(self._buffers[name].shape)
        if not isinstance(element, Numeric) or rank not in (2, 3) or not array.size:
            return None
        in_colour = array.ndim > 2 and array.shape[-1] in (3, 4)
        if element.lanes > 1 and not in_colour:
            array = array[..., 0]
        if array.ndim > 2 + in_colour:
            spoilt = ~np.isfinite(array).reshape(len(array), -1).all(axis=1)
            array = array[spoilt.argmax() if spoilt.any() else len(array) // 2]
        return np.abs(array) if array.dtype.kind == "c" else array


def _storable(array: Array) -> Array:
    """A .npy file cannot describe fields that overlap, so each member of a union gets room of its own."""
    from numpy.lib.recfunctions import repack_fields

    return repack_fields(array, recurse=True) if array.dtype.names else array


def _entry(path: Path) -> str:
    status = path.lstat()
    return f"{status.st_size} {status.st_mtime_ns} {path.name}"


@contextmanager
def _told_as(error: type[SpecError | RunError], folder: Path) -> Iterator[None]:
    try:
        with write_errors(folder):
            yield
    except Problem as problem:
        raise error(f"--dump: {problem.message}\n  help: {problem.help}") from None
