"""HDF5 files, through h5py."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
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
        dataset = file.get(path.member) if path.member else None
        if dataset is None and path.member and isinstance(link := _link(file, path.member), h5py.ExternalLink):
            raise _lost_source(path, f"{link.filename}::{link.path}")
        if not isinstance(dataset, h5py.Dataset):
            dataset = file[choose_member(path, _dataset_names(file))]
        if dataset.shape is None:
            raise unreadable(path, "the dataset has no shape and no values", "pick another dataset")
        check_numbers(path, dataset.dtype)
        _check_filters(path, dataset)
        _check_sources(path, dataset)
        yield dataset


def _link(file: h5py.File, member: str) -> object:
    with suppress(KeyError, RuntimeError):
        return file.get(member, getlink=True)
    return None


def _check_sources(path: DataPath, dataset: h5py.Dataset) -> None:
    """HDF5 reads zeros in place of a virtual dataset's missing file."""
    if not dataset.is_virtual or os.environ.get("HDF5_VDS_PREFIX"):
        return
    home = Path(dataset.file.filename)
    for name in {source.file_name for source in dataset.virtual_sources()}:
        folders = (home.parent, home.resolve().parent, Path())
        places = [folder / written for folder in folders for written in (name, os.path.basename(name))]
        if "%" not in name and not any(place.exists() for place in places):
            raise _lost_source(path, name)


def _lost_source(path: DataPath, source: str) -> Problem:
    return unreadable(path, f'its data is in "{source}", which is missing', f"put that file beside {path.file.name}")


def _dataset_names(file: h5py.File) -> list[str]:
    names: list[str] = []
    file.visit(names.append)
    return [f"/{name}" for name in names if isinstance(file[name], h5py.Dataset)]


def _check_filters(path: DataPath, dataset: h5py.Dataset) -> None:
    settings = dataset.id.get_create_plist()
    for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
        if not h5py.h5z.filter_avail(number):
            raise unreadable(
                path,
                f"it is compressed with HDF5 filter {number}, which is not installed",
                "pip install hdf5plugin, and set HDF5_PLUGIN_PATH to the folder hdf5plugin.PLUGIN_PATH",
            )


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
