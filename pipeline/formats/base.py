"""What every file format offers, and the records that they share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Final, NamedTuple, Protocol

from pipeline.diagnostics import Problem, did_you_mean, listing, those_of
from pipeline.formats.calibration import UNCALIBRATED, Calibration
from pipeline.formats.convert import convert_into
from pipeline.formats.cutting import Box as Box
from pipeline.formats.cutting import Sliceable, long_axes, whole_box
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import publish

DEFAULT_MEMBER = "data"
DEFLATE_BEST_RATIO = 1032


class DataPath:
    """A data file, and where it holds several arrays, the name of one.

    `text` is the file for system calls. Making a `Path` takes as long as reading a small file, so it is put off.
    """

    __slots__ = ("_file", "member", "text")

    def __init__(self, file: Path | str, member: str | None = None) -> None:
        self._file = None if isinstance(file, str) else file
        self.text: Final = str(file)
        self.member: Final = member

    @classmethod
    def parse(cls, text: str, base: Path) -> DataPath:
        """The path that `text` names from the folder `base`. A backslash separates folders too."""
        name, _, member = text.partition("::")
        return cls(base / name.replace("\\", "/"), member or None)

    @property
    def file(self) -> Path:
        if self._file is None:
            self._file = Path(self.text)
        return self._file

    def absolute(self) -> DataPath:
        return DataPath(self.file.absolute(), self.member)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DataPath) and (self.file, self.member) == (other.file, other.member)

    def __hash__(self) -> int:
        return hash((self.file, self.member))

    def __repr__(self) -> str:
        return f"DataPath({str(self.file)!r}, {self.member!r})"

    def __str__(self) -> str:
        return str(self.file) if self.member is None else f"{self.file}::{self.member}"


@dataclass(frozen=True, slots=True)
class Header:
    """The type, in native byte order, and the shape of the array in a file."""

    dtype: DType
    shape: Shape
    calibration: Calibration = field(default=UNCALIBRATED, compare=False)

    @classmethod
    def of(cls, dtype: DType, shape: Sequence[int], calibration: Calibration = UNCALIBRATED) -> Header:
        return cls(dtype.newbyteorder("="), tuple(map(int, shape)), calibration)

    @property
    def layout(self) -> Hashable:
        """All that a plan depends on. Headers themselves are equal whatever their calibrations."""
        return (self, self.calibration) if self.calibration else self

    def slice(self, axis: int) -> Header:
        shape = self.shape[:axis] + self.shape[axis + 1 :]
        return Header(self.dtype, shape, self.calibration.without(axis, len(self.shape)))


@dataclass(frozen=True, slots=True)
class Extent:
    """An array that lies in a file as plain bytes in C order. `dtype` has the file's byte order."""

    offset: int
    dtype: DType
    shape: Shape
    calibration: Calibration = field(default=UNCALIBRATED, compare=False)

    @property
    def header(self) -> Header:
        return Header.of(self.dtype, self.shape, self.calibration)

    @property
    def end(self) -> int:
        return self.offset + math.prod(self.shape) * self.dtype.itemsize

    def slice(self, index: int) -> Extent:
        """The part at `index` along the first axis."""
        step = math.prod(self.shape[1:]) * self.dtype.itemsize
        return Extent(self.offset + index * step, self.dtype, self.shape[1:])


class Storage(NamedTuple):
    """How an array is to be written. With no `compression`, the format chooses."""

    calibration: Calibration = UNCALIBRATED
    compression: str | None = None


PLAIN = Storage()


class OutputArray(NamedTuple):
    """An array to be written, with the names of its columns if it goes into a table."""

    path: DataPath
    array: Array
    columns: Sequence[str] = ()
    storage: Storage = PLAIN

    @property
    def by_slabs(self) -> SlabOutput:
        return SlabOutput(self.path, self.array, self.storage)


class SlabOutput(NamedTuple):
    """An array to be written, of which only a slab at a time may be held."""

    path: DataPath
    array: Sliceable
    storage: Storage = PLAIN


class OpenArray(NamedTuple):
    """An open file that gives any box of its array, to any thread. `chunks` is the shape that it decodes at once."""

    read: Callable[[Box], Array]
    close: Callable[[], None] = lambda: None
    chunks: Shape | None = None


class PendingOutput(Protocol):
    """Something temporary that is to take the place of `path`. Methods raise OSError."""

    path: str
    temporary: str

    def flush(self) -> None: ...

    def rename(self) -> None: ...

    def discard(self) -> None: ...


