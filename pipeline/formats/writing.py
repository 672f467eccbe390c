"""Writing any data file, whole or slice by slice. A final name only ever holds a finished file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import (
    DEFAULT_MEMBER,
    PLAIN,
    DataPath,
    Extent,
    Format,
    Header,
    OutputArray,
    PendingOutput,
    SlabOutput,
    Storage,
)
from pipeline.formats.convert import convert_into
from pipeline.formats.extents import SharedFile, write_extent
from pipeline.formats.registry import format_of, is_store, known_format
from pipeline.formats.templates import WrittenTemplates
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import (
    Replacement,
    check_writable,
    file_version,
    flush_to_disk,
    replacing,
    write_errors,
    write_problem,
)
from pipeline.support.locks import lock_for, locked


def check_storable(path: DataPath, dtype: DType, shape: Shape, storage: Storage = PLAIN) -> None:
    """Refuse, before a run, an array that the file's format cannot hold."""
    if path.member is not None:
        known_format(path, is_output=True)
    file_format = format_of(path)
    file_format.check_storable(path, np.dtype(dtype), shape)
    file_format.check_storage(path, shape, storage)


def check_destination(path: DataPath) -> None:
    """Raise now what `save` would raise about the place, after the work is done."""
    if not is_store(path.text):
        check_writable(path.file)
        return
    from pipeline.formats.stores import check_replaceable

    with write_errors(path.file):
        check_replaceable(path)
    check_writable(path.file, is_folder=True)


def save(
    outputs: Sequence[tuple[DataPath, Array]],
    columns: Mapping[DataPath, Sequence[str]] = MappingProxyType({}),
    storage: Mapping[DataPath, Storage] = MappingProxyType({}),
) -> None:
    """Write every array, and rename the files into place only when all of them are on disk."""
    saving = Saving()
    try:
        saving.write(outputs, columns, storage)
        saving.flush()
        saving.rename()
    finally:
        saving.discard()


class Saving:
    """The steps of `save`, for a caller with other work between them. `discard` must follow."""

    def __init__(self, templates: WrittenTemplates | None = None) -> None:
        self._templates = templates
        self._files: list[PendingOutput] = []

    def write(
        self,
        outputs: Sequence[tuple[DataPath, Array]],
        columns: Mapping[DataPath, Sequence[str]],
        storage: Mapping[DataPath, Storage] = MappingProxyType({}),
    ) -> None:
        by_file: dict[str, list[OutputArray]] = {}
        for path, array in outputs:
            wanted = storage.get(path, PLAIN) if storage else PLAIN
            check_storable(path, array.dtype, array.shape, wanted)
            sharers = by_file.setdefault(os.path.realpath(path.file) if len(outputs) > 1 else "", [])
            if sharers:
                check_apart(path, [other.path for other in sharers])
            sharers.append(
                OutputArray(path, _as_type(array, array.dtype, path), columns.get(path, ()) if columns else (), wanted)
            )
        for sharers in by_file.values():
            try:
                if is_store(sharers[0].path.text):
                    self._write_folders(sharers)
                else:
                    self._write_file(sharers)
            except OSError as error:
                raise write_problem(sharers[0].path.file, error) from error

    def add(self, output: PendingOutput) -> None:
        """Take on an output that the caller writes."""
        self._files.append(output)

    def take_back(self, file: Path) -> list[SlabOutput]:
        """The members written for `file` so far, which the caller is to write again with its own."""
        members = []
        for pending in list(self._files):
            if isinstance(pending, MemberFile) and os.path.realpath(pending.path) == os.path.realpath(file):
                members += pending.members()
                self._files.remove(pending)
                pending.discard()
        return members

    def _write_folders(self, outputs: list[OutputArray]) -> None:
        for output in outputs:
            file_format = format_of(output.path)
            folder = file_format.pending_folder(output.path)
            assert folder is not None
            self._files.append(folder)
            file_format.write(Path(folder.temporary), [output])

    def _write_file(self, outputs: list[OutputArray]) -> None:
        path, array, _, storage = outputs[0]
        file_format = format_of(path)
        content = self._templates.content(file_format, array, storage) if self._templates else None
        file = MemberFile([each.by_slabs for each in outputs]) if file_format.has_members else Replacement(path.text)
        self._files.append(file)
        file.create(content)
        if content is None:
            file_format.write(Path(file.temporary), outputs)
            if self._templates and not file.is_stream:
                self._templates.learn(file_format, array, file.temporary, storage)

    def flush(self) -> None:
        """A full disk may show only now, and must show before the first rename."""
        try:
            for file in self._files:
                file.flush()
        except OSError as error:
            raise write_problem(Path(file.path), error) from error

    def rename(self) -> None:
        try:
            for file in self._files:
                file.rename()
        except OSError as error:
            raise write_problem(Path(file.path), error) from error

    def discard(self) -> None:
        for file in self._files:
            file.discard()


