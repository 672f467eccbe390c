"""Finding the numbers in a text table. Where a file could mean two things, it is refused."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice, pairwise

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.dtypes import Array
from pipeline.formats.table_text import (
    Row,
    content,
    filled_width,
    holds_only_values,
    is_comment,
    is_number,
    is_value,
    python_spelling,
    rows_from,
    split,
)

_SAMPLE_ROWS = 100
_STARTS_AS_NUMBER = re.compile(r"[-+]?[.,]?\d")
_DRESSED_VALUE = re.compile(r"[-+<>≤≥~=($€£¥ ]*[.,]?\d|Err:\d|#{3,}$|(?:TRUE|FALSE|True|False)$")
_SPACED_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d+)?\s*")
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}(?:[.,'\s]\d{3})+(?:[.,]\d+)?")
_MAYBE_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+(?:,\d+(?:[eE][-+]?\d+)?)?\s*")
_NOT_A_HEADER = 'if that line is a title or a header, start it with "#"'


@dataclass(frozen=True, slots=True)
class Source:
    """A table's text. Its data starts at `lines[start]`, after `margin` columns that are wholly empty."""

    name: str
    lines: Sequence[str]
    start: int
    separator: str | None
    margin: int = 0

    def rows(self) -> Iterator[Row]:
        for row in rows_from(self.lines, self.start, self.separator):
            yield Row(row.line, row.cells[self.margin :]) if self.margin else row

    def problem(self, line: int, cause: str, remedy: str) -> Problem:
        return Problem("input-format", f"{self.name}, line {line}: {cause}", remedy)

    def cell_problem(self, row: Row, column: int, cause: str, remedy: str) -> Problem:
        cell = row.cells[column] if column < len(row.cells) else ""
        quoted = f' ("{_shortened(cell)}")' if cell else ""
        return self.problem(row.line, f"column {self.margin + column + 1}{quoted} {cause}", remedy)


@dataclass(frozen=True, slots=True)
class Table:
    """The values by row and column, and the columns' names if there is a header."""

    source: Source
    names: tuple[str, ...]
    values: Array


def parse_table(text: str, name: str, extension: str) -> Table:
    """Parse `text`, which messages call `name`. The lower-case `extension` settles what the text cannot."""
    lines = text.replace("\N{MINUS SIGN}", "-").split("\n")
    start = next((index for index, line in enumerate(lines) if holds_only_values(content(line))), len(lines))
    if start == len(lines):
        return _table_without_data(name, lines)
    sample = list(islice(filter(None, map(content, islice(lines, start, None))), _SAMPLE_ROWS))
    source = Source(name, lines, start, _separator(sample, extension == ".tsv"))
    values = _parse_clean(lines[start:], source.separator)
    if values is None:
        values = _parse_clean(_tidied(source), source.separator)
    if values is None:
        source = replace(source, margin=_margin(source))
        values = _parse_untidy(source)
    names = _names(source, values.shape[1])
    if source.separator == "," and values.shape[1] == 2 and not names:
        _refuse_possible_decimal_commas(source)
    if source.separator is None and values.shape[1] > 1 and not names:
        _refuse_spaced_thousands(source)
    if values.shape[1] == 1 and extension != ".txt":
        _refuse_gaps_in_column(source, len(values), is_named=bool(names))
    return Table(source, names, values)


def _separator(sample: Sequence[str], tab_separated: bool) -> str | None:
    text = re.sub(r'"[^"\n]*"', "0", "\n".join(sample))
    # A no-break space groups thousands: such a line must stay one cell, to be refused.
    if ";" in text or ("\t" not in text and re.search(r"\d[\xa0\u202f]\d{3}", text)):
        return ";"
    if "," in text:
        # A decimal comma has a digit on each side, and no other comma or point in its number.
        could_be_decimal = not re.search(r",(?!\d)|(?<!\d),|,\d++[.,]", text)
        has_other_gaps = re.search(r"\S[ \t]+\S", text) is not None
        if not (could_be_decimal and (has_other_gaps or tab_separated)):
            return ","
    # Several tabs in a row may align columns or enclose an empty cell: taking each as a separator is safe.
    return "\t" if "\t" in text and (tab_separated or not re.search(r"\S +\S", text)) else None


def _tidied(source: Source) -> list[str]:
    """The rows without comments and trailing separators, and with points for plain decimal commas."""
    rows = filter(None, map(content, source.lines[source.start :]))
    text = "\n".join(row.rstrip(source.separator) for row in rows)
    if source.separator == ";" and "." not in text:
        text = text.replace(",", ".")
    return text.split("\n")


def _parse_clean(body: Sequence[str], separator: str | None) -> Array | None:
    """The values at NumPy's speed, or None if the rows hold anything but plain numbers."""
    text = "".join(body)
    dtype = np.float64 if any(mark in text for mark in ".eEnN") else np.int64
    try:
        values: Array = np.loadtxt(body, dtype, comments=None, delimiter=separator, ndmin=2)
    except (ValueError, OverflowError):
        return None
    if dtype is np.float64:
        infinities = np.count_nonzero(np.isinf(values))
        overflowed = infinities > 0 and infinities > text.lower().count("inf")
    else:
        # Before version 2.3, NumPy takes an integer that is too large through a float.
        overflowed = values.min() == np.iinfo(np.int64).min or values.max() == np.iinfo(np.int64).max
    return None if overflowed else values


