"""Where a tiled run keeps its unfinished outputs and what its stages hand on."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from pipeline.diagnostics import Problem, size_text
from pipeline.formats import DataPath
from pipeline.support.files import write_errors
from pipeline.support.temporaries import temporary_name

TEMPORARY_VARIABLE = "PIPELINE_TILES_DIR"


class WorkFolders(NamedTuple):
    temporary: Path
    partials: Mapping[str, Path]  # by output; each is on its output's file system


@contextmanager
def passing_folders(paths: Mapping[str, DataPath]) -> Iterator[WorkFolders]:
    """Folders that are removed however the run ends."""
    beside = {name: path.file.absolute().parent for name, path in paths.items()}
    base = temporary_base(beside.values())
    made = {}
    try:
        for folder in dict.fromkeys([base, *beside.values()]):
            with write_errors(folder):
                folder.mkdir(parents=True, exist_ok=True)
                made[folder] = Path(temporary_name(folder))
                made[folder].mkdir(0o700)
        yield WorkFolders(made[base], {name: made[beside[name]] / f"output{n}" for n, name in enumerate(paths)})
    finally:
        for folder in made.values():
            shutil.rmtree(folder, ignore_errors=True)


def temporary_base(beside_outputs: Iterable[Path]) -> Path:
    """An output's disk is likelier to be large than the system's temporary folder."""
    return Path(os.environ.get(TEMPORARY_VARIABLE) or next(iter(beside_outputs), tempfile.gettempdir())).absolute()


def check_disks(needs: Iterable[tuple[Path, int]]) -> None:
    """`needs` has folders, each with the bytes that are still to be written there."""
    folders: dict[int, Path] = {}
    totals: Counter[int] = Counter()
    for folder, nbytes in needs:
        disk = folder.stat().st_dev
        folders.setdefault(disk, folder)
        totals[disk] += nbytes
    for disk, needed in totals.items():
        if needed > (free := shutil.disk_usage(folders[disk]).free):
            raise Problem(
                "output-write",
                f"the outputs and temporary files need {size_text(needed)} in {folders[disk].parent}, "
                f"but only {size_text(free)} is free",
                f"free some space, move the outputs, or set {TEMPORARY_VARIABLE} to a folder on another disk",
            )
