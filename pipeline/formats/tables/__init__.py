"""Text tables: .csv, .tsv and .txt."""

from __future__ import annotations

import hashlib
import math
import threading
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import islice
from pathlib import Path

import numpy as np

from pipeline.diagnostics import Problem, listing
from pipeline.formats.base import DataPath, Format, Header, OutputArray, unreadable
from pipeline.formats.convert import changed_value, convert_into
from pipeline.formats.notes import note_once
from pipeline.formats.tables.columns import CELLS_A_WRITE, SEPARATORS, column_blocks, row_texts, scalar_fields
from pipeline.formats.tables.names import find_column, header_line
from pipeline.formats.tables.parser import ParsedTable, parse_table
from pipeline.formats.tables.source import Row
from pipeline.formats.tables.text import python_spelling
from pipeline.support.dtypes import Array, DType, Shape
from pipeline.support.files import read_text

_MOST_TABLES_KEPT = 16
_FLOAT64_EXACT_BELOW = 2.0**53


class TextTable(Format):
    """Probing a table means parsing it, so the result is kept until the table is read."""

    def __init__(self) -> None:
        self._probed: dict[tuple[Path, bytes], ParsedTable] = {}
        self._lock = threading.Lock()

    def probe(self, path: DataPath, wanted: DType | None = None) -> Header:
        table = self._table(path, keep=True)
        if wanted is not None and wanted.names is not None:
            return Header(wanted, table.values.shape[:1])
        return Header(table.dtype, _shape(table))

    def read(self, path: DataPath) -> Array:
        table = self._table(path, keep=False)
        return table.values.astype(table.dtype, copy=False).reshape(_shape(table))

    def fits(self, found: Shape, wanted: Shape) -> bool:
        return super().fits(found, wanted) or (len(found) == 1 and found[0] == math.prod(wanted))

    def read_into(self, path: DataPath, out: Array) -> None:
        table = self._table(path, keep=False)
        if out.dtype.names is None:
            _convert_columns(path, table, slice(0, table.values.shape[1]), out)
            return
        fields = dict(scalar_fields(out))
        names = max(table.names, key=lambda line: len(fields.keys() & line), default=())
        for name, field in fields.items():
            if (column := find_column(name, names)) is None:
                cause = f'it needs one column named "{name}", and has' + (
                    f": {listing(names)}" if names else " no header"
                )
                raise unreadable(path, cause, f"give it a header with the names {listing(fields)}")
            _convert_columns(path, table, slice(column, column + 1), field)

    def check_storable(self, path: DataPath, dtype: DType, shape: Shape) -> None:
        if dtype.kind == "c":
            remedy = "write real(z) and imag(z) as columns, or write a .npy or .h5 file"
            raise Problem("output-format", f"{path} cannot hold {dtype}: a table has only real numbers", remedy)
        most_axes = 1 if dtype.names else 2
        if len(shape) > most_axes and sum(size != 1 for size in shape) > most_axes:
            held = "structs" if dtype.names else "an array"
            raise Problem(
                "output-format",
                f"{path} cannot hold {held} of shape {list(shape)}: a table has only rows and columns",
                "write a .npy or .h5 file",
            )

    def write(self, temporary: Path, outputs: Sequence[OutputArray]) -> None:
        output = outputs[0]
        names, blocks = column_blocks(output)
        separator = SEPARATORS[output.path.file.suffix.lower()]
        step = max(1, CELLS_A_WRITE // max(1, sum(block.shape[1] for block in blocks)))
        with temporary.open("w", encoding="utf-8", newline="") as file:
            if names:
                file.write(header_line(names, separator) + "\n")
            for start in range(0, len(blocks[0]), step):
                parts = [row_texts(block[start : start + step], separator) for block in blocks]
                file.write("\n".join(map(separator.join, zip(*parts, strict=True))) + "\n")

    def _table(self, path: DataPath, keep: bool) -> ParsedTable:
        # Time stamps are too coarse to tell that a file has changed, and reading costs little beside parsing.
        with path.file.open("rb") as file:
            key = (path.file, hashlib.file_digest(file, "sha256").digest())
        with self._lock:
            table = self._probed.pop(key, None)
        if table is None:
            table = parse_table(read_text(path.file), str(path), path.file.suffix.lower())
            table = replace(table, source=replace(table.source, text=""))  # large, and seldom needed again
            for note in table.notes:
                note_once(note.message, note.help, key[1])
        if keep:
            with self._lock:
                self._probed[key] = table
                if len(self._probed) > _MOST_TABLES_KEPT:
                    del self._probed[next(iter(self._probed))]
        return table


def _shape(table: ParsedTable) -> Shape:
    """One column is 1-D, and so is a single row with no header."""
    rows, columns = table.values.shape
    return (rows * columns,) if columns == 1 or (rows == 1 and not table.is_named) else (rows, columns)


def _rows(path: DataPath, table: ParsedTable) -> Iterator[Row]:
    """The cells as they are written."""
    return replace(table.source, text=read_text(path.file)).rows()


def _convert_columns(path: DataPath, table: ParsedTable, columns: slice, out: Array) -> None:
    source, values = table.source, table.values[:, columns]

    def place(flat: int) -> str:
        index, column = divmod(flat, values.shape[1])
        line = next(islice(_rows(path, table), index, None)).line
        return f"line {line}, column {source.margin + columns.start + column + 1}"

    may_be_rounded = values.dtype.kind == "f" and out.dtype.kind in "iu" and out.itemsize == 8 and values.size
    if not may_be_rounded or max(values.max(), -values.min()) < _FLOAT64_EXACT_BELOW:
        convert_into(values.reshape(out.shape), out, source.name, place)
        return
    # float64 may have rounded these integers, so they are taken from the text again.
    rounded = np.isfinite(values) & (np.abs(values) >= _FLOAT64_EXACT_BELOW)
    convert_into(np.where(rounded, 0, values).reshape(out.shape), out, source.name, place)
    limits = np.iinfo(out.dtype)
    for index, row in enumerate(_rows(path, table)):
        for column in rounded[index].nonzero()[0].tolist():
            cell, flat = row.cells[columns.start + column], index * values.shape[1] + column
            exact = Decimal(python_spelling(cell))
            if exact != int(exact) or not limits.min <= exact <= limits.max:
                raise changed_value(source.name, cell, place(flat), out.dtype)
            out.flat[flat] = int(exact)


FORMAT = TextTable()
