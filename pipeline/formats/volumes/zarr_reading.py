"""Finding an array in a Zarr store, and what zarr itself would not notice about its chunks."""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from pipeline.formats.base import DataPath, Header, check_numbers, choose_member, unreadable
from pipeline.formats.calibration import Calibration
from pipeline.formats.stores import METADATA_FILES, entries_under, member_folders, node_at
from pipeline.formats.volumes import ngff

_BLOSC_LENGTH = struct.Struct("<12xI")


def find_array(path: DataPath) -> tuple[Any, Path, Header]:
    folder = _array_folder(path)
    node = node_at(folder)
    if node is None or not node.is_array:
        raise unreadable(path, f"its full-size level, {folder}, is missing")
    # A Path, unlike text, is never taken for an address.
    array = zarr.open_array(folder.absolute(), mode="r", zarr_format=node.version)
    check_numbers(path, array.dtype)
    return array, folder, Header.of(array.dtype, array.shape, _calibration(path, folder, array))


def _array_folder(path: DataPath) -> Path:
    if node_at(path.file) is None:
        raise unreadable(path, "it is not a Zarr store: it has no zarr.json, .zarray or .zgroup", "check the path")
    folder = member_folders(path)[-1]
    node = node_at(folder)
    if node is None or not (node.is_array or node.multiscales):
        names = list(_members(folder if node else path.file, path.file))
        folder = path.file / choose_member(DataPath(path.file) if node else path, names)
        node = node_at(folder)
    if node and node.multiscales:
        level = ngff.level_names(node.multiscales)[0]
        return folder / member_folders(DataPath(Path(), level))[-1]
    return folder


def _members(folder: Path, store: Path) -> Iterator[str]:
    """The arrays and images in a group."""
    for child in sorted(folder.iterdir()):
        node = node_at(child) if child.is_dir() else None
        if node and (node.is_array or node.multiscales):
            yield child.relative_to(store).as_posix()
        elif node and not child.is_symlink():
            yield from _members(child, store)


def _calibration(path: DataPath, folder: Path, array: Any) -> Calibration:
    for parent in folder.parents[: len(folder.parts) - len(path.file.parts)]:
        node, name = node_at(parent), folder.relative_to(parent).as_posix()
        if node and node.multiscales and name in ngff.level_names(node.multiscales):
            return ngff.level_calibration(node.multiscales, name, array.ndim)
    return Calibration.from_attributes(array.ndim, dict(array.attrs))


def check_chunks(path: DataPath, array: Any, folder: Path) -> None:
    """zarr gives the fill value for whatever it cannot open, and Blosc reads on past the end of a short chunk."""
    outermost = array.compressors[-1] if array.compressors and not array.shards else None
    is_blosc = "blosc" in type(outermost).__name__.lower()
    for entry in entries_under(folder):
        if entry.name in METADATA_FILES or not entry.name.lstrip("c.")[:1].isdigit() or entry.is_dir():
            continue
        if not entry.is_file():
            raise unreadable(path, f"its chunk {entry.path} is a link to nothing", "bring back the file that it names")
        if not entry.stat().st_size or (is_blosc and _is_short_blosc(entry)):
            raise unreadable(path, f"its chunk {entry.path} is truncated", "copy or save the store again")
    if array.metadata.zarr_format == 2 and array.metadata.fill_value is None and array.size:
        for index in np.ndindex(array.cdata_shape):
            if not (chunk := folder / array.metadata.encode_chunk_key(index)).is_file():
                cause = f"its chunk {chunk} is missing, and it has no fill value"
                raise unreadable(path, cause, "copy or save the store again")


def _is_short_blosc(chunk: os.DirEntry[str]) -> bool:
    with open(chunk.path, "rb") as file:
        start = file.read(_BLOSC_LENGTH.size)
    return len(start) < _BLOSC_LENGTH.size or _BLOSC_LENGTH.unpack(start)[0] > chunk.stat().st_size