class Format(ABC):
    """A file format. Methods may let a library's exceptions out: the callers make problems of them."""

    # A file is one array, and what is written around its elements follows from their type and shape alone.
    has_templates = False
    has_members = False  # writing one array keeps the others that the file holds
    holds_calibration = False
    is_stack_final = True  # what `create_stack` makes needs nothing more than its slices
    compressions: tuple[str, ...] = ("none",)

    @abstractmethod
    def probe(self, path: DataPath, wanted: DType | None = None) -> Header | None:
        """What the file holds, or None if it does not say. A table's shape hangs on the type `wanted`."""

    @abstractmethod
    def read(self, path: DataPath) -> Array:
        """The array as the file holds it, in either byte order."""

    @abstractmethod
    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        """Write the outputs of one file: several only in a format with members."""

    def write_by_slabs(self, temporary: Path, outputs: Sequence[SlabOutput]) -> None:
        """The same. Unless a format knows better, the arrays are held whole."""
        whole = [OutputArray(path, array[whole_box(array.shape)], (), storage) for path, array, storage in outputs]
        self.write(temporary, whole)

    def is_plain(self, dtype: DType, storage: Storage) -> bool:
        """Whether such an array is written as plain bytes, in a file that `lay_out` can make."""
        return False

    def stored_dtype(self, dtype: DType) -> DType:
        """The type of those bytes."""
        return dtype

    def lay_out(self, path: DataPath, file: Path, header: Header) -> int:
        """Make the empty `file` what `write` would make of zeros, without writing those. Returns their offset."""
        return self.create_stack(path, file, header).offset

    def complete(self, file: Path, array: Sliceable) -> None:
        """Add to such a file, which now holds `array`, whatever its header says of the values."""
        return

    def replaces_all(self, path: DataPath, storage: Storage) -> bool:
        """Whether nothing of the file that is at `path` would be kept."""
        return not (self.has_members and path.file.exists())

    def extent(self, path: DataPath, wanted: Header | None = None) -> Extent | None:
        """Where the array lies, if it lies there as plain bytes. Raw files hold whatever is `wanted`."""
        return None

    def fits(self, found: Shape, wanted: Shape) -> bool:
        return long_axes(found) == long_axes(wanted)

    def read_into(self, path: DataPath, out: Array) -> None:
        """Fill `out`, whose shape fits, from a file that has no plain extent."""
        convert_into(self.read(path), out, str(path))

    def open_array(self, path: DataPath) -> OpenArray:
        """Open a file that has no plain extent."""
        return OpenArray(self.read(path).__getitem__)

    def files_behind(self, path: DataPath) -> Iterable[Path]:
        """The files that a read is sent on to."""
        return ()

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        """Refuse an array that the format cannot hold."""
        return

    def check_storage(self, path: DataPath, shape: Shape, storage: Storage) -> None:
        """Refuse a compression, or axes, that the format cannot have."""
        if storage.compression not in (None, *self.compressions):
            choices = " or ".join(f'"{name}"' for name in self.compressions)
            remedy = "write a .zarr, .tif or .h5 file, or " + (f"use {choices}" if choices else "leave it out")
            raise Problem("output-format", f'{path} cannot have compression = "{storage.compression}"', remedy)

    def pending_folder(self, path: DataPath) -> PendingOutput | None:
        """For a format whose outputs are folders: a new, empty one to `write` in."""
        return None

    def create_stack(self, path: DataPath, partial: Path, header: Header) -> Extent:
        """Make `partial` a whole file of zeros, so that slices can be written as plain bytes."""
        raise Problem(
            "output-format", f"{path} cannot be written slice by slice", "gather the slices in a .npy, .tif or .h5 file"
        )

    def publish_stack(self, path: DataPath, partial: Path) -> None:
        publish(partial, path.file)


def unreadable(path: DataPath, cause: str, remedy: str = "") -> Problem:
    remedy = remedy or "copy or save the file again, and check that its extension matches its contents"
    return Problem("input-format", f"cannot read {path}: {cause}", remedy)


def check_length(path: DataPath, needed: int, held: int) -> None:
    if needed > held:
        raise unreadable(
            path,
            f"it is truncated: its header calls for {needed:,} bytes, but it holds {held:,}",
            "copy or save the file again; it may still have been being written",
        )


def check_numbers(path: DataPath, dtype: DType) -> None:
    """Refuse text, dates and other things that no buffer can hold."""
    if dtype.names is None and dtype.kind not in "biufc":
        raise unreadable(path, f"it holds {dtype}, not numbers", "save an array of a numeric type")


def choose_member(path: DataPath, names: Sequence[str]) -> str:
    """The member that `path` names, or the file's only one."""
    if path.member in names:
        return str(path.member)
    if path.member is not None:
        remedy = did_you_mean(path.member, names, those_of("it", "arrays", names))
        raise Problem("input-missing", f'{path.file} has no array "{path.member}"', remedy)
    if not names:
        raise unreadable(path, "it holds no array", "save an array in it")
    if len(names) > 1:
        raise unreadable(
            path, f"it holds {len(names)} arrays: {listing(names)}", f'pick one, as in "{path.file.name}::{names[0]}"'
        )
    return names[0]
