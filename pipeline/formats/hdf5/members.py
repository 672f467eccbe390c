"""Adding members to an HDF5 file."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import IO

import h5py
import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import DEFAULT_MEMBER, DataPath, Extent, Header, SlabOutput
from pipeline.formats.crew import Crew
from pipeline.formats.cutting import slabs
from pipeline.formats.drafts import drafting, write_out
from pipeline.formats.hdf5.deflated import DeflatedChunks
from pipeline.formats.hdf5.filters import compressed_settings
from pipeline.formats.hdf5.sources import Sources
from pipeline.formats.npy import describable


def holds_only(path: DataPath, is_filter_kept: bool) -> bool:
    """Whether a new file of just this member would lose nothing of the file that is there."""
    try:
        with h5py.File(path.file, "r", locking=False) as file:
            found = file
            for name in filter(None, (path.member or DEFAULT_MEMBER).split("/")):
                if not isinstance(found, h5py.Group) or found.attrs or list(found) != [name]:
                    return False
                if not isinstance(found.get(name, getlink=True), h5py.HardLink):
                    return False
                found = found[name]
            if not isinstance(found, h5py.Dataset) or file.userblock_size:
                return False
            return not (is_filter_kept and found.id.get_create_plist().get_nfilters())
    except (OSError, RuntimeError, ValueError, KeyError):
        return False  # adding to it says what is wrong


def lay_out(temporary: Path, members: Sequence[SlabOutput]) -> list[Extent | None]:
    """Make room for the members in `temporary`, which is empty or a copy of the file that they go into.

    A compressed member is written at once, and has no extent.
    """
    is_copy = temporary.stat().st_size > 0
    with drafting(temporary) as draft:
        try:
            if is_copy:
                with h5py.File(temporary, "r", locking=False) as file:
                    for member in members:
                        _check_replaceable(file, member.path)
            with h5py.File(draft, "r+" if is_copy else "w") as file:
                return [_allocate(file, member, draft) for member in members]
        except (OSError, RuntimeError, ValueError, TypeError, KeyError) as error:
            raise Problem(
                "output-write",
                f"cannot write {members[0][0]}: {error}",
                "if the file is damaged, delete it; otherwise check the member's name",
            ) from error


def _check_replaceable(file: h5py.File, path: DataPath) -> None:
    name = (path.member or DEFAULT_MEMBER).rstrip("/")
    group = Sources(file, name.rpartition("/")[0])
    if group.files or group.faults:
        raise Problem(
            "output-write",
            f"cannot write {path}: its group is a link to another file",
            "name that file, or a group that this one holds itself",
        )
    if isinstance(file.get(name or "/"), h5py.Group):
        raise Problem(
            "output-write",
            f"cannot write {path}: it is a group, whose members would be lost",
            f'name a dataset in it, as in "{name}/{DEFAULT_MEMBER}"',
        )


def _allocate(file: h5py.File, member: SlabOutput, draft: IO[bytes]) -> Extent | None:
    name, header = member.path.member or DEFAULT_MEMBER, Header.of(member.array.dtype, member.array.shape)
    is_own = isinstance(file.get(name, getlink=True), h5py.HardLink)
    compressed = compressed_settings(header, member.storage.compression, file[name] if is_own else None)
    if name in file:
        del file[name]
    plain = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plain.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    dtype = describable(header.dtype)
    dataset = file.create_dataset(name, header.shape, dtype, dcpl=compressed or plain, track_times=False)
    dataset.attrs.update(member.storage.calibration.attributes())
    if compressed:
        _fill(dataset, member, draft)
        return None
    if not header.shape:
        # h5py ignores the settings for a single value, which gets its place only when written.
        dataset[()] = np.zeros((), dtype)
    return Extent(int(dataset.id.get_offset()) if dataset.size else 0, dtype, header.shape)


def _fill(dataset: h5py.Dataset, member: SlabOutput, draft: IO[bytes]) -> None:
    array, dtype = member.array, dataset.dtype
    boxes = slabs(array.shape, dtype.itemsize, dataset.chunks)
    deflated = DeflatedChunks.of(dataset)
    if deflated is None:
        for box in boxes:
            dataset[box] = array[box].astype(dtype, copy=False)
            write_out(draft, member.path.file)
        return
    with closing(Crew()) as crew, crew.results(lambda box: deflated.encoded(box, array[box]), boxes) as encoded:
        for chunks in encoded:
            for corner, content in chunks:
                dataset.id.write_direct_chunk(corner, content)
            write_out(draft, member.path.file)
