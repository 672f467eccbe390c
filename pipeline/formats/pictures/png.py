"""PNG pictures, through Pillow."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngImageFile

from pipeline.formats.base import DEFLATE_BEST_RATIO, DataPath, Format, Header, OutputArray, unreadable
from pipeline.formats.pictures.pixels import PixelLimits
from pipeline.support.dtypes import Array, DType, Shape

_LIMITS = PixelLimits("PNG", channels=(1, 2, 3, 4), brightest_grey=65535)
_SIGNATURE = b"\x89PNG\r\n\x1a\n"
# The signature, then the IHDR chunk up to its bit depth and colour type.
_START = struct.Struct(">8s16xBB")
_CHUNK_START = struct.Struct(">I4s")
_CHECKSUM_BYTES = 4
_PIECE_BYTES = 1 << 14
_CHANNELS_OF_COLOUR_TYPE = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}
# Above this size, searching for repeats takes longer than the run that made the picture. Runs of equal
# bytes are quick to find, and pack filtered rows nearly as well.
_LARGE_BYTES = 1 << 20


class Png(Format):
    compressions = ("deflate",)

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        depth, channels = _depth_and_channels(path)
        # Image.open would refuse honest large pictures; the size is checked against the file's instead.
        with PngImageFile(path.file) as image:
            width, height = image.size
            if width * height * channels * depth // 8 > path.file.stat().st_size * DEFLATE_BEST_RATIO:
                raise unreadable(path, f"it is truncated: too short for its {width} x {height} pixels")
            if image.n_frames > 1:
                raise unreadable(path, "it is an animation", "save the frames as a multi-page TIFF")
            if path.member and image.mode != "P":
                raise unreadable(path, "it has no palette", f'remove "::{path.member}" to read its values')
            if image.mode == "P" and not path.member:
                channels = len(_palette_mode(image))
            dtype = np.dtype(bool if image.mode == "1" else np.uint16 if depth == 16 else np.uint8)
        return Header(dtype, (height, width, channels) if channels > 1 else (height, width))

    def read(self, path: DataPath) -> Array:
        header = self.probe(path)
        if header.dtype == np.uint16 and len(header.shape) == 3:
            return _read_deep_colour(path, header.shape[2])
        with PngImageFile(path.file) as image:
            _load_whole(path, image)
            if image.mode == "1":
                # Pillow's booleans are bytes of 0 and 255.
                return np.asarray(image).view(np.uint8).astype(bool)
            decoded = image.convert(_palette_mode(image)) if image.mode == "P" and not path.member else image
            return np.asarray(decoded).astype(header.dtype, copy=False)

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        _LIMITS.check(path, dtype, shape)

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        pixels = _LIMITS.pixels(outputs[0])
        if pixels.ndim == 3:
            pixels = pixels.astype(np.uint8, copy=False)
        strategy = zlib.Z_RLE if pixels.nbytes > _LARGE_BYTES else zlib.Z_DEFAULT_STRATEGY
        Image.fromarray(pixels).save(temporary, "PNG", compress_type=strategy)


def _depth_and_channels(path: DataPath) -> tuple[int, int]:
    with path.file.open("rb") as file:
        start = file.read(_START.size)
    if start.startswith(b"\xff\xd8"):
        raise unreadable(path, "it is a JPEG picture", "rename it to end in .jpg")
    signature, depth, colour_type = _START.unpack(start.ljust(_START.size, b"\0"))
    if signature != _SIGNATURE or colour_type not in _CHANNELS_OF_COLOUR_TYPE:
        raise unreadable(path, "it is not a PNG picture")
    return depth, _CHANNELS_OF_COLOUR_TYPE[colour_type]


def _palette_mode(image: PngImageFile) -> str:
    """The mode that keeps a palette's colours. Optimisers give grey pictures a palette of greys."""
    colours = bytes(image.palette.palette) if image.palette else b""
    mode = "L" if colours[0::3] == colours[1::3] == colours[2::3] else "RGB"
    return f"{mode}A" if "transparency" in image.info else mode


def _read_deep_colour(path: DataPath, channels: int) -> Array:
    """Pillow keeps only the high byte of 16-bit colour."""
    import imagecodecs

    try:
        pixels = imagecodecs.png_decode(path.file.read_bytes())
    except imagecodecs.PngError as error:
        raise unreadable(path, f"it is damaged or truncated ({error})") from None
    return np.ascontiguousarray(pixels[..., :channels])  # a transparent colour comes back as one more channel


def _load_whole(path: DataPath, image: PngImageFile) -> None:
    """Where the compressed data ends early, Pillow leaves zeros. So a last pixel of zero is looked into."""
    width, height = image.size
    if np.any(image.getpixel((width - 1, height - 1)) or 0):
        return
    depth, channels = _depth_and_channels(path)
    inflater, held = zlib.decompressobj(), 0
    needed = height * (1 + math.ceil(width * channels * depth / 8))
    for piece in _compressed_pieces(path):
        held += len(inflater.decompress(piece))
        if held >= needed:
            return
    raise unreadable(path, f"it is truncated: its data ends before row {height}")


def _compressed_pieces(path: DataPath) -> Iterator[bytes]:
    with path.file.open("rb") as file:
        file.seek(len(_SIGNATURE))
        while len(start := file.read(_CHUNK_START.size)) == _CHUNK_START.size:
            length, kind = _CHUNK_START.unpack(start)
            end = file.tell() + length
            while kind == b"IDAT" and (piece := file.read(min(end - file.tell(), _PIECE_BYTES))):
                yield piece
            file.seek(end + _CHECKSUM_BYTES)


FORMAT = Png()
