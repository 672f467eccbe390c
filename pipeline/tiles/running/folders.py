"""Where a tiled run keeps its unfinished outputs and what its stages hand on."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pipeline.diagnostics import Problem, size_text
from pipeline.formats import DataPath
from pipeline.support.files import is_stream, write_errors
from pipeline.support.temporaries import temporary_name

TEMPORARY_VARIABLE = "PIPELINE_TILES_DIR"
_BLOCK_BYTES = 512


class WorkFolders(NamedTuple):
    temporary: Path
    partials: Mapping[str, Path]  # by output; each is in a folder of its own, on its output's file system

    @staticmethod
    def within(base: Path, beside: Mapping[str, Path], outputs: Iterable[str]) -> WorkFolders:
        """An output that has no folder `beside` it waits in `base`."""
        partials = {name: beside.get(name, base) / f"output{n}" / "partial" for n, name in enumerate(outputs)}
        return WorkFolders(base / "stages", partials)

    @property
    def all(self) -> list[Path]:
        return [self.temporary, *(partial.parent for partial in self.partials.values())]

    def make(self) -> None:
        for folder in self.all:
            with write_errors(folder):
                folder.mkdir(parents=True)


class DiskNeed(NamedTuple):
    folder: Path
    nbytes: int  # the most that it will hold, with what is there already

    @property
    def place(self) -> Path:
        """The folder that the user knows, which has the run's hidden one in it."""
        return next(folder.parent for folder in self.folder.parents if folder.name.startswith("."))


def on_disk(paths: Mapping[str, DataPath]) -> dict[str, DataPath]:
    """Nothing can be kept beside a pipe, or beside /dev/null."""
    return {name: path for name, path in paths.items() if not is_stream(path.file)}


@contextmanager
def passing_folders(paths: Mapping[str, DataPath], near: Iterable[DataPath] = ()) -> Iterator[WorkFolders]:
    """Folders that are removed however the run ends. `near` has other outputs, whose disks may serve."""
    beside = {name: Path(os.path.realpath(path.file)).parent for name, path in on_disk(paths).items()}
    base = temporary_base([*beside.values(), *(path.file.parent for path in near)])
    with ExitStack() as stack:
        made = {}
        for folder in dict.fromkeys([base, *beside.values()]):
            stack.enter_context(kept_only_if_used(folder))
            with write_errors(folder):
                folder.mkdir(parents=True, exist_ok=True)
                made[folder] = Path(temporary_name(folder))
                made[folder].mkdir(0o700)
            stack.callback(shutil.rmtree, made[folder], ignore_errors=True)
        folders = WorkFolders.within(made[base], {name: made[folder] for name, folder in beside.items()}, paths)
        folders.make()
        yield folders


@contextmanager
def kept_only_if_used(folder: Path) -> Iterator[None]:
    """Afterwards, remove those of the folder and its parents that are new and empty."""
    new = list(takewhile(lambda each: not each.exists(), (folder, *folder.parents)))
    try:
        yield
    finally:
        with suppress(OSError):
            for each in filter(Path.exists, new):
                each.rmdir()


def temporary_base(beside_outputs: Iterable[Path]) -> Path:
    """An output's disk is likelier to be large than the system's temporary folder."""
    return Path(os.environ.get(TEMPORARY_VARIABLE) or next(iter(beside_outputs), tempfile.gettempdir())).absolute()


def files_in(folder: Path) -> Iterator[str]:
    return (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)


def held_bytes(folder: Path) -> int:
    """What its files take on the disk. One that is being filled has holes."""
    total = 0
    for file in files_in(folder):
        with suppress(OSError):
            status = os.stat(file)
            total += status.st_blocks * _BLOCK_BYTES if hasattr(status, "st_blocks") else status.st_size
    return total


def check_disks(needs: Iterable[DiskNeed], unpacking: int) -> None:
    """`unpacking` is what the system's temporary folder must hold."""
    more = [(need.place, max(0, need.nbytes - held_bytes(need.folder))) for need in needs]
    more += [(Path(tempfile.gettempdir()), unpacking)] if unpacking else []
    places: dict[int, Path] = {}
    totals: Counter[int] = Counter()
    for place, nbytes in more:
        with write_errors(place):
            disk = place.stat().st_dev
        places.setdefault(disk, place)
        totals[disk] += nbytes
    for disk, needed in totals.items():
        if needed > (free := shutil.disk_usage(places[disk]).free):
            unpacks_here = unpacking and more[-1][0].stat().st_dev == disk
            raise Problem(
                "output-write",
                f"the outputs and temporary files need {size_text(needed)} more in {places[disk]}, "
                f"but only {size_text(free)} is free",
                f"free some space, move the outputs, or set {TEMPORARY_VARIABLE} to a folder on another disk"
                + (f"; {size_text(unpacking)} is for inputs that are unpacked under TMPDIR" if unpacks_here else ""),
            )
