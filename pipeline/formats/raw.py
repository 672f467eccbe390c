"""Raw files: the elements in C order, little-endian, and nothing else."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Extent, Format, Header, OutputArray, Storage, unreadable
from pipeline.formats.extents import write_elements
from pipeline.support.dtypes import Array, DType


class Raw(Format):
    has_templates = True

    def probe(self, path: DataPath, wanted: DType | None = None) -> None:
        return None

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        if wanted is None:
            return None
        extent, length = _extent_of(wanted), path.file.stat().st_size
        if length != extent.end:
            raise Problem(
                "input-shape",
                f"{path} holds {length:,} bytes, but {wanted.dtype} of shape {list(wanted.shape)} takes {extent.end:,}",
                "a raw file holds exactly the buffer's elements: check dtype and shape, and that it is whole",
            )
        return extent

    def read(self, path: DataPath) -> Array:
        raise unreadable(path, "a raw file says neither its type nor its shape", "declare dtype and shape")

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        array = outputs[0].array
        with temporary.open("wb") as file:
            write_elements(file, array.astype(array.dtype.newbyteorder("<"), copy=False))

    def is_plain(self, dtype: DType, storage: Storage) -> bool:
        return True

    def stored_dtype(self, dtype: DType) -> DType:
        return _extent_of(Header(dtype, ())).dtype

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        extent = _extent_of(header)
        os.truncate(partial, extent.end)
        return extent


def _extent_of(header: Header) -> Extent:
    # Booleans are read as bytes, so that the conversion refuses any but 0 and 1.
    dtype = np.dtype(np.uint8) if header.dtype == np.bool_ else header.dtype.newbyteorder("<")
    return Extent(0, dtype, header.shape)


FORMAT = Raw()
