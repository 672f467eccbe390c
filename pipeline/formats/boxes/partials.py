"""The forms that an output has while its boxes are written."""

from __future__ import annotations

from pathlib import Path
from typing import Literal, Protocol

from pipeline.formats import npy
from pipeline.formats.base import DataPath, Extent, Header, Storage
from pipeline.formats.boxes.fortran import FortranBoxes
from pipeline.formats.boxes.plain import PlainBoxes
from pipeline.formats.boxes.runs import Runs
from pipeline.formats.cutting import Box, whole_box
from pipeline.formats.registry import family_of, format_of
from pipeline.support.dtypes import Array, Shape

LEAST_FORTRAN_RUN = 4 << 10  # with shorter runs of bytes, it is quicker to transpose at the end


class OpenPartial(Protocol):
    chunks: Shape | None

    def read_into(self, box: Box, out: Array) -> None: ...

    def write(self, box: Box, array: Array) -> None: ...

    def flush(self) -> None: ...

    def close(self) -> None: ...


class PartialForm(Protocol):
    """Methods raise OSError."""

    is_in_place: bool  # it has the output's own format, and is not just where the values are gathered
    description: str  # equal only for forms that can join one another

    def create(self) -> int:
        """Returns what `open` needs: the offset of plain bytes."""

    def open(self, offset: int, mode: Literal["r", "r+"]) -> OpenPartial: ...


def partial_for(path: DataPath, header: Header, storage: Storage, grain: Shape, partial: Path) -> PartialForm:
    """Touches no file."""
    grain = tuple(max(1, min(step, size)) for step, size in zip(grain, header.shape, strict=True))
    family = family_of(path)
    if family == "zarr_store":
        from pipeline.formats.boxes.zarr_chunks import ZarrForm, chunks_within

        if (chunks := chunks_within(header, grain)) is not None:
            return ZarrForm(path, header, storage, chunks, partial)
    if family == "nifti":
        runs = Runs(Extent(0, header.dtype, header.shape[::-1]), whole_box(grain[::-1]))
        if runs.length >= LEAST_FORTRAN_RUN or grain == header.shape:
            return _FortranForm(path, header, partial, grain)
    return _PlainForm(path, header, partial, format_of(path).is_plain(header.dtype, storage))


class _PlainForm:
    """Plain bytes, in the output's own format or else in a .npy file."""

    def __init__(self, path: DataPath, header: Header, partial: Path, is_in_place: bool) -> None:
        self.is_in_place = is_in_place
        self.description = "in place" if is_in_place else "gathered"
        self._path, self._header, self._partial = path, header, partial
        self._format = format_of(path) if is_in_place else npy.FORMAT

    def create(self) -> int:
        self._partial.touch(exist_ok=False)
        return self._format.lay_out(self._path, self._partial, self._header)

    def open(self, offset: int, mode: Literal["r", "r+"]) -> OpenPartial:
        extent = Extent(offset, self._format.stored_dtype(self._header.dtype), self._header.shape)
        return PlainBoxes(self._path, self._partial, extent, mode)


class _FortranForm(_PlainForm):
    def __init__(self, path: DataPath, header: Header, partial: Path, grain: Shape) -> None:
        super().__init__(path, header, partial, is_in_place=True)
        self._grain = grain

    def open(self, offset: int, mode: Literal["r", "r+"]) -> OpenPartial:
        extent = Extent(offset, self._format.stored_dtype(self._header.dtype), self._header.shape[::-1])
        opened = FortranBoxes(self._path, self._partial, extent, mode)
        opened.chunks = self._grain  # a slab of a box would have far shorter runs
        return opened