def _margin(source: Source) -> int:
    """The number of columns on the left that are empty in every row, the header included."""
    header = _line_above(source)
    rows = rows_from(source.lines, source.start, source.separator)
    margin = _leading_empty(next(rows).cells)
    if margin and header and filled_width(header.cells) > 1:
        margin = min(margin, _leading_empty(header.cells))
    return min([margin, *(_leading_empty(row.cells) for row in rows)]) if margin else 0


def _leading_empty(cells: Sequence[str]) -> int:
    return next((index for index, cell in enumerate(cells) if cell), 0)


def _parse_untidy(source: Source) -> Array:
    rows = list(source.rows())
    widths = [filled_width(row.cells) for row in rows]
    for row, width in zip(rows, widths, strict=True):
        _check_row(source, row, width, rows[0], widths[0])
    cells = [cell for row in rows for cell in row.cells[: widths[0]]]
    _check_decimal_marks(source, rows, cells)
    if all(cell.lstrip("+-").isdigit() and len(cell) < 40 for cell in cells):
        integers = list(map(int, cells))
        for dtype in (np.int64, np.uint64):
            with suppress(OverflowError):
                return np.array(integers, dtype).reshape(len(rows), -1)
    values = np.array([float(python_spelling(cell)) for cell in cells]).reshape(len(rows), -1)
    for index, column in np.argwhere(np.isinf(values)).tolist():
        if "inf" not in rows[index].cells[column].lower():
            raise source.cell_problem(rows[index], column, "is too large for float64", "correct it, or write inf")
    return values


def _check_row(source: Source, row: Row, width: int, first: Row, first_width: int) -> None:
    for column, cell in enumerate(row.cells[: max(width, first_width)]):
        if not is_number(cell):
            raise _bad_cell(source, row, column)
    if width > first_width and len(first.cells) >= width:
        raise _bad_cell(source, first, first_width)
    if width != first_width:
        remedy = "give every row the same number of cells, with nan for a missing value"
        if source.separator == ",":
            remedy += '; with decimal commas, end or separate the cells with ";"'
        raise source.problem(row.line, f"the row has {_cells(width)}, but line {first.line} has {first_width}", remedy)


def _bad_cell(source: Source, row: Row, column: int) -> Problem:
    cell = row.cells[column] if column < len(row.cells) else ""
    if not cell or is_value(cell):
        cause = "is not a number" if cell else "is empty"
        return source.cell_problem(row, column, cause, "write a number there, or nan for a missing value")
    if _GROUPED_DIGITS.fullmatch(cell):
        remedy = "save the numbers without thousands separators"
    else:
        remedy = 'a table holds only numbers below its header: correct the cell, or start the line with "#"'
    return source.cell_problem(row, column, "is not a number", remedy)


def _check_decimal_marks(source: Source, rows: Sequence[Row], cells: Sequence[str]) -> None:
    with_comma = [cell for cell in cells if "," in cell]
    if not with_comma:
        return
    with_point = next((cell for cell in cells if "." in cell), None)
    if with_point is not None:
        cause = f'has a comma, but another cell ("{_shortened(with_point)}") has a point'
    elif source.separator != ";" and all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
        cause = "is ambiguous: its comma may mark decimals or thousands"
    else:
        return
    row = next(row for row in rows if with_comma[0] in row.cells)
    remedy = "save the numbers with decimal points and without thousands separators"
    raise source.cell_problem(row, row.cells.index(with_comma[0]), cause, remedy)


def _line_above(source: Source) -> Row | None:
    """The nearest line above the data that is neither empty nor a comment."""
    above = list(rows_from(source.lines[: source.start], 0, source.separator))
    return above[-1] if above else None


def _names(source: Source, width: int) -> tuple[str, ...]:
    """The header's names. Refuses a line above the data that may be a damaged row of it."""
    names: tuple[str, ...] = ()
    above = list(rows_from(source.lines[: source.start], 0, source.separator))
    for row in reversed(above):
        cells = row.cells[source.margin : filled_width(row.cells)]
        if not any(row.cells) or _may_be_data(cells, width, above_header=bool(names)):
            raise _damaged_row(source, Row(row.line, cells))
        if len(cells) == width and not any(map(is_number, cells)):
            # With numbers in it, a line between the header and the data is no title.
            if not names and row is not above[-1] and any(map(is_number, above[-1].cells)):
                raise _damaged_row(source, above[-1])
            # A line of units may stand below the names.
            is_better = not names or (width > 1 and source.separator is not None and all(cells))
            names = tuple(cells) if is_better else names
        elif row is above[-1]:
            _refuse_header_of_other_width(source, row, len(cells), width)
    return names or _names_in_comment(source, width)


