"""Turning partial outputs into finished ones. The partials stay as they are, so that a run can still resume."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pipeline.formats.base import DataPath, Header, SlabOutput, Storage
from pipeline.formats.boxes.opening import check_by_boxes
from pipeline.formats.boxes.partials import partial_for
from pipeline.formats.boxes.writer import BoxWriter
from pipeline.formats.cutting import whole_box
from pipeline.formats.npy import describable
from pipeline.formats.registry import family_of, format_of, is_store
from pipeline.formats.writing import MemberFile, Saving, check_apart, check_storable
from pipeline.support.dtypes import DType, Shape
from pipeline.support.files import Replacement, write_errors

_HEADER_BYTES = 1 << 16
_PAGE_BYTES = 320  # the tags of a TIFF page
_GROWTH = 1.01  # of noise, when it is compressed
_TEXT_BYTES = 7  # the most that a byte of a number becomes in a table


def publish(writers: Sequence[BoxWriter], saving: Saving) -> None:
    """Add each writer's finished file or folder to `saving`. The writers may be closed.

    Small outputs go into `saving` first, or a file that they share with a large one is copied once more.
    A finished file may be a link to its partial, so nothing more is written to a partial once `saving` has renamed.
    """
    by_file: dict[str, list[BoxWriter]] = {}
    for writer in writers:
        sharers = by_file.setdefault(os.path.realpath(writer.path.file), [])
        check_apart(writer.path, [other.path for other in sharers])
        sharers.append(writer)
    for sharers in by_file.values():
        path = sharers[0].path
        with write_errors(path.file):
            if is_store(path.text):
                for writer in sharers:
                    _publish_folder(writer, saving)
            elif format_of(path).has_members:
                _publish_members(sharers, saving)
            else:
                _publish_file(sharers[0], saving)


def _publish_file(writer: BoxWriter, saving: Saving) -> None:
    path, file_format = writer.path, format_of(writer.path)
    if check_by_boxes(path, is_output=True):
        saving.write([(path, writer[whole_box(writer.shape)])], {}, {path: writer.storage})
        return
    saving.add(file := Replacement(path.text))
    if writer.form.is_in_place and not _is_gzipped(path):
        file_format.complete(writer.partial, writer)
        file.adopt(writer.partial)
        return
    file.create()
    if family_of(path) == "nifti":
        from pipeline.formats.boxes.nifti import convert

        convert(writer, Path(file.temporary))
    else:
        file_format.write_by_slabs(Path(file.temporary), [SlabOutput(path, writer, writer.storage)])


def _publish_members(writers: Sequence[BoxWriter], saving: Saving) -> None:
    first, file_format = writers[0], format_of(writers[0].path)
    small = saving.take_back(first.path.file)
    for writer in writers:
        check_apart(writer.path, [output.path for output in small])
    outputs = [*small, *(SlabOutput(writer.path, writer, writer.storage) for writer in writers)]
    saving.add(file := MemberFile(outputs))
    if len(outputs) == 1 and first.form.is_in_place and file_format.replaces_all(first.path, first.storage):
        file.adopt(first.partial)
    else:
        file.create()
        file_format.write_by_slabs(Path(file.temporary), outputs)


def _publish_folder(writer: BoxWriter, saving: Saving) -> None:
    from pipeline.formats.boxes.zarr_chunks import ZarrForm, convert
    from pipeline.formats.volumes.zarr_store import PendingNode, version_of

    saving.add(folder := PendingNode(writer.path))
    if isinstance(writer.form, ZarrForm) and writer.form.version == version_of(writer.path):
        writer.form.link_into(Path(folder.temporary))
    else:
        convert(writer.path, writer.header, writer.storage, writer, Path(folder.temporary))


def _is_gzipped(path: DataPath) -> bool:
    return path.file.suffix.lower() == ".gz"


def disk_bytes(
    path: DataPath, dtype: DType, shape: Shape, storage: Storage, grain: Shape | None = None, is_alone: bool = True
) -> int:
    """The most that an output needs at once, its partial included.

    With no `grain`, it is the most for any. `is_alone` says that no other output goes into its file.
    """
    check_storable(path, dtype, shape, storage)
    header, file_format, family = Header.of(np.dtype(dtype), shape), format_of(path), family_of(path)
    grain = grain or (1,) * len(shape)
    count, itemsize = math.prod(shape), header.dtype.itemsize
    gathered = count * describable(header.dtype).itemsize + _HEADER_BYTES
    finished = count * file_format.stored_dtype(header.dtype).itemsize + _HEADER_BYTES
    form = partial_for(path, header, storage, grain, Path())
    if family == "tiff":
        finished += math.prod(shape[:-2]) * _PAGE_BYTES
    elif family == "tables":
        finished += count * itemsize * _TEXT_BYTES
    elif family == "zarr_store":
        from pipeline.formats.boxes.zarr_chunks import padded_bytes

        finished = math.ceil(padded_bytes(header, grain) * _GROWTH) + _HEADER_BYTES
    kept = 0
    if file_format.has_members and not file_format.replaces_all(path, storage):
        kept = path.file.stat().st_size
    if _is_gzipped(path):
        return (0 if form.is_in_place else gathered) + finished + math.ceil(finished * _GROWTH)
    if form.is_in_place and not kept and (is_alone or not file_format.has_members):
        return finished
    return gathered + kept + math.ceil(finished * _GROWTH)