class MemberFile(Replacement):
    """Another run may add a member between this one's copy of the file and its rename, as under `make -j`."""

    def __init__(self, outputs: Sequence[SlabOutput]) -> None:
        # The caller may use an array in memory for something else by then, so that is read back.
        self._outputs = [
            (path, None if isinstance(array, np.ndarray) else array, storage) for path, array, storage in outputs
        ]
        self._first = outputs[0].path
        self._copied = file_version(self._first.file)
        super().__init__(self._first.text)

    def members(self) -> list[SlabOutput]:
        def read_back(path: DataPath) -> Array:
            return format_of(path).read(DataPath(self.temporary, path.member or DEFAULT_MEMBER))

        return [SlabOutput(path, array or read_back(path), storage) for path, array, storage in self._outputs]

    def rename(self) -> None:
        if self.is_stream:
            return
        file = self._first.file
        with locked(lock_for(file)):
            if file_version(file) == self._copied:
                super().rename()
                return
            with replacing(file) as temporary:
                format_of(self._first).write_by_slabs(temporary, self.members())


class StackWriter:
    """Gathers slices along the first axis in the file `partial`, in any order and from any thread.

    With `resume`, the slices already in `partial` are kept; `resumed` says whether there was such a file.
    For a format that cannot grow in place, `partial` is a .npy file.
    """

    def __init__(self, path: DataPath, dtype: DType, shape: Shape, partial: Path, resume: bool) -> None:
        grows_in_place = type(format_of(path)).create_stack is not Format.create_stack
        self._format = format_of(path if grows_in_place else DataPath("stack.npy"))
        self._format.check_storable(path, np.dtype(dtype), shape)
        self.path = path
        self.header = Header.of(np.dtype(dtype), shape)
        self._partial = partial
        with write_errors(path.file):
            self.resumed = resume and partial.exists()
            if self.resumed:
                self._extent = self._earlier_extent()
            else:
                with replacing(partial) as temporary, write_errors(path.file):
                    self._extent = self._format.create_stack(path, temporary, self.header)
            self._file = SharedFile(partial, "r+")

    def write(self, index: int, array: Array) -> None:
        if not 0 <= index < self.header.shape[0]:
            raise IndexError(f"{self.path} has no slice {index}")
        part = self._extent.slice(index)
        if not self._format.fits(array.shape, part.shape):
            raise Problem(
                "output-format",
                f"slice {index} of {self.path} has shape {list(array.shape)}, not {list(part.shape)}",
                "items of different shapes need a file each: name the batch key in the output's path",
            )
        file = self._file.borrow()
        try:
            write_extent(file, part.offset, _as_type(array, part.dtype, self.path))
        except OSError as error:
            raise write_problem(self.path.file, error) from error
        finally:
            self._file.give_back(file)

    def flush(self) -> None:
        """Put the slices written so far on disk, even after `close`."""
        with write_errors(self.path.file):
            flush_to_disk(self._partial)

    def close(self) -> None:
        """Stop writing, and leave `partial` for a later run to resume."""
        self._file.close()

    def _earlier_extent(self) -> Extent:
        remedy = "delete that file, or run again without --resume"
        mismatch = Problem("output-write", f"{self._partial} is not the start of {self.path}", remedy)
        try:
            extent = self._format.extent(DataPath(self._partial, self.path.member), self.header)
        except Exception as error:
            raise mismatch from error
        if extent is None or extent.shape != self.header.shape:
            raise mismatch
        # Some formats keep booleans as bytes, and the fields of a union one after another.
        stored, wanted = extent.dtype, self.header.dtype
        if not np.can_cast(stored, wanted, "equiv") and (stored.name, wanted.name) != ("uint8", "bool"):
            raise mismatch
        return extent


def check_apart(path: DataPath, sharers: Sequence[DataPath]) -> None:
    """Refuse an output that is the same member as another output in its file."""
    if any(_member(other) == _member(path) for other in sharers):
        raise Problem("output-write", f"two outputs are written to {path}", "give each its own path")


def _member(path: DataPath) -> str:
    return (path.member or DEFAULT_MEMBER).strip("/")


def _as_type(array: Array, dtype: DType, path: DataPath) -> Array:
    """The array as `dtype`. Records are copied onto zeros, so that their padding is the same every time."""
    if array.dtype == dtype and dtype.names is None:
        return array
    copy = np.zeros(array.shape, dtype)
    convert_into(array, copy, f"the array for {path}")
    return copy
