"""The grammar of text tables: numbers, comments, and how a line falls into cells."""

from __future__ import annotations

import csv
import re
from collections.abc import Sequence

_NUMBER = re.compile(r"[-+]?(?:(?:\d++[.,]?\d*+|[.,]\d++)(?:[ed][-+]?\d++)?|nan|inf(?:inity)?)", re.I | re.A)
_CELL_END = r"""(?="?[ ]*(?:[,;\t]|$)|[ ]+[-+.\d])"""
# The errors that no comment resembles: #SPILL!, #ИМЯ?, #N/D. A number too wide for its column shows as ####.
_SHEET_ERROR = (
    r"#(?:n/a|div/0!|value!|ref!|name\?|num!|null!"
    rf"|(?-i:[¡¿]?[^\W\d_a-z][^\sa-z,;]*[!?]|[^\W\d_a-z]/[^\W\d_a-z]|NV|YOK|BRAK|SAKNAS){_CELL_END}|##+(?=[,;\t]\s*[-+.\d]))"
)
# What programs write for a missing value. Such a cell is data, though it looks like a name or a comment.
# Letter case tells NA from sodium and from nanoamperes. LibreOffice translates the word of its Err:502.
_MISSING = re.compile(
    rf"(?-i:NA|na)|<na>|n/a|null|none|--?|[?.]|[-+]?(?:∞|nan\(\w*\))|[^\W\d]+:[57]\d\d|{_SHEET_ERROR}", re.I
)
_COMMENT_LINE = re.compile(rf"""\s*"?(?:(?!{_SHEET_ERROR})#|%|//)""", re.I)
_TRAILING_COMMENT = re.compile(rf"(?<=\s)(?!{_SHEET_ERROR}|#[a-z/0]+[!?])#", re.I)
_MARKED_CELL = re.compile(r"#[^\s,;]+(?= *(?:[,;\t]|$))")
# A number among signs, as in <0.1, $5, R$5 and 12%, or a truth value.
_DRESSED_VALUE = re.compile(
    r"(?!'=)[^\w\[]*\d|[^\W\d]{1,3}(?:\$|[^\w\0-\x7f])+[-+]?\d[-+\d.,eE]*$"
    r"|#{3,}$|\*+$|(?:TRUE|FALSE|True|False|true|false)$"
)
_EMPTY_ROW = re.compile(r'[\s,;\x1a]*|(?=.*[,;\t])(?:[\s,;]|"")*')
_WORD = re.compile(r"""[^\s,;"']+""")
_SPACED_CELL = re.compile(r'(?:"[^"]*")+|\S+')
_SPELLINGS = str.maketrans({",": ".", "d": "e", "D": "e"})
_FOREIGN_DIGIT = re.compile(r"[^\D0-9]")
_FOREIGN_SIGNS = {
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212\ufe63\uff0d", "-"),
    **dict.fromkeys("\u061c\u200b\u200e\u200f\u202a\u202b\u202c\u2060\ufeff", ""),  # marks that do not show
    "\N{ARABIC DECIMAL SEPARATOR}": ".",
    "\N{FULLWIDTH FULL STOP}": ".",
    "\N{FULLWIDTH PLUS SIGN}": "+",
}


def in_ascii_notation(text: str) -> str:
    """The text with ASCII's digits and signs in place of other scripts' and of typographic ones."""
    if text.isascii():
        return text
    for foreign, plain in _FOREIGN_SIGNS.items():
        text = text.replace(foreign, plain)
    for digit in set(_FOREIGN_DIGIT.findall(text)):
        text = text.replace(digit, str(int(digit)))
    return text


def is_number(cell: str) -> bool:
    return _NUMBER.fullmatch(cell) is not None


def is_value(cell: str) -> bool:
    """Whether the cell is a number, or stands for a missing one."""
    return is_number(cell) or _MISSING.fullmatch(cell) is not None


def resembles_value(cell: str) -> bool:
    """Whether the cell may stand where a number was meant."""
    return is_value(cell) or _DRESSED_VALUE.match(cell) is not None or resembles_sheet_error(cell)


def resembles_sheet_error(cell: str) -> bool:
    """In every language an error is "#" and one word, in capitals or with "!" or "?" at its end."""
    word = cell[1:].lstrip("¡¿")
    if not cell.startswith("#") or len(word) < 2 or " " in word or is_number(word):
        return False
    if not word[0].isalpha():
        # Read in the wrong code page, a Cyrillic letter may look like a sign.
        return not word.strip("#") or (not word[0].isascii() and word[-1] in "!?")
    return word == word.upper() or (word[-1] in "!?" and not word[0].islower())


def is_comment(line: str) -> bool:
    return _COMMENT_LINE.match(line) is not None


def python_spelling(number: str) -> str:
    return number.translate(_SPELLINGS)


def content(line: str) -> str:
    """The line without its comment. A row of empty cells has no content."""
    if is_comment(line) or _EMPTY_ROW.fullmatch(line):
        return ""
    if "#" in line and (comment := _TRAILING_COMMENT.search(line)):
        before, cell = line[: comment.start()], _MARKED_CELL.match(line, comment.start())
        if cell and before.rstrip(" ").endswith((",", ";", "\t")) and resembles_sheet_error(cell[0]):
            return line
        # In a header, as in "frame #", the sign is part of a name.
        if holds_only_values(before):
            return before.rstrip()
    return line


def holds_only_values(text: str) -> bool:
    """Whether this is a row of data, whatever its separator."""
    return _WORD.search(text) is not None and all(
        is_value(word[0]) or resembles_sheet_error(word[0]) for word in _WORD.finditer(text)
    )


def split(text: str, separator: str | None) -> list[str]:
    """The cells, without quotes or padding. The separator None stands for runs of spaces and tabs."""
    if separator is None:
        cells = [_unquoted(cell) for cell in _SPACED_CELL.findall(text)]
    elif '"' in text and len(text) < csv.field_size_limit():
        cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    else:
        cells = [_unquoted(cell.strip()) for cell in text.split(separator)]
    return [_without_apostrophes(cell.strip()) for cell in cells]


def _unquoted(cell: str) -> str:
    return cell[1:].removesuffix('"').replace('""', '"') if cell.startswith('"') else cell


def _without_apostrophes(cell: str) -> str:
    """They quote a cell, or one at its start marks it as text for a spreadsheet. "'=1" keeps it, to stay a name."""
    return cell[1:].removesuffix("'").strip() if cell.startswith("'") and not cell.startswith("'=") else cell


def filled_width(cells: Sequence[str]) -> int:
    """The number of cells up to the last one that is not empty."""
    return next((count for count in range(len(cells), 0, -1) if cells[count - 1]), 0)


def leading_empty(cells: Sequence[str]) -> int:
    return next((index for index, cell in enumerate(cells) if cell), 0)


def first_word(cells: Sequence[str]) -> int:
    """The index of the first cell that is not a number."""
    return next((index for index, cell in enumerate(cells) if not is_number(cell)), 0)
