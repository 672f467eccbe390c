"""Decoding compressed TIFF pages with Pillow's libtiff, where imagecodecs is not installed."""

from __future__ import annotations

import io
import math
import struct
from collections.abc import Sequence
from threading import RLock

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import TiffImageFile
from tifffile import COMPRESSION, PHOTOMETRIC, PREDICTOR, TiffFrame, TiffPage

from pipeline.dtypes import Array, DType
from pipeline.formats.base import DataPath, unreadable

# These compress bytes, whatever the bytes mean.
_BYTE_CODECS: set[int] = {
    COMPRESSION.LZW,
    COMPRESSION.PACKBITS,
    COMPRESSION.ZSTD,
    COMPRESSION.ADOBE_DEFLATE,
    COMPRESSION.DEFLATE,
}
_PREDICTORS: set[int] = {PREDICTOR.NONE, PREDICTOR.HORIZONTAL, PREDICTOR.FLOATINGPOINT}


def decode_page(path: DataPath, page: TiffPage | TiffFrame, lock: RLock) -> Array:
    """The values that tifffile would give with imagecodecs."""
    layout = page.keyframe
    assert layout is not None, "every page of a series has one"
    whole_bytes = layout.dtype is not None and layout.bitspersample == 8 * layout.dtype.itemsize
    is_ordinary = layout.fillorder == 1 and layout.imagedepth == 1 and not layout.is_subsampled
    try:
        if layout.compression in _BYTE_CODECS and layout.predictor in _PREDICTORS and whole_bytes and is_ordinary:
            return _decode_bytes(page, layout, lock)
        return _decode_picture(page, layout)
    except (OSError, SyntaxError, ValueError) as error:
        codec = getattr(layout.compression, "name", layout.compression)
        raise unreadable(
            path,
            f"it is damaged, or needs another decoder for {layout.bitspersample}-bit {codec} data ({error})",
            "pip install imagecodecs, or save the file without compression",
        ) from error


def _decode_bytes(page: TiffPage | TiffFrame, layout: TiffPage, lock: RLock) -> Array:
    """Pillow narrows or refuses many pixel types, so it is shown each plane as 8-bit grey."""
    planes, _, height, width, samples = layout.shaped
    dtype = np.dtype(layout.dtype).newbyteorder(page.parent.byteorder)
    # A strip is a tile as wide as the page, except that the last one is not padded.
    rows, columns = (layout.tilelength, layout.tilewidth) if layout.is_tiled else (layout.rowsperstrip, width)
    down, across = math.ceil(height / rows), math.ceil(width / columns)
    total_rows = down * across * rows if layout.is_tiled else height
    handle, segments = page.parent.filehandle, []
    with lock:
        for offset, count in zip(page.dataoffsets, page.databytecounts, strict=True):
            handle.seek(offset)
            segments.append(handle.read(count))
    out = np.empty((planes, height, width, samples), layout.dtype)
    for index, plane in enumerate(out):
        own = segments[index * down * across : (index + 1) * down * across]
        grey = _grey_tiff(own, layout.compression, columns * samples * dtype.itemsize, total_rows, rows)
        with TiffImageFile(io.BytesIO(grey)) as image:
            values = _undo_prediction(_pixels(image), layout.predictor, dtype, samples)
        if layout.is_tiled:
            tiles = values.reshape(down, across, rows, columns, samples)
            values = tiles.swapaxes(1, 2).reshape(down * rows, across * columns, samples)
        plane[...] = values[:height, :width]
    return out.reshape(layout.shape)


def _grey_tiff(strips: Sequence[bytes], compression: int, width: int, height: int, strip_rows: int) -> bytes:
    """An 8-bit grey TIFF file made of these compressed strips."""
    counts = np.array([len(strip) for strip in strips], "<u4")
    offsets = (8 + np.cumsum(counts) - counts).astype("<u4")
    content = b"".join(strips)
    tables = 8 + len(content)
    is_single = len(strips) == 1
    tags = {
        256: (1, width),
        257: (1, height),
        258: (1, 8),  # bits a sample
        259: (1, compression),
        262: (1, PHOTOMETRIC.MINISBLACK),
        273: (len(strips), offsets[0] if is_single else tables),
        278: (1, strip_rows),
        279: (len(strips), counts[0] if is_single else tables + offsets.nbytes),
    }
    start = struct.pack("<2sHI", b"II", 42, tables + offsets.nbytes + counts.nbytes)
    entries = b"".join(struct.pack("<HHII", tag, 4, count, value) for tag, (count, value) in tags.items())
    directory = struct.pack("<H", len(tags)) + entries + bytes(4)
    return b"".join([start, content, offsets.tobytes(), counts.tobytes(), directory])


def _undo_prediction(row_bytes: Array, predictor: int, dtype: DType, samples: int) -> Array:
    """Rows of decompressed bytes as values by row, column and sample."""
    rows = len(row_bytes)
    if predictor == PREDICTOR.FLOATINGPOINT:
        # Each row holds differences between bytes, with the most significant bytes of all values first.
        summed = row_bytes.reshape(rows, -1, samples).cumsum(axis=1, dtype=np.uint8)
        row_bytes = np.ascontiguousarray(summed.reshape(rows, dtype.itemsize, -1).swapaxes(1, 2))
        dtype = dtype.newbyteorder(">")
    elif predictor == PREDICTOR.HORIZONTAL:
        words = row_bytes.view(f"{dtype.byteorder}u{dtype.itemsize}").reshape(rows, -1, samples)
        return words.cumsum(axis=1, dtype=f"u{dtype.itemsize}").view(dtype.newbyteorder("="))
    return row_bytes.view(dtype).reshape(rows, -1, samples)


def _decode_picture(page: TiffPage | TiffFrame, layout: TiffPage) -> Array:
    """A JPEG or fax page. Pillow's result is taken only where it has the stored type and layout."""
    is_inverted = layout.photometric == PHOTOMETRIC.MINISWHITE
    if layout.bitspersample not in (1, 8) or layout.tags.valueof("Orientation", 1) != 1:
        raise ValueError("Pillow would change the values")
    with TiffImageFile(page.parent.filehandle.path) as image:
        image.seek(page.index)
        pixels = _pixels(image)
    if pixels.dtype == np.bool_:
        pixels = pixels.view(np.uint8).astype(bool)
    if (pixels.dtype, pixels.shape) != (layout.dtype, layout.shape):
        raise ValueError("Pillow would change the type or shape")
    return ~pixels if is_inverted else pixels


def _pixels(image: TiffImageFile) -> Array:
    # Given its memory, Pillow does not refuse a large picture. The size was checked against the file's.
    image.im = Image.new(image.mode, image.size, None).im
    return np.asarray(image)
