"""How a new dataset is compressed: as the spec asks, or else as the one that it replaces."""

from __future__ import annotations

from typing import Any

import h5py

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Header
from pipeline.formats.cutting import chunk_shape

DEFLATE, SHUFFLE, _CHECKSUM, _ZSTD = 1, 2, 3, 32015
# With bzip2, LZF, Blosc, LZ4, bitshuffle and Blosc 2. Any other filter may round the values, or suit only the old ones.
_LOSSLESS = {DEFLATE, SHUFFLE, _CHECKSUM, _ZSTD, 307, 32000, 32001, 32004, 32008, 32026}
_FILTERS: dict[str, list[tuple[int, tuple[int, ...]]]] = {
    "deflate": [(SHUFFLE, ()), (DEFLATE, (4,))],
    "zstd": [(SHUFFLE, ()), (_ZSTD, (3,))],
    "none": [],
}
_CHUNK_BYTES = 1 << 20  # what HDF5's own cache holds


def check_available(path: DataPath, compression: str | None) -> None:
    if compression == "zstd" and not h5py.h5z.filter_avail(_ZSTD):
        remedy = 'use "deflate", or install hdf5plugin and set HDF5_PLUGIN_PATH to hdf5plugin.PLUGIN_PATH'
        raise Problem("output-format", f"{path} cannot be compressed with zstd: HDF5 lacks that filter", remedy)


def compressed_settings(header: Header, compression: str | None, earlier: Any) -> Any:
    """A creation property list, or None for a dataset of plain bytes. `earlier` is what is replaced, if anything."""
    is_replacing = compression is None and isinstance(earlier, h5py.Dataset)
    filters = _filters_to_keep(earlier) if is_replacing else _FILTERS[compression or "none"]
    if not filters or not header.shape or 0 in header.shape:
        return None
    is_alike = is_replacing and (earlier.ndim, earlier.dtype.itemsize) == (len(header.shape), header.dtype.itemsize)
    chunks = earlier.chunks if is_alike else chunk_shape(header.shape, header.dtype.itemsize, _CHUNK_BYTES)
    settings = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    settings.set_chunk(tuple(map(min, chunks, header.shape)))
    for code, values in filters:
        settings.set_filter(code, h5py.h5z.FLAG_MANDATORY if code == _CHECKSUM else h5py.h5z.FLAG_OPTIONAL, values)
    return settings


def filters_of(dataset: Any) -> list[tuple[int, tuple[int, ...]]]:
    settings = dataset.id.get_create_plist()
    return [(code, values) for code, _, values, _ in map(settings.get_filter, range(settings.get_nfilters()))]


def _filters_to_keep(dataset: Any) -> list[tuple[int, tuple[int, ...]]]:
    filters = filters_of(dataset)
    can_be_kept = all(code in _LOSSLESS and h5py.h5z.filter_avail(code) for code, _ in filters)
    return filters if can_be_kept else _FILTERS["deflate"]
