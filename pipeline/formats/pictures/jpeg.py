"""JPEG pictures, through Pillow, turned upright as a viewer shows them."""

from __future__ import annotations

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Format, Header, OutputArray, unreadable
from pipeline.formats.pictures.pixels import PixelLimits
from pipeline.support.dtypes import Array, DType, Shape

_LIMITS = PixelLimits("JPEG", channels=(1, 3), brightest_grey=255, longest_side=65500)
# Each block of 8 x 8 pixels takes at least a bit.
_MOST_PIXELS_A_BYTE = 512
# For each EXIF orientation: whether to swap the axes, and then the steps along rows and columns.
_UPRIGHT = {
    1: (False, 1, 1),
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


class Jpeg(Format):
    compressions = ()

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        with _open(path) as image:
            swapped, _, _ = _upright(image)
            sides = image.size if swapped else image.size[::-1]
            return Header(np.dtype(np.uint8), sides if image.mode == "L" else (*sides, 3))

    def read(self, path: DataPath) -> Array:
        with _open(path) as image:
            swapped, row_step, column_step = _upright(image)
            pixels = np.asarray(image if image.mode in ("L", "RGB") else image.convert("RGB"))
        return (pixels.swapaxes(0, 1) if swapped else pixels)[::row_step, ::column_step]

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype == np.bool_:
            raise Problem(
                "output-format",
                f"{path} cannot hold bool: JPEG's losses would erase the difference between 0 and 1",
                "write a .png file",
            )
        _LIMITS.check(path, dtype, shape)

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        # Writing to a file itself, Pillow's encoder does not notice a write cut short by a full disk.
        encoded = io.BytesIO()
        Image.fromarray(_LIMITS.pixels(outputs[0])).save(encoded, "JPEG", quality=95, subsampling=0)
        temporary.write_bytes(encoded.getbuffer())


def _open(path: DataPath) -> JpegImageFile:
    with path.file.open("rb") as file:
        start = file.read(4)
    if start == b"\x89PNG":
        raise unreadable(path, "it is a PNG picture", "rename it to end in .png")
    # Image.open would refuse honest large pictures; the size is checked against the file's instead.
    image = JpegImageFile(path.file)
    if image.width * image.height > path.file.stat().st_size * _MOST_PIXELS_A_BYTE:
        image.close()
        raise unreadable(path, f"it is truncated: too short for its {image.width} x {image.height} pixels")
    return image


def _upright(image: JpegImageFile) -> tuple[bool, int, int]:
    return _UPRIGHT.get(image.getexif().get(ExifTags.Base.Orientation, 1), _UPRIGHT[1])


FORMAT = Jpeg()
