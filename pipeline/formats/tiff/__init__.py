"""TIFF pictures and stacks, through tifffile."""

from __future__ import annotations

import functools
import logging
import math
import re
import threading
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from pipeline.diagnostics import Problem
from pipeline.formats.base import Box, DataPath, Extent, Format, Header, OpenArray, OutputArray, SlabOutput, Storage
from pipeline.formats.calibration import UNCALIBRATED, Calibration, agreed
from pipeline.formats.drafts import drafting
from pipeline.formats.extents import read_extent, write_extent
from pipeline.formats.tiff.descriptions import is_colour, ome_axes, ome_tags, plain_tags, read_calibration
from pipeline.formats.tiff.pages import Page, is_one_run, own_pictures, planes_described
from pipeline.formats.tiff.regions import decoded_at_once, read_region
from pipeline.formats.tiff.strips import write_strips
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import file_version

_OME_FILE_NAME = re.compile(r"""<(?:[\w.-]+:)?UUID\s+FileName\s*=\s*("[^"]*"|'[^']*')""")
_OME_FILE_REFERENCE = re.compile(r"<((?:[\w.-]+:)?UUID)\b[^<]*?(?:/>|</\1\s*>)")
# The kinds of metadata that arrange pages along several axes.
_ARRANGING = ("shaped", "ome", "imagej", "stk", "lsm", "fluoview", "sis", "scanimage", "scn")
_MANY_PAGES = 256
_CODECS = {"zstd": "zstd", "deflate": "adobe_deflate"}

# tifffile logs every flaw of a file. Those that matter are found and reported here.
_is_surveying = ContextVar("is_surveying", default=False)
logging.getLogger("tifffile").addFilter(lambda record: not _is_surveying.get())


def _open_alone(file: Path) -> tifffile.TiffFile:
    """tifffile would open the files that the metadata names, even where that is this file's earlier name."""
    open_file = functools.partial(tifffile.TiffFile, file, is_mmstack=False, is_ndtiff=False)
    opened = open_file()
    description = opened.ome_metadata or ""
    unnamed, references = _OME_FILE_REFERENCE.subn("", description)
    if not references:
        return opened
    opened.close()
    is_one_of_a_set = len(set(_OME_FILE_NAME.findall(description))) > 1
    return open_file(is_ome=False) if is_one_of_a_set else open_file(omexml=unnamed)


