"""An output that is written box by box, in a partial file or folder."""

from __future__ import annotations

import json
import shutil
from contextlib import closing
from pathlib import Path

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath, Header, Storage
from pipeline.formats.boxes.partials import partial_for
from pipeline.formats.boxes.plain import PlainBoxes
from pipeline.formats.boxes.readers import BoxReader, FlatBox, check_box
from pipeline.formats.cutting import Box, sizes_of
from pipeline.formats.writing import check_storable
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import replacing, write_errors


class BoxWriter(BoxReader):
    """Threads and processes write different boxes at once, and can read back what has been written.

    A box starts at a multiple of `grain`, and is one grain large or ends with the array. If `chunks` is None, any box
    will do. With `reopen`, it joins the `partial` of an earlier run or of another process. A small file beside
    `partial`, with ".json" added to its name, says what it is for.
    """

    def __init__(
        self, path: DataPath, dtype: DType, shape: Shape, storage: Storage, grain: Shape, partial: Path, reopen: bool
    ) -> None:
        header = Header.of(np.dtype(dtype), shape, storage.calibration)
        check_storable(path, header.dtype, header.shape, storage)
        self.path, self.storage, self.partial = path, storage, partial
        self.header, self.dtype, self.shape = header, header.dtype, header.shape
        self._label = partial.with_name(f"{partial.name}.json")
        with write_errors(path.file):
            self.form = partial_for(path, header, storage, tuple(map(int, grain)), partial)
            purpose = repr((path.file.name, path.member, header.dtype, header.shape, storage, self.form.description))
            self._offset = self._earlier_offset(purpose) if reopen else self._create(purpose)
            self._open = self.form.open(self._offset, "r+")
        self.chunks = self._open.chunks

    def _create(self, purpose: str) -> int:
        """The label comes last, so that what a kill leaves half made is never joined."""
        self._label.unlink(missing_ok=True)
        if self.partial.is_dir():
            shutil.rmtree(self.partial)
        self.partial.unlink(missing_ok=True)  # it may be a link to a finished output, which must not change
        self.partial.parent.mkdir(parents=True, exist_ok=True)
        offset = self.form.create()
        with replacing(self._label) as label, write_errors(self.path.file):
            label.write_text(json.dumps({"purpose": purpose, "offset": offset, "length": self._length()}))
        return offset

    def _earlier_offset(self, purpose: str) -> int:
        try:
            label = json.loads(self._label.read_bytes())
            if (label["purpose"], label["length"]) == (purpose, self._length()):
                return int(label["offset"])
        except (FileNotFoundError, ValueError, TypeError, KeyError):
            pass
        cause = "is not the start of" if self.partial.exists() else "is missing, which held the start of"
        raise Problem("output-write", f"{self.partial} {cause} {self.path}", "run again without --resume")

    def _length(self) -> int | None:
        return None if self.partial.is_dir() else self.partial.stat().st_size

    def write(self, box: Box, array: Array) -> None:
        """`array` may be strided. Raises Problem."""
        check_box(box, self.shape, array)
        if array.size:
            self._open.write(box, array)

    def flat(self, box: Box, dtype: DType) -> FlatBox | None:
        return self._open.flat(box, dtype) if isinstance(self._open, PlainBoxes) else None

    def _fill(self, box: Box, out: Array) -> None:
        self._open.read_into(box, out)

    def __getitem__(self, box: Box) -> Array:
        """A box of what has been written, even after `close`."""
        out = np.zeros(sizes_of(box), self.dtype)
        with write_errors(self.path.file), closing(self.form.open(self._offset, "r")) as partial:
            partial.read_into(box, out)
        return out

    def flush(self) -> None:
        """Put the boxes written so far on disk, even after `close`."""
        with write_errors(self.path.file):
            self._open.flush()

    def close(self) -> None:
        """Stop writing, and leave `partial`."""
        self._open.close()
