"""Writing a compressed or 1-bit TIFF file from an array that is never whole in memory, nor is one of its pages."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import IO, Any

import numpy as np
import tifffile

from pipeline.formats.base import SlabOutput
from pipeline.formats.crew import Crew
from pipeline.formats.cutting import Box, slabs
from pipeline.formats.drafts import drafting, write_out

STRIP_BYTES = 256 << 10  # as tifffile chooses


def write_strips(temporary: Path, output: SlabOutput, options: dict[str, Any]) -> None:
    """`options` are tifffile's, with the shape and the stored type."""
    array, dtype, codec = output.array, options["dtype"], options["compression"]
    rows_axis = len(array.shape) - (3 if options["photometric"] == "rgb" else 2)
    row = array.shape[rows_axis + 1 :]
    row_size = int(np.prod(row))
    strip_rows = max(1, min(array.shape[rows_axis], STRIP_BYTES // (row_size * dtype.itemsize)))
    compress: Any = tifffile.TIFF.COMPRESSORS[tifffile.COMPRESSION[codec.upper()]] if codec else bytes

    def encoded(box: Box) -> list[bytes]:
        pages = array[box].astype(dtype, copy=False).reshape(-1, box[rows_axis].stop - box[rows_axis].start, row_size)
        if dtype == np.bool_:
            pages = np.packbits(pages, axis=-1)
        starts = range(0, pages.shape[1], strip_rows)
        return [bytes(compress(page[start : start + strip_rows].tobytes())) for page in pages for start in starts]

    boxes = slabs(array.shape, dtype.itemsize, (*[1] * rows_axis, strip_rows, *row))
    with drafting(temporary) as draft, closing(Crew()) as crew, crew.results(encoded, boxes) as groups:
        tifffile.imwrite(draft, _one_by_one(groups, draft, output.path.file), rowsperstrip=strip_rows, **options)


def _one_by_one(groups: Iterable[list[bytes]], draft: IO[bytes], path: Path) -> Iterator[bytes]:
    for strips in groups:
        yield from strips
        write_out(draft, path)
