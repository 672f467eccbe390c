"""HDF5 files, through h5py."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import (
    DEFAULT_MEMBER,
    Box,
    DataPath,
    Extent,
    Format,
    Header,
    OpenArray,
    OutputArray,
    SlabOutput,
    Storage,
    check_length,
    check_numbers,
    choose_member,
    unreadable,
)
from pipeline.formats.calibration import UNCALIBRATED, Calibration
from pipeline.formats.convert import convert_into
from pipeline.formats.cutting import slabs_of
from pipeline.formats.extents import map_extent, write_extent
from pipeline.formats.hdf5.deflated import DeflatedChunks
from pipeline.formats.hdf5.filters import check_available
from pipeline.formats.hdf5.members import holds_only, lay_out
from pipeline.formats.hdf5.sources import Sources
from pipeline.formats.npy import describable
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import publish, replacing
from pipeline.support.locks import lock_for, locked


class _Opened(NamedTuple):
    path: DataPath
    dataset: h5py.Dataset
    source_dtypes: set[DType]

    def read(self, box: Box = ()) -> Array:
        """HDF5 would clip or truncate a source's values to fit a virtual dataset of a narrower integer type."""
        dtype = self.dataset.dtype
        wider = [other for other in self.source_dtypes if other.kind in "iuf" and not np.can_cast(other, dtype)]
        if dtype.kind not in "iu" or not wider:
            return np.asarray(self.dataset[box or ...])
        common = np.result_type(dtype, *wider)
        is_exact = common.kind != "f" or dtype.itemsize < common.itemsize
        values = np.asarray(self.dataset.astype(common if is_exact else np.longdouble)[box or ...])
        out = np.empty(values.shape, dtype.newbyteorder("="))
        try:
            convert_into(values, out, f"a source of {_part_name(box)}")
        except Problem as problem:
            raise unreadable(
                self.path, problem.message, "make the virtual dataset again in its sources' type"
            ) from None
        return out


def _part_name(box: Box) -> str:
    if not box:
        return "it"
    if any(part != slice(None) for part in box[:-1]):
        return f"the part that starts at {[part.start or 0 for part in box]}"
    first, last = box[-1].start, box[-1].stop - 1
    return f"slice {first}" if first == last else f"slices {first} to {last}"


class Hdf5(Format):
    holds_calibration = True
    has_members = True
    compressions = ("zstd", "deflate", "none")

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        with _open_dataset(path) as (_, dataset, _):
            return Header.of(dataset.dtype, dataset.shape, _calibration(dataset))

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        with _open_dataset(path) as (_, dataset, _):
            offset = dataset.id.get_offset() if dataset.id.get_storage_size() else None
            is_linked = Path(dataset.file.filename) != path.file
            is_plain = dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
            if dataset.size and (offset is None or is_linked or not is_plain):
                return None
            extent = Extent(offset or 0, dataset.dtype, dataset.shape)
        check_length(path, extent.end, path.file.stat().st_size)
        return extent

    def read(self, path: DataPath) -> Array:
        with _open_dataset(path) as opened:
            return opened.read()

    def open_array(self, path: DataPath) -> OpenArray:
        closing = ExitStack()
        opened = closing.enter_context(_open_dataset(path))
        deflated = DeflatedChunks.of(opened.dataset)
        return OpenArray(deflated.read if deflated else opened.read, closing.close, opened.dataset.chunks)

    def check_storage(self, path: DataPath, shape: Shape, storage: Storage) -> None:
        check_available(path, storage.compression)

    def files_behind(self, path: DataPath) -> Iterable[Path]:
        with h5py.File(path.file, "r") as file:
            return Sources(file, _member(path, file)).files

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        self.write_by_slabs(temporary, [output.by_slabs for output in outputs])

    def write_by_slabs(self, temporary: Path, outputs: Sequence[SlabOutput]) -> None:
        if (earlier := outputs[0].path.file).is_file():
            shutil.copyfile(earlier, temporary)
        extents = lay_out(temporary, outputs)
        with temporary.open("rb+", buffering=0) as plain:
            for output, extent in zip(outputs, extents, strict=True):
                if extent:
                    for first, slab in slabs_of(output.array):
                        offset = extent.offset + first * extent.dtype.itemsize
                        write_extent(plain, offset, slab.astype(extent.dtype, copy=False))

    def is_plain(self, dtype: DType, storage: Storage) -> bool:
        return storage.compression in (None, "none")

    def stored_dtype(self, dtype: DType) -> DType:
        return describable(dtype)

    def replaces_all(self, path: DataPath, storage: Storage) -> bool:
        return not path.file.exists() or holds_only(path, is_filter_kept=storage.compression is None)

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        # As slices never touch the file's structure, a kill cannot damage it.
        zeros = np.broadcast_to(np.zeros((), header.dtype), header.shape)
        (extent,) = lay_out(partial, [SlabOutput(path, zeros, Storage(header.calibration))])
        assert extent is not None, "a new file has no compression to keep"
        return extent

    def publish_stack(self, path: DataPath, partial: Path) -> None:
        with locked(lock_for(path.file)):
            if not path.file.exists():
                publish(partial, path.file)
                return
            with replacing(path.file) as temporary:
                self.write(
                    temporary, [OutputArray(path, self._mapped(DataPath(partial, path.member or DEFAULT_MEMBER)))]
                )
        partial.unlink()

    def _mapped(self, path: DataPath) -> Array:
        extent = self.extent(path)
        return map_extent(path, extent) if extent else self.read(path)


