"""MRC maps and stacks, through mrcfile."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from mrcfile import new_mmap, utils
from mrcfile.mrcfile import MrcFile

from pipeline.diagnostics import Problem
from pipeline.formats.base import Box, DataPath, Extent, Format, Header, OutputArray, Storage, check_length
from pipeline.formats.calibration import SPACE, UNNAMED, Calibration
from pipeline.formats.crew import Crew
from pipeline.formats.cutting import Sliceable, slabs
from pipeline.formats.extents import read_extent
from pipeline.support.dtypes import Array, DType, Shape

_STORED_AS = {"bool": "int8", "uint8": "uint16"} | {
    name: name for name in ("int8", "int16", "uint16", "float16", "float32", "complex64")
}
_PLACEMENT = "mrc"
_PLACE_FIELDS = ("nxstart", "nystart", "nzstart", "origin", "cellb")
_warnings_lock = threading.Lock()  # the filters are shared by all threads


class Mrc(Format):
    holds_calibration = True

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        return self.extent(path).header

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent:
        with MrcFile(path.text, header_only=True) as file:
            header = file.header
        shape = tuple(map(int, utils.data_shape_from_header(header)))
        if min(shape) < 0 or header.nsymbt < 0:
            raise ValueError("its header has a negative size")
        offset, dtype = header.nbytes + int(header.nsymbt), utils.data_dtype_from_header(header)
        extent = Extent(offset, dtype, shape, _calibration(header, len(shape)))
        check_length(path, extent.end, path.file.stat().st_size)
        return extent

    def read(self, path: DataPath) -> Array:
        return read_extent(path, self.extent(path))

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype.name not in _STORED_AS:
            held = "structs" if dtype.names else dtype
            remedy = "cast it to float32, int16 or uint16 in a compute task, or write a .zarr or .h5 file"
            raise Problem("output-format", f"{path} cannot hold {held}", remedy)
        if not 2 <= len(shape) <= 4 or 0 in shape:
            message = f"{path} cannot hold an array of shape {list(shape)}"
            raise Problem("output-format", message, "give it 2 to 4 axes, or write a .zarr or .h5 file")

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        array, calibration = outputs[0].array, outputs[0].storage.calibration
        with MrcFile(str(temporary), "w+", overwrite=True) as file:
            with _warnings_lock, warnings.catch_warnings(action="ignore"):  # of NaN, which is the user's to have
                file.set_data(np.ascontiguousarray(array, _STORED_AS[array.dtype.name]))
            _describe(file.header, calibration, array.ndim)

    def is_plain(self, dtype: DType, storage: Storage) -> bool:
        return True

    def stored_dtype(self, dtype: DType) -> DType:
        return np.dtype(_STORED_AS[dtype.name])

    def lay_out(self, path: DataPath, file: Path, header: Header) -> int:
        mode = utils.mode_from_dtype(self.stored_dtype(header.dtype))
        with new_mmap(str(file), header.shape, mode, overwrite=True) as made:  # no mapped page is touched
            _describe(made.header, header.calibration, len(header.shape))
            return int(made.header.nbytes)

    def complete(self, file: Path, array: Sliceable) -> None:
        with MrcFile(str(file), header_only=True) as made:
            header = made.header.copy()
        with np.errstate(all="ignore"):
            low, high, mean, header.rms = _statistics(array)
            if array.dtype.kind != "c":
                header.dmin, header.dmax, header.dmean = low, high, mean
        with file.open("rb+") as stream:
            stream.write(header.tobytes())


def _statistics(array: Sliceable) -> tuple[Any, Any, Any, Any]:
    """The minimum, maximum, mean and standard deviation."""
    wide = np.result_type(array.dtype, np.float64)

    def of_slab(box: Box) -> tuple[Any, ...]:
        values = array[box]
        with np.errstate(all="ignore"):
            return values.size, values.min(), values.max(), values.mean(dtype=wide), values.var(dtype=wide).real

    with closing(Crew()) as crew, crew.results(of_slab, slabs(array.shape, wide.itemsize)) as results:
        counts, lows, highs, means, variances = map(np.array, zip(*results, strict=True))
    mean = np.average(means, weights=counts)
    return lows.min(), highs.max(), mean, np.sqrt(np.average(variances + abs(means - mean) ** 2, weights=counts))


def _calibration(header: Any, ndim: int) -> Calibration:
    order = [int(axis) - 1 for axis in (header.maps, header.mapr, header.mapc)]
    order = order if sorted(order) == [0, 1, 2] else [2, 1, 0]
    lengths, counts = header.cella.item(), (header.mx, header.my, header.mz)
    # The cell is stored as float32.
    sizes = [f"{lengths[axis] / int(counts[axis]):.7g}" if counts[axis] > 0 else None for axis in order]
    axes = UNNAMED + "".join("XYZ"[axis] for axis in order)
    found = Calibration.of(ndim, [None, *sizes][-ndim:], "angstrom", axes[-ndim:])
    place = tuple(np.asarray(header[field]).item() for field in _PLACE_FIELDS)
    is_placed = any(place[:3]) or any(place[3]) or place[4] != (90, 90, 90) or order != [2, 1, 0]
    return replace(found, placement=(_PLACEMENT, tuple(order), *place)) if is_placed else found


def _describe(header: Any, calibration: Calibration, ndim: int) -> None:
    header.label[0] = "pipeline"  # in place of the time of day
    calibration, order = calibration.in_unit("angstrom"), (2, 1, 0)
    if calibration.placement[:1] == (_PLACEMENT,):
        _, order, *place = calibration.placement
        for field, value in zip(_PLACE_FIELDS, place, strict=True):
            header[field] = value
    letters = calibration.axes or UNNAMED * ndim
    sizes = [
        size if letter in SPACE + UNNAMED else None for size, letter in zip(calibration.spacing, letters, strict=False)
    ]
    counts = int(header.mz), int(header.my), int(header.mx)
    header.maps, header.mapr, header.mapc = (axis + 1 for axis in order)
    for axis, count, size in zip(order, counts, ([None] * 3 + sizes)[-3:], strict=True):
        header[f"m{'xyz'[axis]}"] = count
        header.cella["xyz"[axis]] = count * (size or 0)


FORMAT = Mrc()
