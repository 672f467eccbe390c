"""Stacks that items read and write slice by slice."""

from __future__ import annotations

import hashlib
import shutil
import threading
from collections import Counter, OrderedDict
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats import DataPath, Header, StackReader, StackWriter, Storage, save
from pipeline.formats.base import DEFAULT_MEMBER, PLAIN, Format
from pipeline.formats.extents import map_extent
from pipeline.formats.registry import format_of, is_store
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import replacing, write_errors

_OPEN_FILES = 64


class _Closable(Protocol):
    def close(self) -> None: ...


_File = TypeVar("_File", bound=_Closable)


def partial_path(path: DataPath) -> Path:
    """Where a gathered output grows until its last slice is there."""
    name = hashlib.sha256(f"{path.file.name}::{path.member}".encode(errors="surrogateescape")).hexdigest()
    return path.file.with_name(f".gathering-{name[:16]}.partial")


def reopen(path: DataPath, axis: int = 0) -> None:
    """Make a finished stack a partial one again, so that some of its slices can be written anew."""
    with closing(StackReader(path, axis)) as finished, replacing(partial_path(path)) as copy, write_errors(path.file):
        if _is_as_gathered(path, Storage(finished.header.calibration), axis) and format_of(path).extent(path):
            shutil.copyfile(path.file, copy)
            return
        count, part = finished.header.shape[axis], np.empty(finished.slice_shape, finished.header.dtype)
        with closing(StackWriter(path, part.dtype, (count, *part.shape), copy, resume=False)) as writer:
            for index in range(count):
                finished.read_into(index, part)
                writer.write(index, part)


def grows_in_place(path: DataPath) -> bool:
    """Any other format, such as a table, is gathered as a .npy file and converted at the end."""
    return type(format_of(path)).create_stack is not Format.create_stack


def can_be_reopened(path: DataPath) -> bool:
    """Whether a finished stack gives its slices back as they were written."""
    return grows_in_place(path) or is_store(path.text)


def _is_as_gathered(path: DataPath, storage: Storage, axis: int) -> bool:
    """Whether the finished file is just the partial one, whose slices lie along the first axis as plain bytes."""
    file_format = format_of(path)
    is_described = file_format.holds_calibration and storage.calibration
    is_plain = not is_described and storage.compression is None and axis == 0
    return is_plain and grows_in_place(path) and file_format.is_stack_final


def publish(path: DataPath, columns: Sequence[str], storage: Storage = PLAIN, axis: int = 0) -> None:
    """Give a partial stack its final name."""
    with write_errors(path.file):
        if _is_as_gathered(path, storage, axis):
            format_of(path).publish_stack(path, partial_path(path))
            return
        if grows_in_place(path):
            member = path.member or (DEFAULT_MEMBER if format_of(path).has_members else None)
            partial_stack = DataPath(partial_path(path), member)
            extent = format_of(path).extent(partial_stack)
            assert extent is not None, "slices are gathered as plain bytes"
            slices = map_extent(partial_stack, extent)
        else:
            slices = np.load(partial_path(path), mmap_mode="r")
        save([(path, np.moveaxis(slices, 0, axis))], {path: columns}, {path: storage})
        del slices  # Windows removes no file that is mapped
        partial_path(path).unlink()


class OpenFiles(Generic[_File]):
    """The files used last, for any number of threads. One that is in use stays open, however many others come."""

    def __init__(self) -> None:
        self._open: OrderedDict[Hashable, _File] = OrderedDict()
        self._users: Counter[Hashable] = Counter()
        self._lock = threading.Lock()

    @contextmanager
    def using(self, key: Hashable, open_it: Callable[[], _File]) -> Iterator[_File]:
        with self._lock:
            if key not in self._open:
                idle = (other for other in self._open if not self._users[other])
                for other in list(islice(idle, max(0, len(self._open) + 1 - _OPEN_FILES))):
                    self._open.pop(other).close()
                    del self._users[other]
                self._open[key] = open_it()
            self._open.move_to_end(key)
            self._users[key] += 1
            file = self._open[key]
        try:
            yield file
        finally:
            with self._lock:
                self._users[key] -= 1

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


class StackReaders(OpenFiles[StackReader]):
    def header(self, path: DataPath, axis: int) -> Header:
        with self.using((path, axis), partial(StackReader, path, axis)) as reader:
            return reader.header

    def read_into(self, path: DataPath, axis: int, index: int, out: Array) -> None:
        with self.using((path, axis), partial(StackReader, path, axis)) as reader:
            reader.read_into(index, out)


class StackWriters(OpenFiles[StackWriter]):
    """`begun` are the stacks whose partial files hold slices to keep; None says that all do."""

    def __init__(self, begun: Collection[DataPath] | None) -> None:
        super().__init__()
        self._begun = None if begun is None else set(begun)

    def create(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        self._writer(path, dtype, shape).close()

    def write(self, path: DataPath, index: int, count: int, array: Array) -> StackWriter:
        with self.using(path, partial(self._writer, path, array.dtype, (count, *array.shape))) as writer:
            if not np.can_cast(array.dtype, writer.header.dtype, "equiv"):
                message = f"slice {index} of {path} is {array.dtype}, but another is {writer.header.dtype}"
                raise Problem("output-format", message, "declare the buffer's dtype, so that every item has the same")
            writer.write(index, array)
        return writer

    def _writer(self, path: DataPath, dtype: DType, shape: Shape) -> StackWriter:
        writer = StackWriter(path, dtype, shape, partial_path(path), self._begun is None or path in self._begun)
        if self._begun is not None:
            self._begun.add(path)
        return writer
