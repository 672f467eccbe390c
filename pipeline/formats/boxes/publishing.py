"""Turning partial outputs into finished ones. The partials stay as they are, so that a run can still resume."""

from __future__ import annotations

import errno
import math
import os
import shutil
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from pipeline.formats.base import DataPath, Storage
from pipeline.formats.boxes.writer import BoxWriter
from pipeline.formats.cutting import whole_box
from pipeline.formats.registry import format_of
from pipeline.formats.writing import Saving
from pipeline.support.dtypes import DType, Shape
from pipeline.support.files import Replacement, write_errors

_HEADER_BYTES = 1 << 16


def publish(writers: Sequence[BoxWriter], saving: Saving) -> None:
    """Add each writer's finished file or folder to `saving`, after any small outputs. The writers may be closed."""
    for writer in writers:
        with write_errors(writer.path.file):
            if writer.form.is_in_place:
                saving.add(file := _Adopted(writer.path.text))
                file.adopt(writer.partial)
            else:
                saving.write([(writer.path, writer[whole_box(writer.shape)])], {}, {writer.path: writer.storage})


def disk_bytes(path: DataPath, dtype: DType, shape: Shape, storage: Storage) -> int:
    """The most that an output needs at once, its partial included."""
    plain = math.prod(shape) * np.dtype(dtype).itemsize + _HEADER_BYTES
    return plain if format_of(path).is_plain(np.dtype(dtype), storage) else 2 * plain


class _Adopted(Replacement):
    """A replacement that is another name for a partial file."""

    _is_the_partial = False

    def adopt(self, partial: Path) -> None:
        self.create()
        if not self.is_stream:
            os.unlink(self.temporary)
            try:
                os.link(partial, self.temporary)
                return
            except OSError as error:
                if error.errno != errno.EXDEV:  # some file systems have no links
                    self.temporary, self._is_the_partial = str(partial), True
                    return
        with partial.open("rb") as source, open(self.temporary, "wb") as target:
            shutil.copyfileobj(source, target)

    def discard(self) -> None:
        # A rename leaves both names if they are of one file, as when an output is published again.
        if not (self.is_stream or self._is_the_partial):
            with suppress(OSError):
                os.unlink(self.temporary)