def _arranged(file: tifffile.TiffFile, pages: list[Page]) -> tuple[Shape, list[Page]] | None:
    """The shape that the metadata gives, and the pages to fill it, if it describes exactly these pages."""
    layout, by_place = pages[0].keyframe, {page.offset: page for page in pages}
    try:
        if not any(getattr(file, f"is_{kind}") for kind in _ARRANGING):
            return None
        series = [each for each in file.series if each.keyframe.offset in by_place]
    except Exception:
        return None  # the pages are whole, whatever is wrong with the metadata
    if not series or any(each.shape != series[0].shape or each.kind in ("generic", "uniform") for each in series):
        return None
    shape = series[0].shape if len(series) == 1 else (len(series), *series[0].shape)
    if not _is_made_of(shape, len(pages), layout):
        return None
    if series[0].kind in ("ome", "lsm"):  # these say which page is which plane
        planes = [by_place.pop(page.offset, None) for each in series for page in each if page is not None]
        return (shape, planes) if len(planes) == len(pages) and not by_place else None
    starts = [page.offset for page in pages[:: len(pages) // len(series)]]
    return (shape, pages) if [each.keyframe.offset for each in series] == starts else None


def _calibration(file: tifffile.TiffFile, pages: list[Page], shape: Shape) -> Calibration:
    """Of pages that the metadata has arranged."""
    places = {page.offset for page in pages}
    series = [each for each in file.series if each.keyframe.offset in places]
    common = agreed([read_calibration(file, each) for each in series])
    return common if len(series) == 1 else common.with_axis(0, len(shape) - 1)


def _is_made_of(shape: Shape, count: int, layout: Page) -> bool:
    axes, page_axes = ([size for size in sizes if size != 1] for sizes in (shape, layout.shape))
    return math.prod(shape) == count * layout.size and axes[len(axes) - len(page_axes) :] == page_axes


def _long_run(file: tifffile.TiffFile) -> Extent | None:
    """A long stack that was written in one piece. A look at each page would take longer than reading it."""
    with suppress(Exception):  # the look at each page says what is wrong
        first = file.pages.first
        if (count := planes_described(first)) >= _MANY_PAGES and is_one_run(file, count):
            (series,) = file.series
            if _is_made_of(series.shape, count, first):
                return Extent(
                    first.dataoffsets[0],
                    series.dtype.newbyteorder(file.byteorder),
                    series.shape,
                    read_calibration(file, series),
                )
    return None


class _Stack:
    """An open TIFF file as one array."""

    def __init__(self, path: DataPath) -> None:
        self._lock = threading.RLock()
        self.pages: list[Page] = []
        with ExitStack() as on_failure:
            surveying = _is_surveying.set(True)
            try:
                self._file = on_failure.enter_context(_open_alone(path.file))
                self.header, self.extent = self._survey(path)
            finally:
                _is_surveying.reset(surveying)
            on_failure.pop_all()

    def _survey(self, path: DataPath) -> tuple[Header, Extent | None]:
        if path.member is None and (extent := _long_run(self._file)):
            return extent.header, extent
        pages = own_pictures(path, self._file)
        layout = pages[0].keyframe
        plain_shape = layout.shape if len(pages) == 1 else (len(pages), *layout.shape)
        arranged = _arranged(self._file, pages)
        shape, self.pages = arranged or (plain_shape, pages)
        calibration = _calibration(self._file, pages, shape) if arranged else UNCALIBRATED
        header, start = Header.of(layout.dtype, shape, calibration), self.pages[0].dataoffsets[0]
        for number, page in enumerate(self.pages):
            if not page.keyframe.is_final or page.dataoffsets[0] != start + number * layout.nbytes:
                return header, None
        return header, Extent(start, header.dtype.newbyteorder(self._file.byteorder), header.shape, calibration)

    def read(self) -> Array:
        return self._read_pages(self.pages).reshape(self.header.shape)

    def read_box(self, box: Box) -> Array:
        return read_region(self.pages, self.header, box, self._lock)

    def _read_pages(self, pages: Sequence[Page]) -> Array:
        if len(pages) == 1:
            return np.asarray(pages[0].asarray(lock=self._lock))
        out = np.empty((len(pages), pages[0].keyframe.size), self.header.dtype)
        for row, page in zip(out, pages, strict=True):
            row[:] = page.asarray(lock=self._lock).reshape(-1)
        return out

    def close(self) -> None:
        self._file.close()


class Tiff(Format):
    holds_calibration = True
    has_templates = True
    compressions = ("zstd", "deflate", "none")

    def __init__(self) -> None:
        self._last_long: tuple[object, tuple[Header, Extent | None]] | None = None

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        return self._layout(path)[0]

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        return self._layout(path)[1]

    def _layout(self, path: DataPath) -> tuple[Header, Extent | None]:
        """A run asks several times, and a file of many pages is slow to go through."""
        version, last = (path.text, path.member, file_version(path.file)), self._last_long
        if last and last[0] == version:
            return last[1]
        with closing(_Stack(path)) as stack:
            if len(stack.pages) >= _MANY_PAGES:
                self._last_long = version, (stack.header, stack.extent)
            return stack.header, stack.extent

    def read(self, path: DataPath) -> Array:
        with closing(_Stack(path)) as stack:
            return read_extent(path, stack.extent) if stack.extent else stack.read()

    def open_array(self, path: DataPath) -> OpenArray:
        stack = _Stack(path)
        return OpenArray(stack.read_box, stack.close, decoded_at_once(stack.pages, stack.header))

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype.names is not None or 0 in shape:
            held = "structs" if dtype.names else f"an empty array, of shape {list(shape)}"
            raise Problem("output-format", f"{path} cannot hold {held}", "write a .npy or .h5 file")

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        path, array, _, (calibration, compression) = outputs[0]
        array = np.atleast_1d(array)
        is_compressed = compression not in (None, "none")
        if self._is_in_bits(array.dtype):
            with drafting(temporary) as draft:
                tags: dict[str, Any] = plain_tags(array.shape, calibration) | {
                    "compression": _CODECS.get(str(compression))
                }
                tifffile.imwrite(draft, np.atleast_2d(array), photometric="minisblack", **tags)
            return
        header = Header.of(array.dtype, array.shape, calibration)
        if is_compressed:
            options = self._options(path, header)
            with drafting(temporary) as draft:
                pixels = np.atleast_2d(array).astype(options["dtype"], copy=False)
                tifffile.imwrite(draft, pixels, compression=_CODECS[str(compression)], **options)
            return
        extent = self._lay_out(temporary, header, self._options(path, header))
        with temporary.open("rb+", buffering=0) as file:
            write_extent(file, extent.offset, array.astype(extent.dtype, copy=False))

    def write_by_slabs(self, temporary: Path, outputs: Sequence[SlabOutput]) -> None:
        path, array, storage = outputs[0]
        if len(array.shape) < 2:  # one row is one strip
            super().write_by_slabs(temporary, outputs)
            return
        options = self._options(path, Header.of(array.dtype, array.shape, storage.calibration))
        if self._is_in_bits(array.dtype):
            options |= {"dtype": array.dtype, "photometric": "minisblack"}
        write_strips(temporary, outputs[0], options | {"compression": _CODECS.get(str(storage.compression))})

    def _is_in_bits(self, dtype: DType) -> bool:
        return dtype == np.bool_ and self.is_stack_final

    def is_plain(self, dtype: DType, storage: Storage) -> bool:
        return storage.compression in (None, "none") and not self._is_in_bits(dtype)

    def stored_dtype(self, dtype: DType) -> DType:
        # Booleans would be packed into bits, which slices cannot address.
        return np.dtype(np.uint8) if dtype == np.bool_ else dtype

    def lay_out(self, path: DataPath, file: Path, header: Header) -> int:
        header = Header(header.dtype, header.shape or (1,), header.calibration)
        return self._lay_out(file, header, self._options(path, header)).offset

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        return self._lay_out(partial, header, Tiff._options(self, path, header))

    def _lay_out(self, file: Path, header: Header, options: dict[str, Any]) -> Extent:
        with drafting(file) as draft:
            place = tifffile.imwrite(draft, returnoffset=True, **options)
        assert place is not None, "uncompressed pages are contiguous"
        return Extent(place[0], options["dtype"], header.shape)

    def _options(self, path: DataPath, header: Header) -> dict[str, Any]:
        dtype = self.stored_dtype(header.dtype)
        return plain_tags(header.shape, header.calibration) | {
            "shape": header.shape if len(header.shape) > 1 else (1, *header.shape),
            "dtype": dtype,
            "photometric": "rgb" if is_colour(header.shape, header.calibration) else "minisblack",
            "bigtiff": Extent(0, dtype, header.shape).end > 2**31,
        }


class OmeTiff(Tiff):
    is_stack_final = False

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        super().check_storable(path, dtype, shape)
        if dtype.name in ("int64", "uint64", "float16"):
            remedy = "cast it to int32, uint32 or float32 in a compute task, or write a plain .tif"
            raise Problem("output-format", f"{path} cannot hold {dtype}: OME-TIFF has no such type", remedy)

    def check_storage(self, path: DataPath, shape: Shape, storage: Storage) -> None:
        ome_axes(path, shape, storage.calibration)

    def _options(self, path: DataPath, header: Header) -> dict[str, Any]:
        options = super()._options(path, header)
        return options | ome_tags(path, options["dtype"], header.shape, header.calibration)


FORMAT = Tiff()
OME = OmeTiff()
