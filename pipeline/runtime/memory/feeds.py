"""The data that an upload sends: from a file, an array, or the spec."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from typing import Any

import numpy as np

from pipeline import formats
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Extent, StackReader
from pipeline.ir.graph import Buffer, Data, Random, Tabulated, Values
from pipeline.support.dtypes import Array, Numeric, as_bytes, host_layout, host_view, stored_layout
from pipeline.support.files import file_version


def as_stored(data: Array, buffer: Buffer, rows: int | None = None) -> Array:
    """Raw bytes as an array in the buffer's own layout. With `rows`, only those leading ones need be there."""
    dtype, shape = stored_layout(buffer.element, buffer.shape if rows is None else (rows, *buffer.shape[1:]))
    return np.ndarray(shape, dtype, data)


def leading_bytes(buffer: Buffer, rows: int | None) -> int:
    return buffer.nbytes if rows is None else buffer.nbytes // max(1, buffer.shape[0]) * rows


class Feed:
    """`key` is equal only for feeds of the same contents; None says nothing."""

    key: object = None

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.dtype, self.shape = host_layout(buffer.element, buffer.shape)
        self.padded = not isinstance(buffer.element, Numeric) or buffer.element.lanes == 3

    def has_parts(self) -> bool:
        """Whether `read_part` works, so that threads can each take a part."""
        return False

    def read_part(self, offset: int, out: Array) -> None:
        raise NotImplementedError

    def read_whole(self, out: Array) -> None:
        """Fill `out`, which is as many bytes as the buffer."""
        if self.padded:
            out[:] = 0
        self._fill(host_view(as_stored(out, self.buffer), self.buffer.element))

    def _fill(self, host: Array) -> None:
        raise NotImplementedError

    def as_array(self) -> Array:
        array = np.zeros(self.shape, self.dtype)
        self._fill(array)
        return array

    def in_parts(self) -> Feed:
        if self.has_parts():
            return self
        whole = np.empty(self.buffer.nbytes, np.uint8)
        self.read_whole(whole)
        return ArrayFeed(Buffer(self.buffer.name, Numeric("uint8"), whole.shape, self.buffer.place), whole)


class ArrayFeed(Feed):
    def __init__(self, buffer: Buffer, array: Array, key: object = None) -> None:
        super().__init__(buffer)
        self.array = array.reshape(self.shape)
        self.key = key

    def has_parts(self) -> bool:
        return self.array.flags.c_contiguous and not self.padded

    def exact_bytes(self) -> Array | None:
        """The array's own memory, if that is just what the device wants."""
        return as_bytes(self.array) if self.has_parts() and self.array.dtype == self.dtype else None

    def read_part(self, offset: int, out: Array) -> None:
        first, elements = offset // self.dtype.itemsize, out.view(self.dtype)
        try:
            formats.convert_into(self.array.reshape(-1)[first : first + elements.size], elements, "")
        except Problem:
            self._fill(np.empty(self.shape, self.dtype))  # fails again, naming the index within the whole
            raise

    def _fill(self, host: Array) -> None:
        formats.convert_into(self.array, host, f'the array for "{self.buffer.name}"')


class FileFeed(Feed):
    def __init__(self, buffer: Buffer, path: DataPath, extent: Extent | None = None) -> None:
        super().__init__(buffer)
        self.path = path
        self.extent = extent
        self.key = file_key(path)
        self._start: int | None = None

    def has_parts(self) -> bool:
        # Bytes for a bool must still be checked to be 0 or 1.
        if not self.padded and self.dtype.kind != "b":
            self._start = formats.plain_extent(self.path, self.dtype, self.shape)
        return self._start is not None

    def read_part(self, offset: int, out: Array) -> None:
        assert self._start is not None
        _read_file(self.path, self._start + offset, out)

    def _fill(self, host: Array) -> None:
        formats.read_into(self.path, host, self.extent)


def _read_file(path: DataPath, offset: int, out: Array) -> None:
    try:
        with open(path.file, "rb", buffering=0) as file:
            file.seek(offset)
            rest = out.data
            while rest and (count := file.readinto(rest)):
                rest = rest[count:]
            if rest:
                raise Problem("input-format", f"{path} was cut short while it was being read", "run again")
    except OSError as error:
        raise Problem("input-format", f"cannot read {path}: {error.strerror}", "check the file") from None


class ContentFeed(Feed):
    """A file that has been read already."""

    def __init__(self, buffer: Buffer, path: DataPath, content: Array) -> None:
        super().__init__(buffer)
        self.path = path
        self.content = content

    def read_whole(self, out: Array) -> None:
        if self.padded or self.content.dtype != self.dtype or self.content.shape != self.shape:
            super().read_whole(out)
        else:
            out.data[:] = self.content.tobytes()

    def _fill(self, host: Array) -> None:
        if self.content.shape != host.shape:
            formats.check_shape(self.path, self.content.shape, host.shape)
        formats.convert_into(self.content, host, str(self.path))


class SliceFeed(Feed):
    def __init__(self, buffer: Buffer, read_into: Callable[[int, Array], None], index: int) -> None:
        super().__init__(buffer)
        self.read_into = read_into
        self.index = index

    def _fill(self, host: Array) -> None:
        self.read_into(self.index, host)


class RandomFeed(Feed):
    def __init__(self, buffer: Buffer, random: Random) -> None:
        super().__init__(buffer)
        self.key = self.random = random

    def _fill(self, host: Array) -> None:
        self.draw(np.random.default_rng(self.random.seed), host)

    def draw(self, generator: np.random.Generator, host: Array) -> None:
        draw: Any = getattr(generator, self.random.distribution)
        if host.dtype.kind == "c":
            host.real, host.imag = draw(*self.random.arguments, (2, *host.shape))
            return
        beyond_int64 = self.random.distribution == "integers" and self.random.arguments[1] > 1 << 63
        host[...] = draw(*self.random.arguments, host.shape, **({"dtype": np.uint64} if beyond_int64 else {}))


class TabulatedFeed(Feed):
    def __init__(self, buffer: Buffer, table: Tabulated) -> None:
        super().__init__(buffer)
        self.key = self.table = table

    def _fill(self, host: Array) -> None:
        host[...] = self.table.function(*self.table.arguments)


def file_key(path: DataPath) -> object:
    version = file_version(path.file)
    return version and (path, version)


def feed_for(buffer: Buffer, data: Data, given: Any) -> Feed:
    """`given` is what the caller has for this run: an array, a path, or None."""
    if isinstance(given, np.ndarray):
        return ArrayFeed(buffer, given)
    if isinstance(data, Values):
        return ArrayFeed(buffer, host_view(data.array, buffer.element), key=data)
    if isinstance(data, Random):
        return RandomFeed(buffer, data)
    if isinstance(data, Tabulated):
        return TabulatedFeed(buffer, data)
    path = given or data.path
    assert isinstance(path, DataPath)
    if data.index is not None and given is None:
        with closing(StackReader(path, data.axis)) as stack:
            return ArrayFeed(
                buffer, SliceFeed(buffer, stack.read_into, data.index).as_array(), key=(file_key(path), data.index)
            )
    return FileFeed(buffer, path)
