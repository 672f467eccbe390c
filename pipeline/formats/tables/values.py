"""Turning a table's rows into numbers, a block at a time, so that a large table takes little memory."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import numpy as np

from pipeline.formats.tables.source import Row, TableSource, cell_count, quoted
from pipeline.formats.tables.text import content, filled_width, is_number, python_spelling
from pipeline.support.dtypes import Array, DType

_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_INT64 = np.iinfo(np.int64)


def parse_values(source: TableSource) -> tuple[Array, DType]:
    """The values by row and column, and the table's type. Integers are held in the narrowest type that fits."""
    parser = _Parser(source)
    values = parser.integers()
    if values is None:
        values = parser.floats()
    parser.check_decimal_marks()
    if values.dtype.kind == "f":
        return values, values.dtype
    return values, np.dtype(np.uint64 if values.dtype == np.uint64 and int(values.max()) > _INT64.max else np.int64)


class _Parser:
    def __init__(self, source: TableSource) -> None:
        self._source = source
        self._first = next(source.rows())
        self._width = max(1, filled_width(self._first.cells))
        self._most_rows = min(source.text.count("\n"), len(source.text) // self._width) + 1
        self._has_point = self._has_comma = False

    def integers(self) -> Array | None:
        """None unless one integer type holds every cell."""
        values: Array = np.empty((self._most_rows, self._width), np.int8)
        count = low = high = 0
        for block in self._blocks(as_floats=False):
            if block.dtype.kind == "f":
                return None
            low, high = min(low, int(block.min())), max(high, int(block.max()))
            dtype = np.min_scalar_type(min(low, -high - 1) if low else high)
            if dtype.kind not in "iu":
                return None
            if dtype != values.dtype:
                earlier, values = values, np.empty(values.shape, dtype)
                values[:count] = earlier[:count]
                del earlier
            values[count : count + len(block)] = block
            count += len(block)
        return values[:count]

    def floats(self) -> Array:
        values, count = np.empty((self._most_rows, self._width)), 0
        for block in self._blocks(as_floats=True):
            values[count : count + len(block)] = block
            count += len(block)
        return values[:count]

    def check_decimal_marks(self) -> None:
        if not self._has_comma:
            return
        if self._has_point:
            other, index = next(self._cells_with("."))
            cause = f"has a comma, but another cell ({quoted(other.cells[index])}) has a point"
        elif self._source.separator != ";" and all(
            _MAYBE_THOUSANDS.fullmatch(row.cells[column]) for row, column in self._cells_with(",")
        ):
            cause = "is ambiguous: its comma may mark decimals or thousands"
        else:
            return
        remedy = "save the numbers with decimal points and without thousands separators"
        raise self._source.cell_problem(*next(self._cells_with(",")), cause, remedy)

    def _cells_with(self, mark: str) -> Iterator[tuple[Row, int]]:
        for row in self._source.rows():
            yield from ((row, column) for column, cell in enumerate(row.cells) if mark in cell)

    def _blocks(self, as_floats: bool) -> Iterator[Array]:
        for start, text in self._source.blocks(self._source.start):
            values = self._parse_plain(text, as_floats)
            if values is None:
                lines = list(map(content, text.split("\n")))
                if not any(lines):
                    continue
                values = self._parse_plain("\n".join(map(self._trimmed, filter(None, lines))), as_floats)
                if values is None:
                    rows = [self._source.row(number, line) for number, line in enumerate(lines, start) if line]
                    values = self._parse_cells(rows, as_floats)
            yield values

    def _trimmed(self, line: str) -> str:
        separator = self._source.separator
        return line.rstrip(separator).removeprefix((separator or "") * self._source.margin)

    def _parse_plain(self, text: str, as_floats: bool) -> Array | None:
        """The values at NumPy's speed, or None unless every line is a full row of plain numbers."""
        if not text or text.isspace():
            return None
        if separator := self._source.separator:
            text = text.replace(f'{separator} "', f'{separator}"')  # NumPy sees a quote only at a cell's start
        pointed = self._with_decimal_points(text)
        lines = pointed.replace("D", "e").split("\n")
        dtype = np.float64 if as_floats or any(mark in pointed for mark in ".eEnND") else np.int64
        try:
            values: Array = np.loadtxt(
                lines, dtype, comments=None, delimiter=self._source.separator, quotechar='"', ndmin=2
            )
        except (ValueError, OverflowError):
            return None
        # NumPy skips empty lines, and would join two lines at a stray quote.
        if values.shape != (len(lines) - lines.count(""), self._width):
            return None
        if dtype is np.float64:
            infinities = np.count_nonzero(np.isinf(values))
            if infinities and infinities > text.lower().count("inf"):
                return None
        elif values.min() == _INT64.min or values.max() == _INT64.max:
            return None  # before version 2.3, NumPy takes an integer that is too large through a float
        self._has_point |= "." in text
        self._has_comma |= pointed != text
        return values

    def _with_decimal_points(self, text: str) -> str:
        if self._source.separator != ",":
            return text.replace(",", ".")
        parts = text.split('"')
        inside = '"'.join(parts[1::2])
        if "," not in inside:
            return text
        parts[1::2] = inside.replace(",", ".").split('"')
        return '"'.join(parts)

    def _parse_cells(self, rows: Sequence[Row], as_floats: bool) -> Array:
        for row in rows:
            self._check_row(row)
        cells = [cell for row in rows for cell in row.cells[: self._width]]
        self._has_point |= any("." in cell for cell in cells)
        self._has_comma |= any("," in cell for cell in cells)
        if not as_floats and all(cell.lstrip("+-").isdigit() and len(cell) < 40 for cell in cells):
            integers = list(map(int, cells))
            for dtype in (np.int64, np.uint64):
                with suppress(OverflowError):
                    return np.array(integers, dtype).reshape(len(rows), -1)
        values = np.array([float(python_spelling(cell)) for cell in cells]).reshape(len(rows), -1)
        for index, column in np.argwhere(np.isinf(values)).tolist():
            if "inf" not in rows[index].cells[column].lower():
                remedy = "correct it, or write inf"
                raise self._source.cell_problem(rows[index], column, "is too large for float64", remedy)
        return values

    def _check_row(self, row: Row) -> None:
        source, first, width = self._source, self._first, filled_width(row.cells)
        for column, cell in enumerate(row.cells[: max(width, self._width)]):
            if not is_number(cell):
                raise source.bad_cell(row, column)
        if self._width < width <= len(first.cells):
            raise source.bad_cell(first, self._width)
        if width != self._width:
            remedy = "give every row the same number of cells, with nan for a missing value"
            if source.separator == ",":
                remedy += '; with decimal commas, end or separate the cells with ";"'
            cause = f"the row has {cell_count(width)}, but line {first.line} has {self._width}"
            raise source.problem(row.line, cause, remedy)
