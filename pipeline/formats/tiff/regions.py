"""A box of a TIFF file, from just the pages, strips and tiles that it touches."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Sequence
from itertools import product

import numpy as np

from pipeline.formats.base import Header
from pipeline.formats.cutting import (
    Box,
    SameElements,
    along_all_axes,
    by_chunk,
    chunk_around,
    corner_of,
    long_axes,
    part_of,
    sizes_of,
)
from pipeline.formats.tiff.pages import Page
from pipeline.support.dtypes import Array, Shape

_PLAIN_SEGMENT_BYTES = 256 << 10
_JPEG_CODECS = (6, 7, 34892, 33007)


def decoded_at_once(pages: Sequence[Page], header: Header) -> Shape:
    layout = pages[0].keyframe
    leading = _leading(header, layout)
    return SameElements(header.shape, leading + layout.shaped).outer_sizes((1,) * len(leading) + _segment_shape(layout))


def read_region(pages: Sequence[Page], header: Header, box: Box, lock: threading.RLock) -> Array:
    box = along_all_axes(box, header.shape)
    out = np.empty(sizes_of(box), header.dtype)
    if not out.size:
        return out
    leading, plane = _leading(header, pages[0].keyframe), long_axes(pages[0].keyframe.shape)
    long_box = SameElements(header.shape, leading + plane).inner_box(box)
    chosen, in_page = long_box[: len(leading)], long_box[len(leading) :]
    indices = product(*(range(part.start, part.stop) for part in chosen))
    for index, row in zip(indices, out.reshape(math.prod(sizes_of(chosen)), -1), strict=True):
        page = pages[_flat(index, leading)]
        region = SameElements(plane, page.keyframe.shaped).inner_box(in_page)
        _read_page(page, region, row.reshape(sizes_of(region)), lock)
    return out


def _leading(header: Header, layout: Page) -> Shape:
    """The axes along which the pages lie."""
    axes = long_axes(header.shape)
    return axes[: len(axes) - len(long_axes(layout.shape))]


def _flat(index: Sequence[int], shape: Sequence[int]) -> int:
    return sum(at * math.prod(shape[axis + 1 :]) for axis, at in enumerate(index))


def _segment_shape(layout: Page) -> Shape:
    """In tifffile's axes of a page: separate samples, depth, rows, columns, and the samples of a pixel."""
    *_, height, width, samples = layout.shaped
    if layout.is_final:
        rows = max(1, _PLAIN_SEGMENT_BYTES // (width * samples * layout.dtype.itemsize))
        return 1, 1, min(rows, height), width, samples
    if layout.is_contiguous or layout.jpegheader is not None:
        return tuple(layout.shaped)
    if layout.is_tiled:
        return 1, layout.tiledepth, layout.tilelength, layout.tilewidth, samples
    return 1, 1, layout.rowsperstrip, width, samples


def _read_page(page: Page, region: Box, out: Array, lock: threading.RLock) -> None:
    layout = page.keyframe
    segment = _segment_shape(layout)
    if not layout.is_final and layout.shaped in (segment, out.shape):
        out[...] = page.asarray(lock=lock).reshape(layout.shaped)[region]
        return
    for piece in by_chunk(region, segment):
        around = chunk_around(piece, segment)
        if layout.is_final:
            around = (*piece[:3], *around[3:])
        values = _plain_rows(page, around, lock) if layout.is_final else _decoded(page, around, lock)
        part = layout.nodata if values is None else part_of(values, piece, around)
        if values is not None and part.shape != sizes_of(piece):
            raise ValueError(f"a part of page {page.index} is too small")
        part_of(out, piece, region)[...] = part


def _plain_rows(page: Page, rows: Box, lock: threading.RLock) -> Array:
    layout = page.keyframe
    dtype = layout.dtype.newbyteorder(layout.parent.byteorder)
    offset = page.dataoffsets[0] + _flat(corner_of(rows), layout.shaped) * dtype.itemsize
    content = _bytes_at(page, offset, math.prod(sizes_of(rows)) * dtype.itemsize, lock)
    return np.frombuffer(content, dtype).reshape(sizes_of(rows))


def _decoded(page: Page, segment: Box, lock: threading.RLock) -> Array | None:
    """None for a part that the file leaves out."""
    layout, sizes = page.keyframe, sizes_of(segment)
    counts = [-(-whole // size) for whole, size in zip(layout.shaped, sizes, strict=True)]
    number = _flat([part.start // size for part, size in zip(segment, sizes, strict=True)], counts)
    offset, length = page.dataoffsets[number], page.databytecounts[number]
    if not (offset and length):
        return None
    with lock:
        decode = layout.decode  # it may read tags, the first time
        tables = {"jpegtables": page.jpegtables} if layout.compression in _JPEG_CODECS else {}
    values: Array = decode(_bytes_at(page, offset, length, lock), number, **tables)[0]
    return values[None]


def _bytes_at(page: Page, offset: int, length: int, lock: threading.RLock) -> bytes:
    handle = page.parent.filehandle
    if hasattr(os, "pread"):
        content = os.pread(handle.fileno(), length, offset)
    else:
        with lock:
            handle.seek(offset)
            content = handle.read(length)
    if len(content) < length:
        raise ValueError(f"page {page.index} ends early")
    return content
