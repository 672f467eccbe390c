"""Choosing the reader for a file, or for a caller's array."""

from __future__ import annotations

import mmap
from contextlib import ExitStack, suppress
from typing import Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Header, OpenArray
from pipeline.formats.boxes import mapped, packed
from pipeline.formats.boxes.plain import PlainBoxes
from pipeline.formats.boxes.readers import PIECE_BYTES, BoxReader, Decoded, Deferred, Reshaped
from pipeline.formats.boxes.slices import Slices
from pipeline.formats.convert import convert_into
from pipeline.formats.cutting import Box, corner_of, long_axes, part_of, pieces, sizes_of, slab_shape, whole_box
from pipeline.formats.reading import (
    check_shape,
    guarded,
    known_header,
    read,
    read_errors,
    read_into,
    reading,
    slice_axis,
)
from pipeline.formats.registry import family_of
from pipeline.formats.wildcards import has_wildcard
from pipeline.support.dtypes import Array, DType, Shape

_HELD_WHOLE = {"pictures": "a picture", "tables": "a text table"}


def open_boxes(path: DataPath, dtype: DType, shape: Shape, index: int | None = None, axis: int = 0) -> BoxReader:
    """`dtype` and `shape` are the buffer's host layout. With `index`, it reads only that slice along `axis`."""
    wanted = Header(np.dtype(dtype), tuple(shape))
    if index is None and check_by_boxes(path, is_output=False):
        check_shape(path, known_header(path, wanted.dtype).shape, wanted.shape)
        return Deferred(lambda _: _held_as(path, wanted), wanted.shape)
    with ExitStack() as on_failure:
        reader, _ = open_file(path, wanted if index is None else None)
        on_failure.callback(reader.close)
        found = reader.shape
        if index is not None:
            axis = slice_axis(path, found, axis)
            if not 0 <= index < found[axis]:
                raise Problem("input-shape", f"{path} has no slice {index}", f"it has {found[axis]} along axis {axis}")
            found = found[:axis] + found[axis + 1 :]
        check_shape(path, found, wanted.shape)
        if long_axes(found) != long_axes(wanted.shape):  # a table's column fills any shape of its size
            whole = np.empty(found, wanted.dtype)
            Reshaped(reader, found, index, axis).read_into(whole_box(found), whole)
            return _InMemory(whole.reshape(wanted.shape), str(path))
        on_failure.pop_all()
    return reader if reader.shape == wanted.shape and index is None else Reshaped(reader, wanted.shape, index, axis)


def open_file(path: DataPath, wanted: Header | None = None, is_threaded: bool = True) -> tuple[BoxReader, Header]:
    """A reader in the file's own shape. A raw file holds whatever is `wanted`."""
    with reading(path) as file_format:
        if extent := file_format.extent(path, wanted):
            return PlainBoxes(path, path.file, extent), extent.header
    header, family = known_header(path), family_of(path)
    if has_wildcard(path):
        return Slices(path, lambda file, is_alone: open_file(file, None, is_alone)), header
    if family in _HELD_WHOLE:
        return Deferred(lambda _: _InMemory(read(path), str(path)), header.shape), header
    with read_errors(path):
        if family == "npy":
            return packed.open_npy(path, is_threaded), header
        if family == "npz":
            return packed.open_npz(path, is_threaded), header
        if family == "nifti":
            from pipeline.formats.boxes.nifti import open_nifti

            return open_nifti(path, header, is_threaded), header
        opened = guarded(path, file_format.open_array(path))
    return Decoded(opened, header, str(path), is_threaded), header


def _held_as(path: DataPath, wanted: Header) -> BoxReader:
    whole = np.zeros(wanted.shape, wanted.dtype)
    read_into(path, whole)
    return _InMemory(whole, str(path))


def check_by_boxes(path: DataPath, is_output: bool) -> str | None:
    """A note if the format can only be held whole in host memory. Such a file still works."""
    kind = _HELD_WHOLE.get(family_of(path))
    if kind is None or (not is_output and has_wildcard(path)):
        return None
    if not is_output:
        with suppress(Problem), reading(path) as file_format:
            if file_format.extent(path):
                return None
    return f"{path} is {kind}, which is held whole in host memory"


def unpacked_bytes(path: DataPath) -> int:
    """About how much of the system's temporary folder a reader of the file takes."""
    family = None if has_wildcard(path) else family_of(path)
    if family == "npz":
        with read_errors(path):
            return packed.deflated_bytes(path)
    if family == "nifti" and path.file.suffix.lower() == ".gz":
        from pipeline.formats.boxes.nifti import stored_bytes

        with read_errors(path):
            return stored_bytes(path)
    return 0


def array_boxes(array: Any, dtype: DType, shape: Shape, name: str) -> BoxReader:
    """A reader for anything with a shape, a dtype and slicing. `name` is the buffer's."""
    origin, found = f'the array for "{name}"', tuple(map(int, array.shape))
    if long_axes(found) != long_axes(shape):
        message = f"{origin} has shape {list(found)}, but {list(shape)} is needed"
        raise Problem("input-shape", message, "change the data or the buffer's shape so that they agree")
    if isinstance(array, np.ndarray):
        return Reshaped(_InMemory(array, origin), tuple(shape))

    def read_box(box: Box) -> Array:
        try:
            return np.asarray(array[box])
        except (Problem, MemoryError):
            raise
        except Exception as error:
            message = f"cannot read {origin}: {error or type(error).__name__}"
            raise Problem("input-format", message, "check that its file is open and whole") from error

    opened, header = OpenArray(read_box, chunks=_chunks_of(array)), Header(np.dtype(array.dtype), found)
    return Reshaped(_CallersArray(opened, header, origin, is_threaded=False), tuple(shape))


class _CallersArray(Decoded):
    piece_bytes = 64 << 20  # it may have a high cost for each slicing, and threads of its own, as Dask's has


def _chunks_of(array: Any) -> Shape | None:
    """Dask lists every chunk's size along each axis."""
    chunks = getattr(array, "chunks", None)
    if not isinstance(chunks, tuple | list) or len(chunks) != len(array.shape):
        return None
    return tuple(max(1, int(np.max(sizes))) for sizes in chunks)


class _InMemory(BoxReader):
    def __init__(self, array: Array, origin: str) -> None:
        self.shape = array.shape
        self._array, self._origin = np.asarray(array), origin
        self._is_shared_map = _is_shared_map(array)

    def _fill(self, box: Box, out: Array) -> None:
        step = sizes_of(box)
        if self._is_shared_map:
            # A piece takes every page that it touches, so pieces follow the order of the file, and count whole rows.
            order = np.argsort([-abs(stride) for stride in self._array.strides], kind="stable")
            slab = slab_shape(tuple(self.shape[axis] for axis in order), self._array.itemsize, PIECE_BYTES)
            step = tuple(slab[place] for place in np.argsort(order))
        for piece in pieces(box, step):
            part = part_of(self._array, piece)
            convert_into(part, part_of(out, piece, box), self._origin, None, corner_of(piece))
            if self._is_shared_map:
                mapped.let_go(part)

    def close(self) -> None:
        return


def _is_shared_map(array: Any) -> bool:
    """A map that is copied on writing would lose its changes with its pages."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    return isinstance(array, np.memmap) and isinstance(array.base, mmap.mmap) and array.mode in ("r", "r+", "w+")
