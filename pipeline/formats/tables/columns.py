"""An array as the named columns of a table, and their values as text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.diagnostics import Problem, listing
from pipeline.formats.base import OutputArray
from pipeline.support.dtypes import Array

SEPARATORS = {".csv": ",", ".tsv": "\t", ".txt": " "}
CELLS_A_WRITE = 1 << 16


def scalar_fields(records: Array, prefix: str = "") -> Iterator[tuple[str, Array]]:
    """A view of each scalar in the records, with a name such as "mass", "at.x" or "speed[2]"."""
    for name in records.dtype.names or ():
        for index in np.ndindex(records.dtype[name].shape):
            field = records[name][(..., *index)]
            label = prefix + name + "".join(f"[{position}]" for position in index)
            yield from scalar_fields(field, f"{label}.") if field.dtype.names else [(label, field)]


def column_blocks(output: OutputArray) -> tuple[Sequence[str], list[Array]]:
    """The header, and the columns as 2-D blocks of one type each."""
    array, names = output.array, output.columns
    if array.dtype.names is not None:
        fields = dict(scalar_fields(array.reshape(-1)))
        names, blocks = names or list(fields), [field[:, None] for field in fields.values()]
    else:
        array = np.squeeze(array) if array.ndim > 2 else array
        is_one_row = array.ndim == 1 and len(names) == array.size > 1
        blocks = [array if array.ndim == 2 else array.reshape((1, -1) if is_one_row else (-1, 1))]
    width = sum(block.shape[1] for block in blocks)
    if names and len(names) != width:
        raise Problem(
            "output-format",
            f"{output.path} has {width} columns, but {len(names)} names: {listing(names)}",
            "give one name for each column",
        )
    return names, blocks


def row_texts(block: Array, separator: str) -> list[str]:
    """Each row as text, with the fewest digits that give the same value in the block's own type."""
    if block.dtype.kind == "f" and block.itemsize < 8:
        # Read through float64, a rare shortest text such as 7.038531e-26 rounds twice, to a neighbour.
        rows = block.astype(str).tolist()
        for index, column in np.argwhere(np.array(rows, np.float64).astype(block.dtype) != block).tolist():
            rows[index][column] = repr(float(block[index, column]))
        return list(map(separator.join, rows))
    rows = (block.astype(np.uint8) if block.dtype.kind == "b" else block).tolist()
    return [separator.join(map(repr, row)) for row in rows]
