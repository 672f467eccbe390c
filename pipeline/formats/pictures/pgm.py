"""PGM pictures. Pillow is of no use here, as it rescales values to the full range of their type."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.formats.base import DataPath, Extent, Format, Header, OutputArray, check_length, unreadable
from pipeline.formats.convert import convert_into
from pipeline.formats.extents import read_extent, write_elements
from pipeline.formats.pictures.pixels import PixelLimits
from pipeline.support.dtypes import Array, DType, Shape

_LIMITS = PixelLimits("PGM", channels=(1,), brightest_grey=65535)
_COMMENT = rb"#[^\r\n]*+"
_HEADER = re.compile(rb"P([25])" + (rb"(?:\s|" + _COMMENT + rb")++(\d{1,10})") * 3 + rb"\s")
_LONGEST_HEADER = 1 << 16


class Pgm(Format):
    has_templates = True

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        extent, _ = _layout(path)
        return Header.of(extent.dtype, extent.shape)

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        extent, is_text = _layout(path)
        return None if is_text else extent

    def read(self, path: DataPath) -> Array:
        extent, is_text = _layout(path)
        if not is_text:
            return read_extent(path, extent)
        words = re.sub(_COMMENT, b"", path.file.read_bytes()[extent.offset :]).split()
        pixels = np.empty(extent.shape, extent.dtype)
        if len(words) != pixels.size:
            raise unreadable(path, f"its header calls for {pixels.size:,} values, but it has {len(words):,}")
        convert_into(np.array(words, np.int64).reshape(extent.shape), pixels, str(path))
        return pixels

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        _LIMITS.check(path, dtype, shape)

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        pixels = _LIMITS.pixels(outputs[0])
        white = 1 if pixels.dtype == np.bool_ else np.iinfo(pixels.dtype).max
        with temporary.open("wb") as file:
            file.write(f"P5\n{pixels.shape[1]} {pixels.shape[0]}\n{white}\n".encode())
            write_elements(file, pixels.astype(pixels.dtype.newbyteorder(">"), copy=False))


def _layout(path: DataPath) -> tuple[Extent, bool]:
    """Where the pixels start, and whether they are written as text."""
    with path.file.open("rb") as file:
        match = _HEADER.match(file.read(_LONGEST_HEADER))
    if match is None or not 0 < int(match[4]) < 65536:
        raise unreadable(path, "it does not start with a PGM header (P2 or P5)")
    kind, width, height, white = map(int, match.groups())
    length, start = path.file.stat().st_size, match.end()
    extent = Extent(start, np.dtype("u1" if white < 256 else ">u2"), (height, width))
    if kind == 2:
        check_length(path, start + 2 * width * height - 1, length)
        return extent, True
    check_length(path, extent.end, length)
    # A header written on Windows ends in CR LF. Only the length tells that from a first pixel of 10.
    if match[0].endswith(b"\r") and length == extent.end + 1:
        extent = Extent(start + 1, extent.dtype, extent.shape)
    return extent, False


FORMAT = Pgm()
