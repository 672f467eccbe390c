"""Where an HDF5 dataset's values are kept: behind links, in a virtual dataset's sources, or in raw files.

HDF5 does not say which files it opens, and gives zeros for much that it cannot find. So its search is repeated here.
"""

from __future__ import annotations

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import h5py

from pipeline.support.dtypes import DType, Shape

_MOST_LINKS = 16  # as in HDF5
_ORIGIN = "${ORIGIN}"
_PLACEHOLDER = re.compile("%[b%]")
_OPEN_ERRORS = (OSError, KeyError, RuntimeError, ValueError)


class SourceFault(NamedTuple):
    """Why some of a dataset's values cannot be read."""

    cause: str
    remedy: str


class _Part(NamedTuple):
    """What a virtual dataset takes from one source: `count_needed` values of the `selection`."""

    member: str
    selection: h5py.h5s.SpaceID
    count_needed: int


class Sources:
    """The `files` behind one member of an open file, and the `faults` met on the way to its values.

    `dtypes` are those of the datasets that hold the values of a virtual one.
    """

    def __init__(self, file: h5py.File, member: str) -> None:
        self.files: dict[Path, None] = {}
        self.faults: list[SourceFault] = []
        self.dtypes: set[DType] = set()
        self._visited: set[tuple[str, str]] = set()
        self._ancestors: list[tuple[str, str]] = []
        with ExitStack() as opened:
            if isinstance(dataset := self._follow(file, member, opened), h5py.Dataset):
                self._visit(dataset)

    def _follow(self, start: h5py.Group, member: str, opened: ExitStack, depth: int = 0) -> h5py.HLObject | None:
        """What `member` names, reached one link at a time."""
        found = start["/"] if member.startswith("/") else start
        for name in member.split("/"):
            if name in ("", "."):
                continue
            link = found.get(name, getlink=True) if isinstance(found, h5py.Group) else None
            if link is None or depth > _MOST_LINKS:
                return None
            if isinstance(link, h5py.ExternalLink):
                found = self._follow_outside(found, link, opened, depth + 1)
            elif isinstance(link, h5py.SoftLink):
                found = self._follow(found, link.path, opened, depth + 1)
            else:
                found = found[name]
        return found

    def _follow_outside(
        self, group: h5py.Group, link: h5py.ExternalLink, opened: ExitStack, depth: int
    ) -> h5py.HLObject | None:
        file = self._open(group.file, link.filename, "HDF5_EXT_PREFIX", opened, f"{link.filename}::{link.path}")
        if file is None:
            return None
        found = self._follow(file, link.path, opened, depth)
        if found is None:
            self._lacks(file, link.path)
        return found

    def _open(self, home: h5py.File, name: str, variable: str, opened: ExitStack, shown: str) -> h5py.File | None:
        holder = Path(home.filename).absolute()
        place = next(filter(os.path.isfile, _places(holder, name, variable)), None)
        if place is None:
            self._fault(f'its data is in "{shown}", which is missing', f"put that file beside {holder.name}")
            return None
        self.files[place.absolute()] = None
        try:
            return opened.enter_context(h5py.File(place, "r"))
        except _OPEN_ERRORS as error:
            remedy = "check that the file is whole and readable, and that no program is writing it"
            self._fault(f"its data is in {place}, which cannot be opened ({error})", remedy)
            return None

    def _visit(self, dataset: h5py.Dataset) -> None:
        key = (os.path.realpath(dataset.file.filename), dataset.name)
        if key in self._ancestors:
            self._fault(f"the virtual dataset {_name(dataset)} is its own source", "make it again from other datasets")
        if key in self._visited:
            return
        self._visited.add(key)
        self._ancestors.append(key)
        settings = dataset.id.get_create_plist()
        for number, *_ in map(settings.get_filter, range(settings.get_nfilters())):
            if not h5py.h5z.filter_avail(number):
                self._fault(
                    f"it is compressed with HDF5 filter {number}, which is not installed",
                    "pip install hdf5plugin, and set HDF5_PLUGIN_PATH to the folder hdf5plugin.PLUGIN_PATH",
                )
        if settings.get_layout() == h5py.h5d.VIRTUAL:
            for name, parts in _parts_by_file(dataset, settings).items():
                self._visit_parts(dataset.file, name, parts)
        elif settings.get_external_count():
            self._visit_raw_files(dataset)
        self._ancestors.pop()

    def _visit_parts(self, home: h5py.File, name: str, parts: list[_Part]) -> None:
        with ExitStack() as opened:
            file = home if name == "." else self._open(home, name, "HDF5_VDS_PREFIX", opened, name)
            if file is None:
                return
            sources = {member: self._follow(file, member, opened) for member in {part.member for part in parts}}
            for part in parts:
                source = sources[part.member]
                if not isinstance(source, h5py.Dataset):
                    self._lacks(file, part.member)
                    continue
                self._visit(source)
                self.dtypes.add(source.dtype)
                if not _is_held(part, source.shape):
                    shape = list(source.shape or ())
                    self._fault(
                        f"its data is in {_name(source)}, whose shape {shape} does not fit what is taken from it",
                        "wait until that dataset is complete, or make the virtual dataset again from what there is",
                    )

    def _visit_raw_files(self, dataset: h5py.Dataset) -> None:
        folder = _prefix(Path(dataset.file.filename).absolute(), "HDF5_EXTFILE_PREFIX")
        remaining = dataset.size * dataset.id.get_type().get_size()
        for name, offset, size in dataset.external:
            taken, place = min(size, remaining), Path(folder, name).absolute()
            remaining -= taken
            if not taken:
                continue
            if not os.path.isfile(place):
                remedy = f"put that file there, or set HDF5_EXTFILE_PREFIX to its folder or to '{_ORIGIN}'"
                self._fault(f"its data is in {place}, which is missing", remedy)
                continue
            self.files[place] = None
            beside = Path(dataset.file.filename).absolute().parent / name
            if not folder and os.path.isfile(beside) and not beside.samefile(place):
                remedy = f"set HDF5_EXTFILE_PREFIX to '{_ORIGIN}' for the second, or to '.' for the first"
                self._fault(f"its data may be in {place} or in {beside}", remedy)
            elif (held := place.stat().st_size) < offset + taken:
                cause = f"its data is in {place}, which holds {held:,} bytes of the {offset + taken:,} needed"
                self._fault(cause, "copy that file again; it may still have been being written")

    def _lacks(self, file: h5py.File, member: str) -> None:
        cause = f'its data is in {file.filename}, which has no dataset "{member}"'
        self._fault(cause, "put back the file that holds that dataset")

    def _fault(self, cause: str, remedy: str) -> None:
        self.faults.append(SourceFault(cause, remedy))


