"""A Zarr output, written chunk by chunk.

zarr writes the metadata. The chunks are encoded here, with its codecs: it would copy all of them on one thread, and go
on writing in the background after a failure.
"""

from __future__ import annotations

import math
import os
import shutil
import threading
from contextlib import closing
from pathlib import Path
from typing import Literal

import numcodecs
import numpy as np
import zarr

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Header, OpenArray, Storage
from pipeline.formats.boxes.readers import Decoded
from pipeline.formats.convert import convert_into
from pipeline.formats.crew import Crew
from pipeline.formats.cutting import (
    Box,
    Sliceable,
    by_chunk,
    chunk_around,
    corner_of,
    part_of,
    sizes_of,
    slabs,
    whole_box,
)
from pipeline.formats.reading import guarded
from pipeline.formats.stores import METADATA_FILES
from pipeline.formats.volumes.zarr_store import (
    CHUNK_BYTES,
    CODECS,
    array_folder,
    create_array,
    usual_chunks,
    version_of,
)
from pipeline.support.dtypes import Array, Shape
from pipeline.support.files import flush_to_disk, write_errors
from pipeline.support.folders import flush_folder
from pipeline.support.temporaries import temporary_name

LEAST_CHUNK_BYTES = 64 << 10  # smaller ones would make a store of too many files


def chunks_within(header: Header, grain: Shape) -> Shape | None:
    """Chunks that no two boxes share, as near to the usual ones as can be. None if they would be too small."""
    usual, itemsize, ndim = usual_chunks(header), header.dtype.itemsize, len(header.shape)
    is_cut = [step < size for step, size in zip(grain, header.shape, strict=True)]
    if all(step % size == 0 for step, size, cut in zip(grain, usual, is_cut, strict=True) if cut):
        return usual
    chunks = [max(1, min(grain[axis], header.shape[axis])) if axis >= ndim - 3 else 1 for axis in range(ndim)]
    while math.prod(chunks) * itemsize > max(CHUNK_BYTES, itemsize):
        smaller = [
            0 if size == 1 else _largest_divisor(size) if cut else -(-size // 2)
            for size, cut in zip(chunks, is_cut, strict=True)
        ]
        chunks[smaller.index(max(smaller))] = max(smaller)
    return tuple(chunks) if math.prod(chunks) * itemsize >= LEAST_CHUNK_BYTES else None


def padded_bytes(header: Header, grain: Shape) -> int:
    """Of all the chunks, before they are compressed."""
    chunks = chunks_within(header, grain) or usual_chunks(header)
    sizes = [size + -size % step for size, step in zip(header.shape, chunks, strict=True)]
    return math.prod(sizes) * header.dtype.itemsize


def _largest_divisor(size: int) -> int:
    return next((size // factor for factor in range(2, math.isqrt(size) + 1) if size % factor == 0), 1)


class ZarrForm:
    """The folder of the finished array or image, while it gains its chunks."""

    is_in_place = True

    def __init__(self, path: DataPath, header: Header, storage: Storage, chunks: Shape, node: Path) -> None:
        self.path, self.header, self.storage, self.chunks, self.node = path, header, storage, chunks, node
        self.version = version_of(path)
        self.description = f"Zarr {self.version} in chunks of {chunks}"

    def create(self) -> int:
        self.node.mkdir(exist_ok=True)
        create_array(self.node, self.path, self.header, self.storage.compression, self.chunks)
        flush_folder(str(self.node))
        return 0

    def open(self, offset: int, mode: Literal["r", "r+"]) -> _OpenChunks:
        return _OpenChunks(self)

    def link_into(self, temporary: Path) -> None:
        """Give an empty folder the metadata and the chunks, and nothing that a kill has left."""
        own, new = array_folder(self.path, self.node), array_folder(self.path, temporary)
        new.mkdir(exist_ok=True)
        for source, target in {self.node: temporary, own: new}.items():
            for name in METADATA_FILES:
                if (source / name).is_file():
                    shutil.copyfile(source / name, target / name)
        with closing(_OpenChunks(self)) as opened:
            for key in map(opened.key, by_chunk(whole_box(self.header.shape), self.chunks)):
                if not (own / key).is_file():  # a reader would take it for zeros
                    message = f"cannot write {self.path}: its chunk {own / key} is missing"
                    raise Problem("output-write", message, "run again without --resume")
                (new / key).parent.mkdir(parents=True, exist_ok=True)
                try:
                    os.link(own / key, new / key)
                except OSError:  # some file systems have no links
                    shutil.copyfile(own / key, new / key)


def convert(path: DataPath, header: Header, storage: Storage, array: Sliceable, temporary: Path) -> None:
    """Write an array that was gathered elsewhere."""
    form = ZarrForm(path, header, storage, usual_chunks(header), temporary)
    form.create()
    with closing(_OpenChunks(form)) as target, closing(Crew()) as crew:
        crew.do(lambda box: target.write(box, array[box]), slabs(header.shape, header.dtype.itemsize, form.chunks))


class _OpenChunks(Decoded):
    def __init__(self, form: ZarrForm) -> None:
        self._form, self._folder = form, array_folder(form.path, form.node)
        stored = zarr.open_array(self._folder.absolute(), mode="r", zarr_format=form.version)
        self._metadata = stored.metadata
        self._order = stored.order if form.version == 2 else "C"
        codec = CODECS.get((form.version, form.storage.compression or "zstd"))
        if codec and form.version == 3:
            codec = {"id": codec["name"], **codec["configuration"]}
        self._codec = codec and numcodecs.get_codec(codec)
        self._unflushed: list[Path] = []
        self._flushing = threading.Lock()
        opened = OpenArray(lambda box: np.asarray(stored[box]), chunks=form.chunks)
        super().__init__(guarded(form.path, opened), form.header, str(form.path))

    def key(self, piece: Box) -> str:
        index = tuple(start // size for start, size in zip(corner_of(piece), self._form.chunks, strict=True))
        return self._metadata.encode_chunk_key(index)

    def write(self, box: Box, array: Array) -> None:
        for part, step, size in zip(box, self._form.chunks, self.shape, strict=True):
            if part.start % step or (part.stop % step and part.stop != size):
                raise ValueError(f"{box} is not whole chunks of {self._form.chunks}")
        with write_errors(self._form.path.file):
            self._crew.do(lambda piece: self._put(piece, part_of(array, piece, box)), by_chunk(box, self._form.chunks))

    def _put(self, piece: Box, values: Array) -> None:
        chunks = self._form.chunks
        chunk = (np.empty if sizes_of(piece) == chunks else np.zeros)(chunks, self._form.header.dtype, self._order)
        target = part_of(chunk, piece, chunk_around(piece, chunks))
        convert_into(values, target, f"the array for {self._origin}", None, corner_of(piece))
        content = chunk.ravel(self._order).view(np.uint8)
        file, temporary = self._folder / self.key(piece), Path(temporary_name(self._folder))
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(self._codec.encode(content) if self._codec else content.data)
            os.replace(temporary, file)  # the earlier one may be a link to a finished output
        except BaseException:
            temporary.unlink(missing_ok=True)
            raise
        self._unflushed.append(file)

    def flush(self) -> None:
        with self._flushing:
            count = len(self._unflushed)
            for file in self._unflushed[:count]:
                flush_to_disk(file)
            del self._unflushed[:count]
