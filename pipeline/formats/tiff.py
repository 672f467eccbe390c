"""TIFF pictures and stacks, through tifffile."""

from __future__ import annotations

import json
import logging
import math
import re
import threading
from collections.abc import Sequence
from contextlib import closing
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from pipeline.diagnostics import Problem
from pipeline.dtypes import Array, DType, Shape
from pipeline.formats.base import DataPath, Extent, Format, Header, Output, Slices, check_length, unreadable
from pipeline.formats.extents import write_extent

# The most that any of the usual codecs shrinks a page by; Zstandard on zeros comes closest.
_BEST_RATIO = 50_000
_STANDARD_CODECS = {tifffile.COMPRESSION[name] for name in ("NONE", "ADOBE_DEFLATE", "DEFLATE", "LZMA")}
_OME_FILE_NAME = re.compile(r"""<(?:\w+:)?UUID\s+FileName=(?:"[^"]*"|'[^']*')""")

# tifffile only logs that a file is damaged, and then returns the pages that it could find.
_complaints: ContextVar[list[logging.LogRecord]] = ContextVar("complaints")


def _collect_complaint(record: logging.LogRecord) -> bool:
    collected = _complaints.get(None)
    if collected is not None:
        collected.append(record)
    return collected is None


logging.getLogger("tifffile").addFilter(_collect_complaint)


def _open_alone(file: Path) -> tifffile.TiffFile:
    """For OME and Micro-Manager sets tifffile would read the neighbouring files too, unknown to make and --resume."""
    opened = tifffile.TiffFile(file, is_mmstack=False, is_ndtiff=False)
    if len(set(_OME_FILE_NAME.findall(opened.ome_metadata or ""))) < 2:
        return opened
    opened.close()
    return tifffile.TiffFile(file, is_mmstack=False, is_ndtiff=False, is_ome=False)


class _Stack:
    """An open TIFF file as one array: its only series, or all its pictures if they are alike."""

    def __init__(self, path: DataPath) -> None:
        self._path = path
        self._lock = threading.RLock()
        self._whole: Array | None = None
        complaints: list[logging.LogRecord] = []
        collecting = _complaints.set(complaints)
        try:
            self._file = _open_alone(path.file)
            try:
                self._survey()
                for record in complaints:
                    if record.levelno >= logging.ERROR or "corrupt" in record.getMessage():
                        raise unreadable(path, f"it is damaged or truncated ({record.getMessage()})")
            except BaseException:
                self.close()
                raise
        finally:
            _complaints.reset(collecting)

    def _survey(self) -> None:
        # A thumbnail beside the picture is no part of the data.
        series = [each for each in self._file.series if not each.keyframe.is_reduced] or self._file.series
        if not series:
            raise unreadable(self._path, "it is damaged or truncated: it has no page")
        first = series[0]
        for other in series:
            if (other.shape, other.dtype) != (first.shape, first.dtype):
                raise unreadable(
                    self._path,
                    f"its pages differ: {first.dtype} of shape {list(first.shape)}, "
                    f"and {other.dtype} of shape {list(other.shape)}",
                    "save pictures of one type and size in each file",
                )
        self.header = Header.of(first.dtype, first.shape if len(series) == 1 else (len(series), *first.shape))
        self.extent: Extent | None = None
        self._pages: list[Any] = []
        length = self._file.filehandle.size
        if len(series) == 1 and first.dataoffset is not None:
            stored = first.dtype.newbyteorder(self._file.byteorder)
            self.extent = Extent(first.dataoffset, stored, self.header.shape)
            check_length(self._path, self.extent.end, length)
            return
        self._pages = [page for each in series for page in each]
        for number, page in enumerate(self._pages, 1):
            if page is None or not page.dataoffsets:
                raise unreadable(self._path, f"it is damaged or truncated: page {number} is missing")
            ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))
            check_length(self._path, max(ends), page.parent.filehandle.size)
            ratio = 8 if page.keyframe.compression == tifffile.COMPRESSION.NONE else _BEST_RATIO
            if page.nbytes > page.parent.filehandle.size * ratio:
                raise unreadable(self._path, f"it is truncated: too short for a page of {list(page.shape)}")

    def read(self) -> Array:
        if self.extent:
            return self._file.asarray().reshape(self.header.shape)
        return self._read_pages(self._pages).reshape(self.header.shape)

    def read_slice(self, index: int) -> Array:
        count, rest = self.header.shape[0], self.header.shape[1:]
        if len(self._pages) % count == 0:
            step = len(self._pages) // count
            return self._read_pages(self._pages[index * step : (index + 1) * step]).reshape(rest)
        # The slices are parts of a page, and a page is decoded whole.
        with self._lock:
            if self._whole is None:
                self._whole = self.read()
        return np.asarray(self._whole[index])

    def _read_pages(self, pages: Sequence[Any]) -> Array:
        if len(pages) == 1:
            return self._read_page(pages[0])
        out = np.empty((len(pages), math.prod(pages[0].shape)), self.header.dtype)
        for row, page in zip(out, pages, strict=True):
            row[:] = self._read_page(page).reshape(-1)
        return out

    def _read_page(self, page: Any) -> Array:
        if _tifffile_decodes(page.keyframe):
            data: Array = page.asarray(lock=self._lock)
            return data
        # Imported here, so that most TIFF files never load Pillow.
        from pipeline.formats.tiff_codecs import decode_page

        return decode_page(self._path, page, self._lock)

    def close(self) -> None:
        self._file.close()


