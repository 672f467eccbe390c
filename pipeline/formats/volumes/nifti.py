"""NIfTI 1 and 2, through nibabel."""

from __future__ import annotations

import gzip
import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np
from nibabel.nifti1 import Nifti1Image
from nibabel.nifti2 import Nifti2Image

from pipeline.diagnostics import Problem
from pipeline.formats.base import (
    DEFLATE_BEST_RATIO,
    DataPath,
    Extent,
    Format,
    Header,
    OpenArray,
    OutputArray,
    check_length,
    unreadable,
)
from pipeline.formats.calibration import UNNAMED, Calibration
from pipeline.support.dtypes import Array, DType, Shape

_IMAGE_OF_HEADER_BYTES: dict[int, Any] = {348: Nifti1Image, 540: Nifti2Image}
_LONGEST_IN_VERSION_1 = 32767
_MOST_AXES = 7
_WIDENED = {"bool": "uint8", "float16": "float32"}
_UNITS = {"m": "meter", "mm": "mm", "um": "micron"}
_NEAREST_UNIT = {"km": "m", "cm": "mm", "nm": "um", "angstrom": "um", "pm": "um"}
_TIME_UNITS = {"s": "sec", "ms": "msec", "us": "usec"}
_PLACEMENT = "nifti"
_PIECE_BYTES = 1 << 20


class Nifti(Format):
    holds_calibration = True

    def __init__(self, is_gzipped: bool) -> None:
        self._is_gzipped = is_gzipped
        self.compressions = ("deflate",) if is_gzipped else ("none",)

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        with self._open(path) as (image, _):
            # A slope or an intercept makes floats of the stored type.
            dtype = image.dataobj[(slice(0, 1),) * len(image.shape)].dtype
            return Header.of(dtype, image.shape, _calibration(image.header, len(image.shape)))

    def read(self, path: DataPath) -> Array:
        with self._open(path) as (image, stream):
            data = np.asarray(image.dataobj)
            while self._is_gzipped and stream.read(_PIECE_BYTES):
                pass  # the checksum is at the end, and nibabel stops before it
            return data

    def open_array(self, path: DataPath) -> OpenArray:
        if self._is_gzipped:
            return super().open_array(path)
        opened = ExitStack()
        image, _ = opened.enter_context(self._open(path))
        return OpenArray(image.dataobj.__getitem__, opened.close, (*image.shape[:-1], 1))

    @contextmanager
    def _open(self, path: DataPath, file: Path | None = None) -> Iterator[tuple[Any, Any]]:
        file = file or path.file
        with gzip.open(file) if self._is_gzipped else file.open("rb") as stream:
            start = stream.read(4)
            sizes = {int.from_bytes(start, "little"), int.from_bytes(start, "big")} & _IMAGE_OF_HEADER_BYTES.keys()
            if not sizes:
                raise unreadable(path, "it is not a NIfTI file")
            stream.seek(0)
            kind = _IMAGE_OF_HEADER_BYTES[sizes.pop()]
            image = kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False)
            needed = image.dataobj.offset + math.prod(image.shape) * image.dataobj.dtype.itemsize
            check_length(path, needed, file.stat().st_size * (DEFLATE_BEST_RATIO if self._is_gzipped else 1))
            yield image, stream

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype.names is not None or 0 in shape or len(shape) > _MOST_AXES:
            held = "structs" if dtype.names else f"an array of shape {list(shape)}"
            raise Problem("output-format", f"{path} cannot hold {held}", "write a .npy or .h5 file")

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        array = outputs[0].array
        image = _image(array.astype(self.stored_dtype(array.dtype), copy=False), outputs[0].storage.calibration)
        with temporary.open("wb") as file, gzipped(file) if self._is_gzipped else nullcontext(file) as stream:
            image.to_stream(stream)

    def stored_dtype(self, dtype: DType) -> DType:
        return np.dtype(_WIDENED.get(dtype.name, dtype))

    def lay_out(self, path: DataPath, file: Path, header: Header) -> int:
        """The file is in Fortran order, and not compressed."""
        zeros = np.broadcast_to(np.zeros((), self.stored_dtype(header.dtype)), header.shape)
        image = _image(zeros, header.calibration)
        image.update_header()
        image.header.set_slope_inter(1, 0)
        with file.open("wb") as stream:
            image.header.write_to(stream)
            offset = int(image.header.get_data_offset())
            stream.truncate(offset + zeros.nbytes)
        return offset

    def unscaled_extent(self, path: DataPath, file: Path) -> Extent | None:
        """Where the transpose of `path` lies in `file`, its plain form, unless it has a slope or an intercept."""
        with self._open(path, file) as (image, _):
            data = image.dataobj
            return Extent(data.offset, data.dtype, data.shape[::-1]) if (data.slope, data.inter) == (1, 0) else None


def gzipped(file: IO[bytes]) -> gzip.GzipFile:
    # With no name and no time, the same array gives the same bytes.
    return gzip.GzipFile("", "wb", 1, file, mtime=0)


def _image(array: Array, calibration: Calibration) -> Any:
    array = np.atleast_1d(array)
    kind: Any = Nifti1Image if max(array.shape) <= _LONGEST_IN_VERSION_1 else Nifti2Image
    image = kind(array, None, dtype=array.dtype)
    _describe(image.header, calibration, array.ndim)
    return image


def _calibration(header: Any, ndim: int) -> Calibration:
    try:
        unit, time_unit = header.get_xyzt_units()
    except KeyError:
        unit = time_unit = "unknown"
    sizes = [float(str(size)) for size in header.get_zooms()]  # 0.3, and not the float32 nearest to it
    is_measured = unit != "unknown" or any(size != 1 for size in sizes)
    found = Calibration.of(ndim, sizes if is_measured else (), unit, "XYZT".ljust(ndim, UNNAMED)[:ndim], time_unit)
    forms = [header.get_qform(coded=True), header.get_sform(coded=True)]
    placement = tuple((code, tuple(matrix.ravel().tolist()) if code else ()) for matrix, code in forms)
    return replace(found, placement=(_PLACEMENT, *placement)) if any(code for code, _ in placement) else found


def _describe(header: Any, calibration: Calibration, ndim: int) -> None:
    if calibration.placement[:1] == (_PLACEMENT,):
        for (code, matrix), put in zip(calibration.placement[1:], (header.set_qform, header.set_sform), strict=True):
            if code:
                put(np.reshape(matrix, (4, 4)), code)
    if calibration.unit in _NEAREST_UNIT:
        calibration = calibration.in_unit(_NEAREST_UNIT[calibration.unit])
    header.set_zooms(calibration.sizes(ndim))
    time_unit = calibration.time_unit if calibration.axes[3:4] == "T" else None
    header.set_xyzt_units(_UNITS.get(calibration.unit or ""), _TIME_UNITS.get(time_unit or ""))


FORMAT = Nifti(is_gzipped=False)
GZIPPED = Nifti(is_gzipped=True)
