"""What the picture formats can hold: rows of whole numbers from 0 to 255, or to 65535."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, OutputArray
from pipeline.formats.convert import index_text
from pipeline.support.dtypes import Array, DType, Shape


@dataclass(frozen=True, slots=True)
class PixelLimits:
    """A picture format's name, its numbers of channels, its brightest grey and its longest side."""

    name: str
    channels: tuple[int, ...]
    brightest_grey: int
    longest_side: int = 2**31 - 1

    def check(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype.kind not in "biu":
            raise Problem(
                "output-format",
                f"{path} cannot hold {'structs' if dtype.names else dtype}: {self.name} stores whole numbers",
                "scale and cast the values with uint8(...) in a compute task, or write a .tif or .npy file",
            )
        shape = self._picture_shape(shape)
        if not self._is_picture(shape) or not all(0 < side <= self.longest_side for side in shape):
            shapes = ", ".join("[height, width" + (f", {n}]" if n > 1 else "]") for n in self.channels)
            raise Problem(
                "output-format",
                f"{path} cannot hold an array of shape {list(shape)}",
                f"{self.name} takes {shapes}, with sides from 1 to {self.longest_side}; .npy takes any shape",
            )

    def pixels(self, output: OutputArray) -> Array:
        """The array as bool, uint8 or uint16. Other integers take 8 bits if all of them fit."""
        array = output.array.reshape(self._picture_shape(output.array.shape))
        brightest = self.brightest_grey if array.ndim == 2 else 255
        if array.dtype.kind in "bu" and 256**array.itemsize - 1 <= brightest:
            return array.astype(array.dtype.newbyteorder("="), copy=False)
        low, high = int(array.min()), int(array.max())
        if low < 0 or high > brightest:
            first = int(((array < 0) | (array > brightest)).argmax())
            place = index_text(first, array.shape)
            raise Problem(
                "output-format",
                f"{output.path} cannot hold the value {array.flat[first]} at {place}: "
                f"{'grey' if array.ndim == 2 else 'colour'} {self.name} is written from 0 to {brightest}",
                "clip or scale the values in a compute task, or write a .tif or .npy file",
            )
        return array.astype(np.uint8 if high <= 255 else np.uint16)

    def _is_picture(self, shape: Shape) -> bool:
        return len(shape) == 2 or (len(shape) == 3 and shape[2] in self.channels)

    def _picture_shape(self, shape: Shape) -> Shape:
        """The shape without the axes of length 1 that keep it from being a picture."""
        while len(shape) > 2 and shape[-1] == 1:
            shape = shape[:-1]
        while len(shape) > 2 and shape[0] == 1 and not self._is_picture(shape):
            shape = shape[1:]
        return shape