def _tifffile_decodes(page: tifffile.TiffPage) -> bool:
    """Without imagecodecs, tifffile decodes only what the standard library can."""
    is_simple = page.compression in _STANDARD_CODECS and page.predictor != tifffile.PREDICTOR.FLOATINGPOINT
    return is_simple or _has_imagecodecs()


def _has_imagecodecs() -> bool:
    return find_spec("imagecodecs") is not None


class Tiff(Format):
    has_templates = True

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        with closing(_Stack(path)) as stack:
            return stack.header

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        with closing(_Stack(path)) as stack:
            return stack.extent

    def read(self, path: DataPath) -> Array:
        with closing(_Stack(path)) as stack:
            return stack.read()

    def open_slices(self, path: DataPath) -> Slices:
        stack = _Stack(path)
        return Slices(stack.read_slice, stack.close)

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype.names is not None or 0 in shape:
            held = "structs" if dtype.names else f"an empty array, of shape {list(shape)}"
            raise Problem("output-format", f"{path} cannot hold {held}", "write a .npy or .h5 file")

    def write(self, temporary: Path, outputs: Sequence[Output]) -> None:
        array = np.atleast_1d(outputs[0].array)
        if array.dtype == np.bool_:
            tifffile.imwrite(temporary, np.atleast_2d(array), photometric="minisblack", **_shape_tags(array.shape))
            return
        extent = self.create_stack(outputs[0].path, temporary, Header.of(array.dtype, array.shape))
        with temporary.open("rb+", buffering=0) as file:
            write_extent(file.fileno(), extent.offset, array.astype(extent.dtype, copy=False))

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        # Booleans would be packed into bits, which slices cannot address.
        dtype = np.dtype(np.uint8) if header.dtype == np.bool_ else header.dtype
        is_colour = len(header.shape) >= 3 and header.shape[-1] in (3, 4)
        place = tifffile.imwrite(
            partial,
            shape=header.shape if len(header.shape) > 1 else (1, *header.shape),
            dtype=dtype,
            photometric="rgb" if is_colour else "minisblack",
            bigtiff=Extent(0, dtype, header.shape).end > 2**31,
            returnoffset=True,
            **_shape_tags(header.shape),
        )
        assert place is not None, "uncompressed pages are contiguous"
        return Extent(place[0], dtype, header.shape)


def _shape_tags(shape: Shape) -> dict[str, Any]:
    """tifffile's record of an array's shape, which it will not write itself for fewer than two axes."""
    return {"description": json.dumps({"shape": shape}), "metadata": None}


FORMAT = Tiff()
