"""NumPy's .npz archives: zip files of .npy members."""

from __future__ import annotations

import shutil
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats import npy
from pipeline.formats.base import (
    DEFAULT_MEMBER,
    DEFLATE_BEST_RATIO,
    DataPath,
    Format,
    Header,
    OutputArray,
    SlabOutput,
    choose_member,
)
from pipeline.support.dtypes import Array, DType


class Npz(Format):
    has_members = True
    compressions = ("deflate", "none")

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        with _open_member(path) as (member, length):
            return npy.header_of(*npy.read_layout(path, member, length))

    def read(self, path: DataPath) -> Array:
        with _open_member(path) as (member, length):
            npy.read_layout(path, member, length)
            member.seek(0)
            data: Array = np.lib.format.read_array(member, allow_pickle=False)
            return data

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        self.write_by_slabs(temporary, [output.by_slabs for output in outputs])

    def write_by_slabs(self, temporary: Path, outputs: Sequence[SlabOutput]) -> None:
        arrays = {f"{output.path.member or DEFAULT_MEMBER}.npy": output for output in outputs}
        earlier = outputs[0].path.file
        with zipfile.ZipFile(temporary, "w") as archive:
            if earlier.is_file() and earlier.stat().st_size:
                _keep_others(earlier, archive, set(arrays))
            for name, output in arrays.items():
                # A bare ZipInfo has a fixed date, so the same arrays give the same bytes.
                entry = zipfile.ZipInfo(name)
                if output.storage.compression == "deflate":
                    entry.compress_type = zipfile.ZIP_DEFLATED
                with archive.open(entry, "w", force_zip64=True) as member:
                    npy.write_array(member, output.array)


@contextmanager
def _open_member(path: DataPath) -> Iterator[tuple[IO[bytes], int]]:
    """The member, and the most bytes that it can hold."""
    with zipfile.ZipFile(path.file) as archive:
        entry = member_entry(path, archive)
        ratio = 1 if entry.compress_type == zipfile.ZIP_STORED else DEFLATE_BEST_RATIO
        with archive.open(entry) as member:
            yield member, min(entry.file_size, path.file.stat().st_size * ratio)


def member_entry(path: DataPath, archive: zipfile.ZipFile) -> zipfile.ZipInfo:
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    return archive.getinfo(f"{choose_member(path, names)}.npy")


def _keep_others(earlier: Path, archive: zipfile.ZipFile, replaced: set[str]) -> None:
    try:
        with zipfile.ZipFile(earlier) as old:
            for entry in old.infolist():
                if entry.filename not in replaced:
                    kept = zipfile.ZipInfo(entry.filename, entry.date_time)
                    kept.compress_type = entry.compress_type
                    with old.open(entry) as source, archive.open(kept, "w", force_zip64=True) as target:
                        shutil.copyfileobj(source, target)
    except (OSError, MemoryError):
        raise
    except Exception as error:
        raise Problem(
            "output-write",
            f"cannot add to {earlier}: it is damaged or not a .npz file ({error})",
            "delete it, or write to another file",
        ) from error


FORMAT = Npz()
