"""Reading any data file, whole or slice by slice."""

from __future__ import annotations

import os
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np

from pipeline.diagnostics import Problem, did_you_mean
from pipeline.formats.base import Box, DataPath, Extent, Format, Header, OpenArray, unreadable
from pipeline.formats.convert import convert_into
from pipeline.formats.extents import SharedFile, map_extent, read_extent_into
from pipeline.formats.registry import can_name_other_files, format_of, is_store
from pipeline.formats.slabs import Slabs
from pipeline.formats.wildcards import has_wildcard
from pipeline.support.dtypes import Array, DType, Shape

# Looking for a similar name among more files than this would delay the message.
_MOST_NEIGHBOURS = 2000
_NEIGHBOURS_IN_A_ROW = 64


def probe(path: DataPath, dtype: DType | None = None) -> Header | None:
    """What the file holds, found without decoding pixels. None for a raw file, which does not say.

    Pass the declared `dtype` where there is one: read into a struct, a table has one record a row.
    """
    with reading(path) as file_format:
        return file_format.probe(path, dtype)


def is_present(file: str) -> bool:
    """Whether there is a file of this name or, for a Zarr store, a folder."""
    return os.path.isdir(file) if is_store(file) else os.path.isfile(file)


def layout(path: DataPath) -> Hashable:
    """All of a file that a plan depends on: its header, or a raw file's length."""
    try:
        header = probe(path)
        return header.layout if header else path.file.stat().st_size
    except OSError as error:
        raise Problem("input-missing", f"cannot read {path}: {error.strerror}", "check the file") from None


def files_behind(path: DataPath) -> tuple[Path, ...]:
    """Every other file whose bytes a read of `path` depends on, each once, by its absolute path.

    A file that is missing is left out, as are those behind a damaged one: the read reports them.
    """
    if not can_name_other_files(path):
        return ()
    try:
        files = _source_format(path).files_behind(path)
        if has_wildcard(path) or is_store(path.text):
            return tuple(dict.fromkeys(file.absolute() for file in files if file != path.file))
        return tuple(file for file in files if not file.samefile(path.file))
    except Exception:
        return ()


def check_shape(path: DataPath, found: Shape, wanted: Shape) -> None:
    """Shapes must be equal but for axes of length 1. A 1-D table fills any shape of its size."""
    if format_of(path).fits(found, wanted):
        return
    remedy = "correct the buffer's shape, or leave it out to take the file's"
    if found[:-1] == wanted and len(wanted) == 2 and found[-1] <= 4:
        remedy = f"it has {found[-1]} channels: save it as greyscale, or declare the shape {list(found)}"
    elif found[::-1] == wanted:
        remedy = "shapes are row-major: [rows, columns], or [height, width]"
    raise Problem("input-shape", f"{path} has shape {list(found)}, but {list(wanted)} is needed", remedy)


def read(path: DataPath) -> Array:
    """The array with the file's own type and shape, in native byte order and C order."""
    with reading(path) as file_format:
        data = file_format.read(path)
        return np.require(data, Header.of(data.dtype, data.shape).dtype, ["C", "W"])


def read_into(path: DataPath, out: Array, extent: Extent | None = None) -> None:
    """Fill `out` from the file, checking the shape and converting the values. A known `extent` spares the parsing."""
    with reading(path) as file_format:
        if extent := extent or file_format.extent(path, Header(out.dtype, out.shape)):
            check_shape(path, extent.shape, out.shape)
            with path.file.open("rb", buffering=0) as file:
                read_extent_into(path, file, extent, out, str(path))
        else:
            check_shape(path, known_header(path, out.dtype).shape, out.shape)
            file_format.read_into(path, out)


def plain_extent(path: DataPath, dtype: DType, shape: Shape) -> int | None:
    """The offset at which the file holds exactly these elements, in C order and native byte order."""
    with reading(path) as file_format:
        extent = file_format.extent(path, Header(np.dtype(dtype), shape))
        if extent and extent.dtype == dtype and file_format.fits(extent.shape, shape):
            return extent.offset
        return None


def open_array(path: DataPath) -> OpenArray:
    """Open any file that says its shape, to read boxes of it. They come in the file's own type and byte order."""
    with reading(path) as file_format:
        extent = file_format.extent(path)
        return guarded(path, _mapped(path, extent) if extent else file_format.open_array(path))


