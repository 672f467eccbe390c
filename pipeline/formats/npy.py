"""NumPy's .npy files."""

from __future__ import annotations

import io
import os
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy_format

from pipeline.formats.base import (
    DataPath,
    Extent,
    Format,
    Header,
    OpenArray,
    OutputArray,
    Storage,
    check_length,
    check_numbers,
    unreadable,
)
from pipeline.formats.cutting import Sliceable, slabs_of
from pipeline.formats.extents import read_extent, write_elements
from pipeline.support.dtypes import Array, DType, Shape

_LONGEST_HEADER = 1 << 20  # a gathered table may have thousands of columns
_HEADER_ALIGNMENT = 64


class Npy(Format):
    has_templates = True

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        return header_of(*_layout(path))

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        extent, transposed = _layout(path)
        return None if transposed else extent

    def read(self, path: DataPath) -> Array:
        extent, transposed = _layout(path)
        data = read_extent(path, extent)
        return data.T if transposed else data

    def open_array(self, path: DataPath) -> OpenArray:
        # In Fortran order a slice is spread over the whole file.
        return OpenArray(np.load(path.file, mmap_mode="r").__getitem__)

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        with temporary.open("wb") as file:
            write_array(file, outputs[0].array)

    def is_plain(self, dtype: DType, storage: Storage) -> bool:
        return True

    def stored_dtype(self, dtype: DType) -> DType:
        return describable(dtype)

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        dtype = describable(header.dtype)
        with partial.open("wb") as file:
            file.write(header_bytes(dtype, header.shape))
            extent = Extent(file.tell(), dtype, header.shape)
            file.truncate(extent.end)
        return extent


def read_layout(path: DataPath, file: IO[bytes], length: int) -> tuple[Extent, bool]:
    """The stored bytes as a C-order array, and whether the array meant is its transpose."""
    start = file.read(npy_format.MAGIC_LEN)
    if start.startswith(b"\x80"):
        raise unreadable(path, "it is a pickle, and loading one can run code", "save it with numpy.save")
    check_length(path, npy_format.MAGIC_LEN, len(start))
    if not start.startswith(npy_format.MAGIC_PREFIX):
        raise unreadable(path, "it is not a .npy file")
    size = file.read(2 if start[-2] == 1 else 4)
    shape, transposed, dtype = _parse_header(
        size + file.read(min(int.from_bytes(size, "little"), _LONGEST_HEADER)), start[-2]
    )
    if dtype.hasobject:
        raise unreadable(
            path,
            "it holds pickled Python objects, and loading them can run code",
            "save an array of a numeric type, with allow_pickle=False",
        )
    check_numbers(path, dtype)
    if min(shape, default=0) < 0:
        raise unreadable(path, f"its header gives the shape {list(shape)}")
    extent = Extent(file.tell(), dtype, shape[::-1] if transposed else shape)
    check_length(path, extent.end, length)
    return extent, transposed


@lru_cache(maxsize=64)
def _parse_header(header: bytes, major_version: int) -> tuple[Shape, bool, DType]:
    """The files of a batch have the same header, and parsing it takes longer than reading a small one."""
    read = npy_format.read_array_header_1_0 if major_version == 1 else npy_format.read_array_header_2_0
    return read(io.BytesIO(header), max_header_size=_LONGEST_HEADER)


def header_of(extent: Extent, transposed: bool) -> Header:
    return Header.of(extent.dtype, extent.shape[::-1] if transposed else extent.shape)


def write_array(file: IO[bytes], array: Sliceable) -> None:
    dtype = describable(array.dtype)
    file.write(header_bytes(dtype, array.shape))
    for _, slab in slabs_of(array):
        write_elements(file, slab.astype(dtype, copy=False))


def describable(dtype: DType) -> DType:
    """`dtype`, or where its fields overlap, as in a union, the same fields one after another."""
    try:
        dtype.descr  # noqa: B018 (raises for overlapping fields)
    except ValueError:
        return np.dtype([(name, describable(dtype[name].base), dtype[name].shape) for name in dtype.names or ()])
    return dtype


def _layout(path: DataPath) -> tuple[Extent, bool]:
    with path.file.open("rb") as file:
        return read_layout(path, file, os.fstat(file.fileno()).st_size)


@lru_cache(maxsize=64)
def header_bytes(dtype: DType, shape: Shape) -> bytes:
    fields = {"descr": npy_format.dtype_to_descr(dtype), "fortran_order": False, "shape": shape}
    header = io.BytesIO()
    with suppress(ValueError):  # the names are not Latin-1, or are too many
        npy_format.write_array_header_1_0(header, fields)
        return header.getvalue()
    start, text = npy_format.magic(2, 0), ascii(fields).encode()
    text += b" " * (-(len(start) + 4 + len(text) + 1) % _HEADER_ALIGNMENT) + b"\n"
    return start + len(text).to_bytes(4, "little") + text


FORMAT = Npy()
