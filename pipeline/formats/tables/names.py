"""Writing a table's header, so that a spreadsheet shows each name as text and the table reads back."""

from __future__ import annotations

import re
from collections.abc import Sequence

from pipeline.formats.tables.heading import stands_for_value
from pipeline.formats.tables.text import in_ascii_notation, is_comment

_LINE_BREAK = re.compile(r"[\0-\x08\n-\x1f\x85\u2028\u2029]+")
# A spreadsheet may split at another separator than ours, so a cell can start after any of them.
_FORMULA_START = re.compile(r"""^(?=[\t'])|(?:^|(?<=[,;\t]))(?=[\s"]*[-+=@\uff0b\uff0d\uff1d\uff20])""")


def header_line(names: Sequence[str], separator: str) -> str:
    texts = [_LINE_BREAK.sub(" ", name) for name in names]
    cells = [_FORMULA_START.sub("'", text) for text in texts]
    # A single column shows no separator, and is then read as if spaces were one.
    needs_quotes = re.compile(r'[,;\t" ]|^$' if separator == " " or len(cells) == 1 else r'[,;\t"]')
    quotes = list(map(needs_quotes.search, cells))
    mark = "# " if is_comment(cells[0]) or any(map(_may_pass_for_data, texts)) else ""
    cells[0] = mark + cells[0]
    return separator.join(
        '"' + cell.replace('"', '""') + '"' if is_quoted else cell
        for cell, is_quoted in zip(cells, quotes, strict=True)
    )


def text_cell(text: str) -> str:
    """A cell that no spreadsheet takes for a formula."""
    return '"' + _FORMULA_START.sub("'", _LINE_BREAK.sub(" ", text)).replace('"', '""') + '"'


def find_column(name: str, header: Sequence[str]) -> int | None:
    """The one column of this name, as it is or as `header_line` writes it."""
    for spelling in (str, _without_guards):
        found = [column for column, cell in enumerate(header) if spelling(cell) == spelling(name)]
        if len(found) == 1:
            return found[0]
    return None


def _without_guards(name: str) -> list[str]:
    return _LINE_BREAK.sub(" ", in_ascii_notation(name)).replace("'", "").split()


def _may_pass_for_data(name: str) -> bool:
    words = re.findall(r"""[^\s,;"']+""", in_ascii_notation(name))
    return not name.startswith("=") and (not words or stands_for_value(words[0]))
