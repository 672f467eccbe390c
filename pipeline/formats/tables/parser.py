"""Finding the numbers in a text table. Where a file could mean two things, it is refused, or the choice is noted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.formats.tables.gaps import check_gaps, check_skipped_without_data
from pipeline.formats.tables.heading import numbered_header, read_heading, rows_above
from pipeline.formats.tables.source import Row, TableSource, quoted
from pipeline.formats.tables.text import content, filled_width, first_word, holds_only_values, leading_empty
from pipeline.formats.tables.values import parse_values
from pipeline.support.dtypes import Array, DType

_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 1 << 16
_MOST_NOTES = 3
_QUOTED = re.compile(r'"[^"\n]*"')
_STARTS_AS_NUMBER = re.compile(r"[^\w\[]*\d")
_SPACED_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(?: \d{3})+(?:[.,]\d+)?\s*")
_POINTED_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.\d{3}\b")
_MAYBE_DECIMAL_COMMA = re.compile(r"\s*[-+]?\d+(?:,\d+(?:[eE][-+]?\d+)?)?\s*")


@dataclass(frozen=True, slots=True)
class ParsedTable:
    """The values by row and column, which may be held in a type narrower than the table's `dtype`.

    `names` has each line that could name the columns.
    """

    source: TableSource
    values: Array
    dtype: DType
    names: tuple[tuple[str, ...], ...]
    is_named: bool
    notes: tuple[Problem, ...] = ()


def parse_table(text: str, name: str, extension: str) -> ParsedTable:
    """Parse `text`, which messages call `name`. The lower-case `extension` settles what the text cannot."""
    source = TableSource(name, text)
    start = next((number for number, line in source.lines() if holds_only_values(content(line))), None)
    if start is None:
        return _table_without_data(source)
    source = replace(source, start=start)
    source = replace(source, separator=_separator(source, extension == ".tsv"))
    numbered, notes = numbered_header(source)
    if numbered and numbered.line == start:
        source = replace(source, start=next(islice(source.rows(), 1, None)).line)
    above = rows_above(source)
    source = replace(source, margin=_margin(source, above))
    values, dtype = parse_values(source)
    heading = read_heading(source, above, values.shape[1], numbered is not None)
    nearest = above[-1] if above else None
    if not heading.is_named:
        named_once = nearest is not None and len(nearest.cells) == 1
        if source.separator == "," and values.shape[1] == 2:
            _refuse_possible_decimal_commas(source, named_once)
        if source.separator is None and values.shape[1] > 1 and named_once:
            _refuse_spaced_thousands(source)
    notes += [*heading.notes, *check_gaps(source, values.shape, heading.header, nearest, extension)]
    notes += _commas_for_tabs(source, nearest) if extension == ".tsv" and values.shape[1] == 1 else []
    notes += _points_for_thousands(source) if dtype.kind == "f" and source.separator != "," else []
    return ParsedTable(source, values, dtype, heading.names, heading.is_named, tuple(notes[:_MOST_NOTES]))


def _contents(source: TableSource) -> Iterator[str]:
    return filter(None, (content(line) for _, line in source.lines(source.start)))


def _separator(source: TableSource, tab_separated: bool) -> str | None:
    sample = ""
    for line in islice(_contents(source), _SAMPLE_ROWS):
        sample += line + "\n"
        if len(sample) > _SAMPLE_CHARACTERS:
            break
    text = _QUOTED.sub("0", sample)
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


def _margin(source: TableSource, above: Sequence[Row]) -> int:
    """The number of columns on the left that are empty in every row, the header included."""
    rows = source.rows()
    margin = leading_empty(next(rows).cells)
    if above and filled_width(above[-1].cells) > 1:
        margin = min(margin, leading_empty(above[-1].cells))
    while margin and (row := next(rows, None)):
        margin = min(margin, leading_empty(row.cells))
    return margin


def _refuse_possible_decimal_commas(source: TableSource, named_once: bool) -> None:
    """Rows such as "1,5" are two columns, unless something hints at one column of decimals."""
    if not named_once and not re.search(r",0\d", source.text) and "-0," not in source.text:
        return
    if not all(map(_MAYBE_DECIMAL_COMMA.fullmatch, _contents(source))):
        return
    for row in source.rows():
        if named_once or re.match(r"0\d", row.cells[1]) or row.cells[0] == "-0":
            raise source.problem(
                row.line,
                f"{quoted(','.join(row.cells))} may be two numbers, or one with a decimal comma",
                'for two columns, put a header such as "x,y" above them; for one, write decimal points',
            )


def _refuse_spaced_thousands(source: TableSource) -> None:
    """Under a single name, rows such as "1 234" may be one column."""
    if all(map(_SPACED_THOUSANDS.fullmatch, _contents(source))):
        raise source.problem(
            source.start,
            f"{quoted(next(_contents(source)).strip())} may be several numbers, or one with spaces in it",
            "name each column, or save the numbers without thousands separators",
        )


def _commas_for_tabs(source: TableSource, header: Row | None) -> list[Problem]:
    """In a .tsv file "1,5" is one number, but two columns of integers may have been saved under the wrong name."""
    if (header and "," not in header.text) or not all("," in text for text in _contents(source)):
        return []
    cause = "is read as one number with a decimal comma, though it may be two"
    remedy = "if it is two, name the file .csv; if not, put one name above the column"
    return [source.cell_problem(next(source.rows()), 0, cause, remedy)]


def _points_for_thousands(source: TableSource) -> list[Problem]:
    """Much of Europe writes 1.234 for 1234. Semicolons hint at that, and so does 950 in the same column."""
    if not _POINTED_THOUSANDS.search(source.text):
        return []
    cells = ((row, column) for row in source.rows() for column, cell in enumerate(row.cells) if "." in cell)
    sample = list(islice(cells, _SAMPLE_ROWS))
    if not sample or not all(_POINTED_THOUSANDS.fullmatch(row.cells[column].lstrip("+-")) for row, column in sample):
        return []
    row, column = sample[0]
    neighbours = (other.cells[column].lstrip("+-") for other in islice(source.rows(), _SAMPLE_ROWS))
    if source.separator != ";" and not any(cell.isdigit() and len(cell) < 4 for cell in neighbours):
        return []
    cause = "is read with a decimal point, though the point may mark thousands"
    return [source.cell_problem(row, column, cause, "if it does, save the numbers without thousands separators")]


def _table_without_data(source: TableSource) -> ParsedTable:
    """A header alone is an empty table. More text than that means rows with a cell that is no number."""
    last = _QUOTED.sub("", ["", *islice(_contents(source), _SAMPLE_ROWS)][-1])
    source = replace(source, separator=next((mark for mark in ";\t," if mark in last), None))
    rows = list(islice(source.rows(), _SAMPLE_ROWS))
    with_digits = [row for row in rows if any(map(_STARTS_AS_NUMBER.match, row.cells))]
    if with_digits or len(rows) > 1:
        widest = [row for row in with_digits if len(row.cells) == len(rows[-1].cells)]
        row = (widest or with_digits or rows[1:])[0]
        raise source.bad_cell(row, first_word(row.cells))
    check_skipped_without_data(source, rows[0] if rows else None)
    names = tuple(rows[0].cells[: filled_width(rows[0].cells)]) if rows else ()
    values = np.empty((0, max(1, len(names))), np.float64)
    return ParsedTable(
        replace(source, start=source.text.count("\n") + 2), values, values.dtype, (names,) if names else (), bool(names)
    )
