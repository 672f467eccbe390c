"""HDF5 files, through h5py."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import h5py
import numpy as np

from pipeline.diagnostics import Problem
from pipeline.dtypes import Array, DType
from pipeline.files import publish, replacing
from pipeline.formats.base import (
    DEFAULT_MEMBER,
    DataPath,
    Extent,
    Format,
    Header,
    Output,
    Slices,
    check_length,
    check_numbers,
    choose_member,
    unreadable,
)
from pipeline.formats.extents import write_extent
from pipeline.formats.hdf5_sources import Sources
from pipeline.formats.npy import describable
from pipeline.locks import lock_for, locked


class Hdf5(Format):
    has_members = True

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        with _open_dataset(path) as dataset:
            return Header.of(dataset.dtype, dataset.shape)

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        with _open_dataset(path) as dataset:
            offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
            is_linked = Path(dataset.file.filename) != path.file
            is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
            if dataset.size and (offset is None or is_linked or not is_plain):
                return None
            extent = Extent(offset or 0, dataset.dtype, dataset.shape)
        check_length(path, extent.end, path.file.stat().st_size)
        return extent

    def read(self, path: DataPath) -> Array:
        with _open_dataset(path) as dataset:
            return np.asarray(dataset[...])

    def open_slices(self, path: DataPath) -> Slices:
        opened = ExitStack()
        return Slices(opened.enter_context(_open_dataset(path)).__getitem__, opened.close)

    def files_behind(self, path: DataPath) -> Iterable[Path]:
        with h5py.File(path.file, "r") as file:
            return Sources(file, _member(path, file)).files

    def write(self, temporary: Path, outputs: Sequence[Output]) -> None:
        with _updated_copy(outputs[0].path, temporary) as file:
            extents = [_allocate(file, out.path, Header.of(out.array.dtype, out.array.shape)) for out in outputs]
        # The library reports a full disk poorly, so it only lays the file out.
        with temporary.open("rb+", buffering=0) as plain:
            for output, extent in zip(outputs, extents, strict=True):
                write_extent(plain.fileno(), extent.offset, output.array.astype(extent.dtype, copy=False))

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        # As slices never touch the file's structure, a kill cannot damage it.
        with h5py.File(partial, "w") as file:
            return _allocate(file, path, header)

    def publish_stack(self, path: DataPath, partial: Path) -> None:
        name = path.member or DEFAULT_MEMBER
        with locked(lock_for(path.file)):
            if not path.file.exists():
                publish(partial, path.file)
                return
            with (
                replacing(path.file) as temporary,
                _updated_copy(path, temporary) as file,
                h5py.File(partial, "r") as stack,
            ):
                _make_room(file, path)
                file.copy(stack[name], name)
        partial.unlink()


@contextmanager
def _open_dataset(path: DataPath) -> Iterator[h5py.Dataset]:
    with h5py.File(path.file, "r") as file:
        member = _member(path, file)
        if faults := Sources(file, member).faults:
            raise unreadable(path, *faults[0])
        dataset = file.get(member)
        if not isinstance(dataset, h5py.Dataset):
            dataset = file[choose_member(path, _dataset_names(file))]
        if dataset.shape is None:
            raise unreadable(path, "the dataset has no shape and no values", "pick another dataset")
        check_numbers(path, dataset.dtype)
        yield dataset


def _member(path: DataPath, file: h5py.File) -> str:
    return path.member or choose_member(path, _dataset_names(file))


def _dataset_names(file: h5py.File) -> list[str]:
    names: list[str] = []
    file.visit(names.append)
    return [f"/{name}" for name in names if isinstance(file[name], h5py.Dataset)]


@contextmanager
def _updated_copy(path: DataPath, temporary: Path) -> Iterator[h5py.File]:
    """`temporary` opened for writing, with everything that the file at `path` already holds."""
    exists = path.file.is_file() and path.file.stat().st_size > 0
    if exists:
        shutil.copyfile(path.file, temporary)
    try:
        with h5py.File(temporary, "r+" if exists else "w") as file:
            yield file
    except (OSError, RuntimeError, ValueError, TypeError) as error:
        if getattr(error, "errno", None):
            raise
        raise Problem(
            "output-write",
            f"cannot write {path}: {error}",
            "if the file is damaged, delete it; otherwise check the member's name and the free space",
        ) from error


def _make_room(file: h5py.File, path: DataPath) -> None:
    name = path.member or DEFAULT_MEMBER
    if isinstance(file.get(name), h5py.Group):
        raise Problem(
            "output-write",
            f"cannot write {path}: it is a group, whose members would be lost",
            f'name a dataset in it, as in "{name.rstrip("/")}/{DEFAULT_MEMBER}"',
        )
    if name in file:
        del file[name]


def _allocate(file: h5py.File, path: DataPath, header: Header) -> Extent:
    _make_room(file, path)
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dtype = describable(header.dtype)
    dataset = file.create_dataset(path.member or DEFAULT_MEMBER, header.shape, dtype, dcpl=settings, track_times=False)
    if not header.shape:
        # h5py ignores the settings for a single value, which gets its place only when written.
        dataset[()] = np.zeros((), dtype)
    return Extent(int(dataset.id.get_offset()) if dataset.size else 0, dtype, header.shape)


FORMAT = Hdf5()