def guarded(path: DataPath, opened: OpenArray) -> OpenArray:
    """The same array, but whatever goes wrong in a read is a problem with `path`."""

    def read_box(box: Box) -> Array:
        with read_errors(path):
            return opened.read(box)

    return opened._replace(read=read_box)


def _mapped(path: DataPath, extent: Extent) -> OpenArray:
    def read_box(box: Box) -> Array:
        return np.array(map_extent(path, extent)[box])

    # Slices along the last axis share every page of the file, so several are best taken at once.
    return OpenArray(read_box, chunks=(*[1] * (len(extent.shape) - 1), _NEIGHBOURS_IN_A_ROW))


class StackReader:
    """Reads single slices along one axis of a file, from any number of threads."""

    def __init__(self, path: DataPath, axis: int = 0) -> None:
        self.path = path
        self.header = known_header(path)
        self._axis = slice_axis(path, self.header.shape, axis)
        self.slice_shape = self.header.slice(self._axis).shape
        with reading(path) as file_format:
            self._extent = None if self._axis else file_format.extent(path)
            self._source = (
                SharedFile(path.file, "r") if self._extent else Slabs(open_array(path), self.header, self._axis)
            )

    def read_into(self, index: int, out: Array) -> None:
        if not 0 <= index < self.header.shape[self._axis]:
            raise IndexError(f"{self.path} has no slice {index}")
        origin = f"slice {index} of {self.path}"
        check_shape(self.path, self.slice_shape, out.shape)
        with read_errors(self.path):
            if isinstance(self._source, Slabs):
                convert_into(self._source.slice(index).reshape(out.shape), out, origin)
            elif self._extent:
                file = self._source.borrow()
                try:
                    read_extent_into(self.path, file, self._extent.slice(index), out, origin)
                finally:
                    self._source.give_back(file)

    def close(self) -> None:
        self._source.close()


def slice_axis(path: DataPath, shape: Shape, axis: int) -> int:
    """The axis, counted from the first."""
    if not shape:
        raise Problem("input-shape", f"{path} holds one value, so it has no slices", "supply a stack")
    if not -len(shape) <= axis < len(shape):
        message = f"slice_axis is {axis}, but {path} has the shape {list(shape)}"
        raise Problem("input-shape", message, f"give an axis from 0 to {len(shape) - 1}")
    return axis % len(shape)


def known_header(path: DataPath, dtype: DType | None = None) -> Header:
    header = probe(path, dtype)
    if header is None:
        raise unreadable(path, "a raw file does not say its shape", "use a .npy, .tif or .h5 file")
    return header


@contextmanager
def reading(path: DataPath) -> Iterator[Format]:
    """Yield the format of a file that is there. Whatever goes wrong in the block is blamed on the file."""
    file_format = _source_format(path)
    with read_errors(path):
        if not (is_present(path.text) or has_wildcard(path)):
            raise _missing(path)
        yield file_format


def _source_format(path: DataPath) -> Format:
    own = format_of(path)
    if not has_wildcard(path):
        return own
    from pipeline.formats.slice_folder import SliceFolder

    return SliceFolder(reading)


@contextmanager
def read_errors(path: DataPath) -> Iterator[None]:
    try:
        yield
    except (Problem, MemoryError):
        raise
    except PermissionError as error:
        raise unreadable(path, "permission denied", "make the file readable by you") from error
    except Exception as error:
        # Decoders meet damaged files with every kind of exception, from IndexError to SyntaxError.
        raise unreadable(path, f"it is damaged or truncated ({error or type(error).__name__})") from error


def _missing(path: DataPath) -> Problem:
    if path.file.is_file():
        return unreadable(path, "it is a file, and a Zarr store is a folder", "if it is a zip file, unpack it")
    if path.file.exists():
        kind = "a folder" if path.file.is_dir() else "a pipe or a device"
        return Problem("input-missing", f"{path.file} is {kind}, not a file", "name a data file")
    if path.file.is_symlink():
        message = f"{path.file} is a link to {path.file.readlink()}, which does not exist"
        return Problem("input-missing", message, "bring that file back, or remove the link")
    remedy = "a path in a spec starts from the spec's folder, one on the command line from the working folder"
    with suppress(OSError):
        remedy = did_you_mean(path.file.name, os.listdir(path.file.parent)[:_MOST_NEIGHBOURS], remedy)
    return Problem("input-missing", f"{path.file} does not exist", remedy)
