"""Stacks that items read and write slice by slice."""

from __future__ import annotations

import hashlib
import shutil
import threading
from collections import OrderedDict
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.dtypes import Array, DType, Shape
from pipeline.files import write_errors
from pipeline.formats import DataPath, StackReader, StackWriter, save
from pipeline.formats.base import Format
from pipeline.formats.registry import format_of

_OPEN_FILES = 64


def partial_path(path: DataPath) -> Path:
    """Where a gathered output grows until its last slice is there."""
    name = hashlib.sha256(f"{path.file.name}::{path.member}".encode(errors="surrogateescape")).hexdigest()
    return path.file.with_name(f".gathering-{name[:16]}.partial")


def reopen(path: DataPath) -> None:
    """Make a finished stack a partial one again, so that some of its slices can be written anew."""
    with write_errors(path.file):
        copy = partial_path(path).with_suffix(".copy")
        shutil.copyfile(path.file, copy)
        copy.replace(partial_path(path))


def grows_in_place(path: DataPath) -> bool:
    """Any other format, such as a table, is gathered as a .npy file and converted at the end."""
    return type(format_of(path)).create_stack is not Format.create_stack


def publish(path: DataPath, columns: Sequence[str]) -> None:
    """Give a partial stack its final name."""
    with write_errors(path.file):
        if grows_in_place(path):
            format_of(path).publish_stack(path, partial_path(path))
        else:
            save([(path, np.load(partial_path(path), mmap_mode="r"))], {path: columns})
            partial_path(path).unlink()


class Readers:
    def __init__(self) -> None:
        self._open: OrderedDict[DataPath, StackReader] = OrderedDict()
        self._lock = threading.Lock()

    def __getitem__(self, path: DataPath) -> StackReader:
        with self._lock:
            if path not in self._open:
                self._open[path] = StackReader(path)
                # Far fewer items than this are ever on their way, so the oldest file is done with.
                if len(self._open) > _OPEN_FILES:
                    self._open.popitem(last=False)[1].close()
            self._open.move_to_end(path)
            return self._open[path]

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()


class Writers:
    """`begun` are the stacks whose partial files hold slices to keep; None says that all do."""

    def __init__(self, begun: Collection[DataPath] | None) -> None:
        self._begun = None if begun is None else set(begun)
        self._open: OrderedDict[DataPath, StackWriter] = OrderedDict()
        self._lock = threading.Lock()

    def open(self, path: DataPath, dtype: DType, shape: Shape) -> StackWriter:
        with self._lock:
            if path not in self._open:
                gathered = path if grows_in_place(path) else DataPath(path.file.with_suffix(".npy"))
                resume = self._begun is None or path in self._begun
                self._open[path] = StackWriter(gathered, dtype, shape, partial_path(path), resume)
                if self._begun is not None:
                    self._begun.add(path)
                if len(self._open) > _OPEN_FILES:
                    self._open.popitem(last=False)[1].close()
            self._open.move_to_end(path)
            return self._open[path]

    def write(self, path: DataPath, index: int, count: int, array: Array) -> StackWriter:
        writer = self.open(path, array.dtype, (count, *array.shape))
        if not np.can_cast(array.dtype, writer.header.dtype, "equiv"):
            message = f"slice {index} of {path} is {array.dtype}, but another is {writer.header.dtype}"
            raise Problem("output-format", message, "declare the buffer's dtype, so that every item has the same")
        writer.write(index, array)
        return writer

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()
