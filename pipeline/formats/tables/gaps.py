"""The lines that a table skips, empty ones and comments. One that may be a row is refused or noted."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from pipeline.diagnostics import Problem
from pipeline.formats.tables.source import Row, TableSource
from pipeline.formats.tables.text import content, is_comment, is_number, resembles_sheet_error, resembles_value

_NO_PLAIN_ROW = re.compile(r'^(?![ \t,;]*+"?[-+.]?\d).*', re.M)
_REMARK = re.compile(r"#+(?:\s|$)|%(?!\d)|//")
_PLAIN_WORD = re.compile(r"#[A-Z][A-Z\d_:=.-]+")  # as in #END, which is more often a comment than an error
_ERROR_REMEDY = 'write a number there, or nan; if the line is a comment, start it with "# "'
_GAP_REMEDY = "write nan for each missing value, or delete the line"


@dataclass(frozen=True, slots=True)
class _Table:
    """`top` is the line of the header, or else the first row's. `bottom` is the last row."""

    source: TableSource
    width: int
    top: int
    bottom: Row
    is_plain_text: bool  # a .txt file, which spreadsheets seldom write

    def encloses(self, line: int) -> bool:
        return self.top < line < self.bottom.line


def check_gaps(
    source: TableSource, shape: tuple[int, ...], header: Row | None, title: Row | None, extension: str
) -> list[Problem]:
    """Refuses a skipped line that is shaped like a row. Gives notes for those that are more likely padding."""
    heading = header or title
    first = heading.line + 1 if heading else 1
    if first + shape[0] - 1 == source.text.count("\n") + (not source.text.endswith("\n")):
        return []
    table = _Table(source, shape[1], header.line if header else source.start, _last_row(source), extension == ".txt")
    # Line ends converted twice leave an empty line after every row.
    is_double_spaced = table.width == 1 and _is_double_spaced(table)
    notes: dict[str, Problem] = {}  # the first of each kind
    for line, text in _skipped_lines(source, first):
        if is_comment(text):
            note = _check_comment(table, line, text)
        elif table.width > 1:
            note = _check_empty_row(table, line, text)
        else:
            note = (
                None
                if is_double_spaced
                else _check_empty_cell(table, line, first if heading or line == 1 else table.top)
            )
        if note:
            notes.setdefault(note.help, note)
    return list(notes.values())


def check_skipped_without_data(source: TableSource, header: Row | None) -> None:
    """Refuses a table whose only rows are ones that would be skipped."""
    for line, text in _skipped_lines(source, header.line + 1 if header else 1):
        row = source.row(line, text)
        if is_comment(text):
            mark = row.cells[0]
            if re.match(r"[#%]-?\d", mark) or (header and resembles_sheet_error(mark)):
                raise source.bad_cell(row, 0, _ERROR_REMEDY)
        elif header and len(row.cells) == len(header.cells) > 1:
            raise source.problem(line, "every cell of the row is empty", _GAP_REMEDY)


def _skipped_lines(source: TableSource, first: int) -> Iterator[tuple[int, str]]:
    for line, block in source.blocks(first):
        counted = 0
        for match in _NO_PLAIN_ROW.finditer(block):
            if not content(match[0]):
                line, counted = line + block.count("\n", counted, match.start()), match.start()
                yield line, match[0]


def _last_row(source: TableSource) -> Row:
    last = next(source.rows())
    line, text = last.line, last.text
    for start, block in source.blocks(source.start):
        lines = block.split("\n")
        for index in reversed(range(len(lines))):
            if found := content(lines[index]):
                line, text = start + index, found
                break
    return source.row(line, text)


def _is_double_spaced(table: _Table) -> bool:
    span = table.bottom.line - table.top
    lines = islice(table.source.lines(table.top), span)
    return span >= 4 and all(bool(content(text)) == (index % 2 == 0) for index, (_, text) in enumerate(lines))


def _check_comment(table: _Table, line: int, text: str) -> Problem | None:
    """A spreadsheet's error starts as a comment does, and so does a percentage in Turkish."""
    source = table.source
    bare = text.lstrip().removeprefix('"')
    if _REMARK.match(bare) and not bare.startswith("##"):
        return None
    row = source.row(line, text)
    filled = [cell for cell in row.cells if cell]
    if len(row.cells) < table.width or not 0 < len(filled) <= table.width:
        return None
    mark, *others = filled
    if mark.startswith("#") and is_number(mark[1:]) and all(map(is_number, others)) and not resembles_sheet_error(mark):
        remedy = 'if the line is a row, remove the "#"; if not, start it with "# "'
        return source.cell_problem(row, 0, "is taken for the start of a comment, not for a row's cell", remedy)
    is_doubtful = source.separator is None and (table.width > 1 or (table.is_plain_text and not table.encloses(line)))
    if mark.startswith("%"):
        is_row = is_number(mark[1:]) and (source.separator == ";" or (table.width == 1 and not table.is_plain_text))
    elif resembles_sheet_error(mark):
        is_row = bool(others) or not _is_banner(table, line, mark)
        is_doubtful = is_doubtful or (not others and _PLAIN_WORD.fullmatch(mark) is not None)
    else:
        is_row = mark[1:].isalpha() and not is_number(mark[1:]) and line > table.top  # as in #Error
        is_doubtful = is_doubtful or not any(map(is_number, others))
    if not is_row or not (all(map(resembles_value, others)) or any(map(is_number, others))):
        return None
    if is_doubtful:
        return source.cell_problem(row, 0, "is taken for the start of a comment, not for a row's cell", _ERROR_REMEDY)
    raise source.bad_cell(row, row.cells.index(mark), _ERROR_REMEDY)


def _is_banner(table: _Table, line: int, mark: str) -> bool:
    """Whether this is a line of "#" that sets off a comment, or is longer than any number."""
    if mark.strip("#"):
        return False
    if len(mark) > 24:
        return True
    neighbours = islice(table.source.lines(line - 1), 3 if line > 1 else 2)
    return any(is_comment(text) and not resembles_sheet_error(text.strip(' \t,;"')) for _, text in neighbours)


def _check_empty_row(table: _Table, line: int, text: str) -> Problem | None:
    """pandas writes a row of missing values as separators alone. A spreadsheet pads its tables in the same way."""
    source = table.source
    cells = text.count(source.separator or " ") + 1
    if cells == 1 or (source.separator is None and cells != table.width):
        return None
    if cells == source.margin + table.width and source.separator is not None:
        is_lone_end = line == table.bottom.line + 1 and not any(after for _, after in source.lines(line + 1))
        is_edge = is_lone_end or line == 1 == source.start - 1
        # Once a value is missing, pandas writes whole numbers as 4.0, which a spreadsheet seldom does.
        if table.encloses(line) or (is_edge and all(cell.endswith(".0") for cell in table.bottom.cells)):
            raise source.problem(line, "every cell of the row is empty", _GAP_REMEDY)
    return source.problem(line, "rows of empty cells are skipped, and this is the first", _GAP_REMEDY)


def _check_empty_cell(table: _Table, line: int, first: int) -> Problem | None:
    """A spreadsheet saves an empty cell of a single column as an empty line."""
    if table.encloses(line) and not table.is_plain_text:
        cause = "the line is empty, which in a table of one column may be a missing value"
        raise table.source.problem(line, cause, "write nan for a missing value, or delete the line")
    if first <= line < table.bottom.line:
        cause = "empty lines are skipped, though in a table of one column they may be missing values"
        return table.source.problem(line, cause, "write nan for a missing value, or delete the line")
    return None
