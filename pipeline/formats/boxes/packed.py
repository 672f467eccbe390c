"""NumPy's arrays that are not simply plain bytes: those in Fortran order, and those in a .npz archive."""

from __future__ import annotations

import struct
import tempfile
import zipfile
from contextlib import ExitStack
from dataclasses import replace
from io import BufferedIOBase
from pathlib import Path
from typing import IO

from pipeline.diagnostics import Problem
from pipeline.formats import npy, npz
from pipeline.formats.base import DataPath, Extent
from pipeline.formats.boxes.fortran import FortranBoxes, read_together
from pipeline.formats.boxes.plain import PlainBoxes
from pipeline.formats.boxes.readers import PIECE_BYTES, BoxReader, Deferred
from pipeline.formats.reading import read_errors
from pipeline.support.temporaries import scratch_folder

_LOCAL_HEADER = struct.Struct("<26xHH")  # a zip member's, with the lengths of the two fields that follow it


def open_npy(path: DataPath, is_threaded: bool) -> BoxReader:
    with path.file.open("rb") as file:
        return _plain(path, path.file, *npy.read_layout(path, file, path.file.stat().st_size), is_threaded)


def open_npz(path: DataPath, is_threaded: bool) -> BoxReader:
    with zipfile.ZipFile(path.file) as archive:
        entry = npz.member_entry(path, archive)
        with archive.open(entry) as member:
            extent, is_transposed = npy.read_layout(path, member, entry.file_size)

    def opener(closing: ExitStack) -> BoxReader:
        with read_errors(path), zipfile.ZipFile(path.file) as archive, archive.open(entry.filename) as member:
            if entry.compress_type != zipfile.ZIP_STORED:
                return _plain(path, unpacked(path, member, closing), extent, is_transposed, is_threaded)
            while member.read(PIECE_BYTES):
                pass  # the checksum is of the whole member
            with path.file.open("rb") as file:
                file.seek(entry.header_offset)
                start = sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))) + file.tell()
            return _plain(path, path.file, replace(extent, offset=start + extent.offset), is_transposed, is_threaded)

    header = npy.header_of(extent, is_transposed)
    return Deferred(opener, header.shape, read_together(header) if is_transposed else None)


def deflated_bytes(path: DataPath) -> int:
    with zipfile.ZipFile(path.file) as archive:
        entry = npz.member_entry(path, archive)
    return 0 if entry.compress_type == zipfile.ZIP_STORED else entry.file_size


def _plain(path: DataPath, file: Path, extent: Extent, is_transposed: bool, is_threaded: bool) -> BoxReader:
    return FortranBoxes(path, file, extent, "r", is_threaded) if is_transposed else PlainBoxes(path, file, extent)


def unpacked(path: DataPath, stream: IO[bytes] | BufferedIOBase, closing: ExitStack) -> Path:
    """A temporary file of all that a compressed stream holds, since that can only be read from its start."""
    try:
        file = Path(closing.enter_context(scratch_folder()), "unpacked")
        with file.open("wb") as target:
            while True:
                with read_errors(path):
                    content = stream.read(PIECE_BYTES)
                if not content:
                    return file
                target.write(content)
    except OSError as error:
        raise Problem(
            "output-write",
            f"cannot unpack {path} in {tempfile.gettempdir()}: {error.strerror or error}",
            "free some space there, or set TMPDIR to a folder on a larger disk",
        ) from error