def _calibration(dataset: h5py.Dataset) -> Calibration:
    try:
        names = [name for name in ("spacing", "unit", "axes", "time_unit", "element_size_um") if name in dataset.attrs]
        found = {name: np.asarray(dataset.attrs[name]).tolist() for name in names}
    except (OSError, TypeError, ValueError):
        return UNCALIBRATED  # the values do not need their attributes
    found = {
        name: value.decode(errors="replace") if isinstance(value, bytes) else value for name, value in found.items()
    }
    if "spacing" not in found and isinstance(sizes := found.get("element_size_um"), list):  # as Fiji and ilastik write
        found |= {"spacing": sizes[-dataset.ndim :], "unit": "um"}
    return Calibration.from_attributes(dataset.ndim, found)


@contextmanager
def _open_dataset(path: DataPath) -> Iterator[_Opened]:
    with _open_file(path) as file:
        member = _member(path, file)
        sources = Sources(file, member)
        if sources.faults:
            raise unreadable(path, *sources.faults[0])
        dataset = file.get(member)
        if not isinstance(dataset, h5py.Dataset):
            dataset = file[choose_member(path, _dataset_names(file))]
        if dataset.shape is None:
            raise unreadable(path, "the dataset has no shape and no values", "pick another dataset")
        try:
            check_numbers(path, dataset.dtype)
        except (TypeError, ValueError) as error:
            raise unreadable(path, f"NumPy has no type for its values ({error})", "save them in another type") from None
        yield _Opened(path, dataset, sources.dtypes)


def _open_file(path: DataPath) -> h5py.File:
    try:
        return h5py.File(path.file, "r")
    except OSError as error:
        if isinstance(error, BlockingIOError) or "already open for write" in str(error):
            remedy = 'close it in that program; if the program has crashed, run "h5clear -s" on the file'
            raise unreadable(path, "another program has it open for writing", remedy) from None
        raise


def _member(path: DataPath, file: h5py.File) -> str:
    return path.member or choose_member(path, _dataset_names(file))


def _dataset_names(file: h5py.File) -> list[str]:
    """The file's own datasets or, if it has none, its links to those of other files."""
    names: list[str] = []
    file.visit(names.append)
    if own := [f"/{name}" for name in names if isinstance(file[name], h5py.Dataset)]:
        return own
    links: dict[str, object] = {}
    file.visititems_links(links.__setitem__)
    outside = [name for name, link in links.items() if isinstance(link, h5py.ExternalLink)]
    return [f"/{name}" for name in outside if not isinstance(file.get(name), h5py.Group)]


FORMAT = Hdf5()
