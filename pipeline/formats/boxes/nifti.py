"""NIfTI by region. The array is in Fortran order, and a .nii.gz file is one compressed stream."""

from __future__ import annotations

import gzip
import math
import shutil
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import nibabel

from pipeline.formats.base import DataPath, Extent, Header
from pipeline.formats.boxes.fortran import FortranBoxes, InFortranOrder, crosswise, read_together
from pipeline.formats.boxes.packed import unpacked
from pipeline.formats.boxes.readers import PIECE_BYTES, BoxReader, Deferred
from pipeline.formats.boxes.writer import BoxWriter
from pipeline.formats.cutting import whole_box
from pipeline.formats.reading import guarded, read_errors
from pipeline.formats.registry import format_of
from pipeline.formats.volumes import nifti
from pipeline.support.temporaries import temporary_name

_RUN_BYTES, _BLOCK_BYTES = 8 << 10, 16 << 20  # so both files have runs of some kibibytes


def open_nifti(path: DataPath, header: Header, is_threaded: bool) -> BoxReader:
    def opener(closing: ExitStack) -> BoxReader:
        with read_errors(path), gzip.open(path.file) as stream:
            return _open_plain(path, unpacked(path, stream, closing), header, is_threaded)

    if format_of(path) is nifti.GZIPPED:
        return Deferred(opener, header.shape, read_together(header))
    return _open_plain(path, path.file, header, is_threaded)


def stored_bytes(path: DataPath) -> int:
    """Of the values before they are scaled."""
    image: Any = nibabel.load(path.file)
    return int(math.prod(image.shape) * image.get_data_dtype().itemsize)


def _open_plain(path: DataPath, file: Path, header: Header, is_threaded: bool) -> BoxReader:
    if extent := nifti.FORMAT.unscaled_extent(path, file):
        return FortranBoxes(path, file, extent, "r", is_threaded)
    scaled = guarded(path, nifti.FORMAT.open_array(DataPath(file)))._replace(chunks=read_together(header))
    return InFortranOrder(scaled, header, str(path), is_threaded)


def convert(writer: BoxWriter, temporary: Path) -> None:
    """Write the finished file from a partial that is not yet it. Raises OSError."""
    if format_of(writer.path) is not nifti.GZIPPED:
        _transpose(writer, temporary)
        return
    if writer.form.is_in_place:
        _compress(writer.partial, temporary)
        return
    plain = Path(temporary_name(writer.partial.parent))
    try:
        _transpose(writer, plain)
        _compress(plain, temporary)
    finally:
        with suppress(OSError):
            plain.unlink()


def _transpose(writer: BoxWriter, file: Path) -> None:
    dtype = nifti.FORMAT.stored_dtype(writer.dtype)
    extent = Extent(nifti.FORMAT.lay_out(writer.path, file, writer.header), dtype, writer.shape[::-1])
    with closing(FortranBoxes(writer.path, file, extent, "r+")) as target:
        for box in crosswise(whole_box(writer.shape), dtype.itemsize, _RUN_BYTES, _BLOCK_BYTES):
            target.write(box, writer[box])


def _compress(plain: Path, temporary: Path) -> None:
    with plain.open("rb") as source, temporary.open("wb") as file, nifti.gzipped(file) as stream:
        shutil.copyfileobj(source, stream, PIECE_BYTES)
