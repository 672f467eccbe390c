"""The grammar of text tables: numbers, comments, and how a line falls into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

_NUMBER = re.compile(r"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:[ed][-+]?\d++)?|nan|inf(?:inity)?)", re.I | re.A)
_CELL_END = r"""(?="?[ ]*(?:[,;\t]|$)|[ ]+[-+.\d])"""
# A spreadsheet's errors, in any language: #SPILL!, #WERT!, #NV. It shows #### for a number too wide for its column.
_SHEET_ERROR = (
    r"#(?:n/a|div/0!|value!|ref!|name\?|num!|null!"
    rf"|(?-i:[¡¿]?[^\W\d_a-z][^\sa-z,;]*[!?]|N/[A-Z]|NV){_CELL_END}|##+(?=[,;\t]\s*[-+.\d]))"
)
# What programs write for a missing value. Such a cell is data, though it looks like a name or a comment.
_MISSING = re.compile(rf"n/?a|null|none|[-?.]|{_SHEET_ERROR}", re.I)
_COMMENT_LINE = re.compile(rf"""\s*"?(?:(?!{_SHEET_ERROR})#|%|//)""", re.I)
_TRAILING_COMMENT = re.compile(r"(?<=\s)#(?!n/a|[a-z/0]+[!?])", re.I)
_EMPTY_ROW = re.compile(r'[\s,;\x1a]*|(?=.*[,;\t])(?:[\s,;]|"")*')
_WORD = re.compile(r"""[^\s,;"']+""")
_SPACED_CELL = re.compile(r'"[^"]*"|\S+')
_SPELLINGS = str.maketrans({",": ".", "d": "e", "D": "e"})


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of the line numbered `line`, from 1."""

    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether the cell is a number, or stands for a missing one."""
    return is_number(cell) or _MISSING.fullmatch(cell) is not None


def is_comment(line: str) -> bool:
    return _COMMENT_LINE.match(line) is not None


def python_spelling(number: str) -> str:
    return number.translate(_SPELLINGS)


def content(line: str) -> str:
    """The line without its comment. A row of empty cells has no content."""
    if is_comment(line) or _EMPTY_ROW.fullmatch(line):
        return ""
    if "#" in line and (comment := _TRAILING_COMMENT.search(line)):
        before = line[: comment.start()].rstrip()
        # In a header, as in "frame #", the sign is part of a name.
        if holds_only_values(before):
            return before
    return line


def holds_only_values(text: str) -> bool:
    """Whether this is a row of data, whatever its separator."""
    words = _WORD.findall(text)
    return bool(words) and all(map(is_value, words))


def split(text: str, separator: str | None) -> list[str]:
    """The cells, without quotes or padding. The separator None stands for runs of spaces and tabs."""
    if separator is None:
        cells = _SPACED_CELL.findall(text)
    elif '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = text.split(separator)
    return [cell.strip().strip("\"'").strip() for cell in cells]


def rows_from(lines: Sequence[str], start: int, separator: str | None) -> Iterator[Row]:
    for index in range(start, len(lines)):
        if text := content(lines[index]):
            yield Row(index + 1, split(text, separator))


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)
