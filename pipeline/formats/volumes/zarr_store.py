"""Zarr 2 and 3, and OME-Zarr, through zarr."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
import zarr

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Format, Header, OpenArray, OutputArray, Storage
from pipeline.formats.cutting import chunk_shape
from pipeline.formats.stores import check_replaceable, member_folders, node_at, store_files
from pipeline.formats.volumes import ngff
from pipeline.formats.volumes.zarr_reading import check_chunks, find_array
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.folders import flush_folder, replace_folder
from pipeline.support.locks import lock_for, locked
from pipeline.support.temporaries import temporary_name

CHUNK_BYTES = 4 << 20
# With a checksum, a flipped bit is an error and not another value. In Zarr 2, some readers refuse zstd with one.
CODECS: dict[tuple[int, str], Any] = {
    (3, "zstd"): {"name": "zstd", "configuration": {"level": 1, "checksum": True}},
    (3, "deflate"): {"name": "gzip", "configuration": {"level": 4}},
    (2, "zstd"): {"id": "zstd", "level": 1},
    (2, "deflate"): {"id": "zlib", "level": 4},
}


class Zarr(Format):
    holds_calibration = True
    compressions = ("zstd", "deflate", "none")

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        return find_array(path)[2]

    def read(self, path: DataPath) -> Array:
        return self.open_array(path).read(())

    def open_array(self, path: DataPath) -> OpenArray:
        array, folder, _ = find_array(path)
        check_chunks(path, array, folder)
        return OpenArray(lambda box: np.asarray(array[box]), chunks=array.chunks)

    def files_behind(self, path: DataPath) -> Iterable[Path]:
        return store_files(path)

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        member_folders(path)
        if dtype.names is not None:
            raise Problem("output-format", f"{path} cannot hold structs", "write a .npy or .h5 file")

    def check_storage(self, path: DataPath, shape: Shape, storage: Storage) -> None:
        super().check_storage(path, shape, storage)
        if _is_ome(path):
            ngff.image_axes(path, storage.calibration, len(shape))

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        """`temporary` is an empty folder, for one array or image."""
        ((path, array, _, storage),) = outputs
        header = Header(array.dtype, array.shape, storage.calibration)
        create_array(temporary, path, header, storage.compression, usual_chunks(header))[...] = array

    def pending_folder(self, path: DataPath) -> PendingNode:
        return PendingNode(path)


def usual_chunks(header: Header) -> Shape:
    return chunk_shape(header.shape, header.dtype.itemsize, CHUNK_BYTES)


def array_folder(path: DataPath, node: Path) -> Path:
    """Where the array of an output is, within the folder of its array or image."""
    return node / ngff.FULL_SIZE if _is_ome(path) else node


def create_array(node: Path, path: DataPath, header: Header, compression: str | None, chunks: Shape) -> Any:
    """Write all the metadata of the output `path` in the empty folder `node`."""
    version, calibration = version_of(path), header.calibration
    attributes, names = calibration.attributes(), None
    if _is_ome(path):
        axes = ngff.image_axes(path, calibration, len(header.shape))
        attributes = ngff.image_attributes(axes, calibration, version, _is_labels(path))
        zarr.create_group(node, zarr_format=version, attributes=attributes)
        attributes, names = {}, list(axes.lower())
    return zarr.create_array(
        array_folder(path, node),
        shape=header.shape,
        dtype=header.dtype,
        chunks=chunks,
        compressors=CODECS.get((version, compression or "zstd")),
        zarr_format=version,
        attributes=attributes,
        chunk_key_encoding={"name": "v2" if version == 2 else "default", "separator": "/"},
        dimension_names=names if version == 3 else None,
        config={"write_empty_chunks": True},
    )


class PendingNode:
    """A temporary folder that is to become a store, or one member of it. Methods raise OSError."""

    def __init__(self, path: DataPath) -> None:
        check_replaceable(path)
        self.path = path.text
        self._wanted = path
        self._real = DataPath(Path(os.path.realpath(path.file)), path.member)
        self._real.file.parent.mkdir(parents=True, exist_ok=True)
        self.temporary = temporary_name(self._real.file.parent)
        os.mkdir(self.temporary)

    def flush(self) -> None:
        flush_folder(self.temporary)

    def rename(self) -> None:
        *groups, own = member_folders(self._real)
        with locked(lock_for(self._real.file)):
            check_replaceable(self._wanted)
            for group in groups:
                if node_at(group) is None:
                    zarr.create_group(group, zarr_format=version_of(self._real))
            replace_folder(self.temporary, Path(os.path.realpath(own)))
            if _is_labels(self._wanted) and (node := node_at(own.parent)):
                listed = ngff.with_labels_listed(node.attributes, own.name, node.version)
                zarr.open_group(own.parent, mode="r+").attrs.put(listed)
            # Readers that trust a group's summary would otherwise see the earlier array's shape and type.
            for group in reversed(groups):
                if zarr.open_group(group, mode="r").metadata.consolidated_metadata is not None:
                    zarr.consolidate_metadata(zarr.storage.LocalStore(group))
            os.utime(self._real.file)  # make goes by the store's own time, however deep the member lies

    def discard(self) -> None:
        shutil.rmtree(self.temporary, ignore_errors=True)


def _is_ome(path: DataPath) -> bool:
    return path.file.name.lower().endswith(".ome.zarr")


def _is_labels(path: DataPath) -> bool:
    return _is_ome(path) and member_folders(path)[-1].parent.name == "labels" and len(member_folders(path)) > 2


def version_of(path: DataPath) -> Literal[2, 3]:
    """A store that is there keeps its version."""
    node = node_at(path.file)
    return node.version if node else 3


FORMAT = Zarr()