def _damaged_row(source: Source, row: Row) -> Problem:
    problem = _bad_cell(source, row, _first_word(row))
    return Problem(problem.code, problem.message, f"write a number there, or nan; {_NOT_A_HEADER}")


def _first_word(row: Row) -> int:
    return next((column for column, cell in enumerate(row.cells) if not is_number(cell)), 0)


def _may_be_data(cells: Sequence[str], width: int, above_header: bool) -> bool:
    filled = [cell for cell in cells if cell]
    numbers = sum(map(is_number, filled))
    if 2 * numbers > len(filled):
        return True
    if above_header:
        return len(cells) == width and is_number(cells[0])
    if len(cells) == width:
        return numbers > 0 or all(map(_DRESSED_VALUE.match, filled))
    return numbers > 0 and 2 * numbers == len(filled) and is_number(filled[0])


def _refuse_header_of_other_width(source: Source, header: Row, count: int, width: int) -> None:
    first = next(source.rows())
    is_prose = ", " in source.lines[header.line - 1] and ", " not in source.lines[source.start]
    if source.separator is None or count < 2 or is_prose:
        return
    if width < count <= len(first.cells):
        raise _bad_cell(source, first, width)
    raise source.problem(
        header.line,
        f"the header has {count} names, but line {first.line} has {_cells(width)}",
        f'name each column once, and separate cells with ";" if they have decimal commas; {_NOT_A_HEADER}',
    )


def _names_in_comment(source: Source, width: int) -> tuple[str, ...]:
    """The header as numpy.savetxt writes it: in a comment just above the data."""
    if source.start == 0 or not is_comment(source.lines[source.start - 1]):
        return ()
    cells = split(source.lines[source.start - 1].lstrip("#%/ "), source.separator)
    return tuple(cells) if len(cells) == width and not any(map(is_number, cells)) else ()


def _refuse_possible_decimal_commas(source: Source) -> None:
    """Rows such as "1,5" are two columns, unless something hints at one column of decimals."""
    header = _line_above(source)
    named_once = header is not None and len(header.cells) == 1
    body = source.lines[source.start :]
    text = "\n".join(body)
    if not named_once and not re.search(r",0\d", text) and "-0," not in text:
        return
    if not all(map(_MAYBE_DECIMAL_COMMA.fullmatch, filter(None, map(content, body)))):
        return
    for row in source.rows():
        if named_once or re.match(r"0\d", row.cells[1]) or row.cells[0] == "-0":
            raise source.problem(
                row.line,
                f'"{_shortened(",".join(row.cells))}" may be two numbers, or one with a decimal comma',
                'for two columns, put a header such as "x,y" above them; for one, write decimal points',
            )


def _refuse_spaced_thousands(source: Source) -> None:
    """Under a single name, rows such as "1 234" may be one column."""
    header = _line_above(source)
    rows = filter(None, map(content, source.lines[source.start :]))
    if header and len(header.cells) == 1 and all(map(_SPACED_THOUSANDS.fullmatch, rows)):
        raise source.problem(
            source.start + 1,
            f'"{_shortened(source.lines[source.start].strip())}" may be several numbers, or one with spaces in it',
            "name each column, or save the numbers without thousands separators",
        )


def _refuse_gaps_in_column(source: Source, count: int, is_named: bool) -> None:
    """A spreadsheet saves an empty cell of a single column as an empty line."""
    header = _line_above(source) if is_named else None
    follows_header = header is None or header.line == source.start
    if follows_header and not any(map(content, source.lines[source.start + count :])):
        return
    numbers = ([header.line] if header else []) + [row.line for row in source.rows()]
    # Line ends converted twice leave an empty line after every row.
    if len(numbers) > 2 and all(after - before == 2 for before, after in pairwise(numbers)):
        return
    for index in range(numbers[0], numbers[-1]):
        if not content(source.lines[index]) and not is_comment(source.lines[index]):
            raise source.problem(
                index + 1,
                "the line is empty, which in a table of one column may be a missing value",
                "write nan for a missing value, or delete the line",
            )


def _table_without_data(name: str, lines: Sequence[str]) -> Table:
    """A header alone is an empty table. More text than that means rows with a cell that is no number."""
    texts = list(filter(None, map(content, lines)))
    separator = next((mark for mark in ";\t," if texts and mark in texts[-1]), None)
    source = Source(name, lines, 0, separator)
    rows = list(source.rows())
    with_digits = [row for row in rows if any(map(_STARTS_AS_NUMBER.match, row.cells))]
    if with_digits or len(rows) > 1:
        widest = [row for row in with_digits if len(row.cells) == len(rows[-1].cells)]
        row = (widest or with_digits or rows[1:])[0]
        raise _bad_cell(source, row, _first_word(row))
    names = tuple(rows[0].cells[: filled_width(rows[0].cells)]) if rows else ()
    return Table(replace(source, start=len(lines)), names, np.empty((0, max(1, len(names))), np.float64))


def _cells(count: int) -> str:
    return "1 cell" if count == 1 else f"{count} cells"


def _shortened(cell: str) -> str:
    return cell if len(cell) <= 40 else f"{cell[:37]}..."