def _name(dataset: h5py.Dataset) -> str:
    return f"{dataset.file.filename}::{dataset.name}"


def _places(holder: Path, name: str, variable: str) -> Iterator[Path]:
    """Where HDF5 looks for a file that `holder` names, in its order."""
    if os.path.isabs(name):
        yield Path(name)
        name = os.path.basename(name)
    for folder in filter(None, os.environ.get(variable, "").split(os.pathsep)):
        yield Path(folder, name)
    if variable == "HDF5_VDS_PREFIX" and (folder := _prefix(holder, variable)):
        yield Path(folder, name)
    yield holder.parent / name
    yield Path(name)
    yield holder.resolve().parent / name


def _prefix(holder: Path, variable: str) -> str:
    prefix = os.environ.get(variable, "")
    return f"{holder.parent}{os.sep}{prefix.removeprefix(_ORIGIN)}" if prefix.startswith(_ORIGIN) else prefix


def _parts_by_file(dataset: h5py.Dataset, settings: h5py.h5p.PropDCID) -> dict[str, list[_Part]]:
    parts: dict[str, list[_Part]] = defaultdict(list)
    for index in range(settings.get_virtual_count()):
        file, member = settings.get_virtual_filename(index), settings.get_virtual_dsetname(index)
        target = settings.get_virtual_vspace(index)
        if target.get_select_type() == h5py.h5s.SEL_NONE:
            continue
        is_numbered = "%b" in _PLACEHOLDER.findall(f"{file}/{member}")
        blocks = _block_count(dataset, target) if is_numbered else 1
        selection, needed = settings.get_virtual_srcspace(index), _count_within(target, dataset.shape)
        for block in range(blocks):
            parts[_numbered(file, block)].append(_Part(_numbered(member, block), selection, -(-needed // blocks)))
    return parts


def _is_held(part: _Part, shape: Shape | None) -> bool:
    if shape is None:
        return False
    if part.selection.get_select_type() == h5py.h5s.SEL_ALL:
        return math.prod(shape) == part.count_needed
    has_same_axes = part.selection.get_simple_extent_ndims() == len(shape)
    return has_same_axes and _count_within(part.selection, shape) >= part.count_needed


def _count_within(selection: h5py.h5s.SpaceID, shape: Shape) -> int:
    """How many of the selected elements a dataset of this shape has. A selection may be unlimited."""
    if selection.get_select_type() == h5py.h5s.SEL_ALL:
        return math.prod(shape)
    if not selection.is_regular_hyperslab():
        blocks = selection.get_select_hyper_blocklist().tolist()
        return sum(math.prod(map(_count_in_block, first, last, shape)) for first, last in blocks)
    return math.prod(map(_count_on_axis, *selection.get_regular_hyperslab(), shape))


def _count_in_block(first: int, last: int, length: int) -> int:
    return len(range(first, min(last + 1, length)))


def _count_on_axis(start: int, stride: int, count: int, block: int, length: int) -> int:
    begun = min(count, len(range(start, length, stride)))
    return begun and (begun - 1) * block + min(block, length - start - (begun - 1) * stride)


def _numbered(pattern: str, block: int) -> str:
    return _PLACEHOLDER.sub(lambda found: str(block) if found[0] == "%b" else "%", pattern)


def _block_count(dataset: h5py.Dataset, selection: h5py.h5s.SpaceID) -> int:
    """How many blocks of an unlimited selection start within the dataset. Without the first, HDF5 sees no data."""
    starts, strides, counts, _ = selection.get_regular_hyperslab()
    axis = counts.index(h5py.h5s.UNLIMITED)
    return max(1, len(range(starts[axis], dataset.shape[axis], strides[axis])))
