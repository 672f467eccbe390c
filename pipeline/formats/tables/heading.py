"""The lines above a table's data: titles, the header and units. One that may be data is refused or noted."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from pipeline.diagnostics import Problem
from pipeline.formats.tables.source import Row, TableSource, cell_count, quoted
from pipeline.formats.tables.text import (
    content,
    filled_width,
    first_word,
    is_comment,
    is_number,
    python_spelling,
    resembles_value,
)

_NOT_A_HEADER = 'if that line is a title or a header, start it with "# "'
_COMMENT_MARK = re.compile(r'^\s*("?)[#%/]+ *')
_OPEN_QUOTE = re.compile(r'(?:[^"]*+"[^"]*+")*+(?:[^"]*[,;\t])?"[^"]*')
_SIGNED_AMOUNT = re.compile(r"\s*[^\w\s\[]+ [\d.,]+\s*")
_UNIT = (
    r"(?:[pnuµμmcdhkMGT]?(?:[mgsAKNJWVCFTSHLlΩÅ]|Hz|Pa|eV|mol|rad|bar|Ohm|M|B)|min|h|d|px|deg|dB|pp[mb]|rpm|a\.u\."
    r"|(?:milli|micro|nano|kilo|centi)?(?i:sec(?:ond)?|volt|amp(?:ere)?|met(?:er|re)|gram|count|pixel|degree)s?"
    r"|°[CF]?|[%1-])(?:\^?-?\d|[²³])?"
)
# What is surely a unit or a ruled line. Other text under a header may be some program's word for a missing value.
_PLAINLY_A_UNIT = re.compile(rf"\[.*\]|\((?!null).*\)|{_UNIT}(?:[/*· ]?{_UNIT}){{0,3}}|[-=_]{{4,}}|")
# Missing values and truth values in several languages. Alone at the top of a table, such a word may also be a name.
_WORD_FOR_VALUE = re.compile(
    r"k\. ?a\.?|[ns][./][abcdov]\.?|н/д|нет данных|missing|nil|fehlt|manquant|brak|欠損値?|缺失值?|なし|无"
    r"|wahr|falsch|vrai|faux|verdade(?:ro|iro)|vero|falso|(?:on)?waar|prawda|fałsz|истина|ложь",
    re.I,
)
_NAME_WITH_NUMBER = re.compile(r"[\d.,]++ ?/?[^\W\d_]\w*")  # 400nm, 2theta, 13C, 1/T
_RATE = re.compile(rf"1/{_UNIT}")
_INDEX_SAMPLE = 100


@dataclass(frozen=True, slots=True)
class Heading:
    """`names` has each line that could name the columns. `header` is the lowest of them, unless it is a comment."""

    names: tuple[tuple[str, ...], ...]
    is_named: bool
    header: Row | None
    notes: tuple[Problem, ...]


def rows_above(source: TableSource) -> list[Row]:
    """The lines above the data that are neither empty nor comments. Their cells include the margin's."""
    whole = TableSource(source.name, source.text, source.start, source.separator)
    return [whole.row(line, text) for line, joined in _unwrapped(source) if (text := content(joined))]


def _unwrapped(source: TableSource) -> Iterator[tuple[int, str]]:
    """A spreadsheet saves a name that wraps in its cell as a quoted line break."""
    held: list[tuple[int, str]] = []
    for line, text in source.lines_above():
        held.append((line, text))
        joined = " ".join(part for _, part in held)
        if is_comment(joined) or not _OPEN_QUOTE.fullmatch(joined):
            yield line, joined
            held.clear()
        elif len(held) > 8:
            yield from held
            held.clear()
    yield from held


def numbered_header(source: TableSource) -> tuple[Row | None, list[Problem]]:
    """A header with numbers for names, as in ",0,1" or "id,2020,2021", and a note unless it is beyond doubt.

    It starts with a name or an empty corner, and either its numbers or those of the first column form a series.
    """
    above, rows = rows_above(source), list(islice(source.rows(), _INDEX_SAMPLE))
    header = above.pop() if above and any(map(is_number, above[-1].cells)) else rows.pop(0)
    width = filled_width(header.cells)
    corner, cells = header.cells[0], header.cells[1:width]
    is_first = not any(filled_width(row.cells) == width for row in above)
    if not rows or not is_first or stands_for_value(corner) or width != max(filled_width(row.cells) for row in rows):
        return None, []
    labels, index = _numbers(cells), _numbers([row.cells[0] for row in rows])
    if not labels or not all(cell and (is_number(cell) or cell[0].isalpha()) for cell in cells):
        return None, []
    counts_rows = index == list(range(len(index))) or index == list(range(1, len(index) + 1))
    counts_columns = labels == list(range(len(labels)))
    if len(index) < len(rows):
        # An index of text is refused, and the message should name its line. An empty one is a margin.
        is_text_index = not corner and counts_columns and all(row.cells[0] for row in rows)
        return header if is_text_index else None, []
    if not corner and counts_rows and counts_columns and index[0] == 0:
        return header, []
    steps, steps_below = _steps(labels), _steps(_numbers(rows[0].cells[width - len(labels) : width]))
    are_years = all(label in range(1900, 2100) for label in labels)
    is_even = len(labels) > 2 and len(steps) == 1 and steps != steps_below
    is_series = (steps and (counts_columns or are_years or is_even)) or (counts_rows and len(index) > 1)
    if not is_series or min(steps, default=1) <= 0 or (corner and len(labels) == 1 and not counts_columns):
        return None, []
    return header, [_taken_for_header(source, header)]


def _numbers(cells: Sequence[str]) -> list[float]:
    return [float(python_spelling(cell)) for cell in cells if is_number(cell)]


def _steps(numbers: Sequence[float]) -> set[float]:
    return {round(after - before, 9) for before, after in pairwise(numbers)}


def stands_for_value(cell: str) -> bool:
    return resembles_value(cell) or _WORD_FOR_VALUE.fullmatch(cell) is not None


def read_heading(source: TableSource, above: Sequence[Row], width: int, is_numbered: bool) -> Heading:
    """With `is_numbered`, the last row of `above` is known to be the header."""
    rows = [Row(row.line, row.cells[source.margin : filled_width(row.cells)], row.text) for row in above]
    candidates = [rows.pop()] if is_numbered else []
    if rows and not is_numbered and _lacks_corner(source, rows[-1], width):
        rows[-1] = Row(rows[-1].line, ["", *rows[-1].cells], rows[-1].text)
    top = next((row for row in rows if len(row.cells) == width), None)
    for row in reversed(rows):
        is_empty_cell = not candidates and not row.text.strip("\"' ")
        if is_empty_cell or _may_be_data(row, width, above_header=bool(candidates), is_top=row is top):
            raise _damaged_row(source, row)
        if len(row.cells) == width and not any(map(is_number, row.cells)):
            # With numbers in it, a line between the header and the data is no title.
            if not candidates and any(map(is_number, rows[-1].cells)):
                raise _damaged_row(source, rows[-1])
            candidates.append(row)
        elif row is rows[-1] and not candidates:
            _refuse_header_of_other_width(source, row, width)
    names = [tuple(row.cells) for row in reversed(candidates)]
    commented = _names_in_comment(source, width)
    return Heading(
        names=(*names, commented) if commented else tuple(names),
        is_named=bool(names) or (bool(commented) and not any(map(is_number, commented))),
        header=candidates[0] if candidates else None,
        notes=(*_doubts(source, rows, candidates, width), *(() if names or commented else _numbered_columns(source))),
    )


def _lacks_corner(source: TableSource, header: Row, width: int) -> bool:
    """R's write.table quotes the rows' names, and has no name for their column."""
    first = next(source.rows()).text
    return len(header.cells) == width - 1 and header.text[0] == first[0] == '"' and first.count('"') == 2


def _damaged_row(source: TableSource, row: Row) -> Problem:
    return source.bad_cell(row, first_word(row.cells), f"write a number there, or nan; {_NOT_A_HEADER}")


def _may_be_data(row: Row, width: int, above_header: bool, is_top: bool) -> bool:
    filled = [cell for cell in row.cells if cell]
    numbers = sum(map(is_number, filled))
    if 2 * numbers > len(filled):
        return True
    if above_header:
        return len(row.cells) == width and is_number(row.cells[0])
    if len(row.cells) == width and numbers == 0:
        if not is_top:
            return all(map(stands_for_value, filled)) and not any(map(_RATE.fullmatch, filled))
        # One stray letter, as in 12x, is more likely a slip, but not in every cell of a row.
        are_names = all(map(_NAME_WITH_NUMBER.fullmatch, filled)) and (
            width > 1 or re.search(r"[^\d.,]{2}", row.cells[0])
        )
        return all(map(resembles_value, filled)) and not are_names
    if len(row.cells) == width:
        return True
    if width == 1 and _SIGNED_AMOUNT.fullmatch(row.text):
        return True
    return numbers > 0 and 2 * numbers == len(filled) and is_number(filled[0])


def _refuse_header_of_other_width(source: TableSource, header: Row, width: int) -> None:
    first = next(source.rows())
    is_prose = ", " in header.text and ", " not in first.text
    if source.separator is None or len(header.cells) < 2 or is_prose:
        return
    if width < len(header.cells) <= len(first.cells):
        raise source.bad_cell(first, width)
    raise source.problem(
        header.line,
        f"the header has {len(header.cells)} names, but line {first.line} has {cell_count(width)}",
        f'name each column once, and separate cells with ";" if they have decimal commas; {_NOT_A_HEADER}',
    )


def _names_in_comment(source: TableSource, width: int) -> tuple[str, ...]:
    """The header as numpy.savetxt writes it: in a comment just above the data."""
    if source.start == 1:
        return ()
    line, text = next(source.lines(source.start - 1))
    cells = source.row(line, _COMMENT_MARK.sub(r"\1", text)).cells if is_comment(text) else []
    return tuple(cells) if len(cells) == width else ()


def _doubts(source: TableSource, rows: Sequence[Row], candidates: Sequence[Row], width: int) -> Iterator[Problem]:
    """A note for each line that is skipped where a row could stand: under a header, or shaped like a row."""
    headers, header = {row.line for row in candidates}, None
    for row in rows:
        is_full = len(row.cells) == width
        if header and (is_full or row.line > candidates[0].line):
            is_doubtful = not all(map(_PLAINLY_A_UNIT.fullmatch, row.cells))
        else:
            is_doubtful = is_full and all(map(stands_for_value, row.cells))
        if is_doubtful and not _is_real_header(row, header, candidates):
            yield _taken_for_header(source, row)
        if row.line in headers and all(row.cells[1:]):
            header = row


def _taken_for_header(source: TableSource, row: Row) -> Problem:
    cause = f"{quoted(row.text.strip())} is taken for a header, not for a row"
    return source.problem(row.line, cause, 'if it is a row, write numbers or nan; if not, start it with "# "')


def _is_real_header(row: Row, earlier: Row | None, candidates: Sequence[Row]) -> bool:
    """Whether the line names the columns, and what looked like a header above it is a paragraph apart."""
    return earlier is not None and row.line > earlier.line + 1 and row in candidates and len(set(row.cells)) > 1


def _numbered_columns(source: TableSource) -> Iterator[Problem]:
    """pandas writes "0,1,2" above unnamed columns, and people "488,561". Floats below give them away."""
    rows = source.rows()
    first = next(rows)
    are_names = len(set(first.cells)) == len(first.cells) > 1 and all(map(str.isdecimal, first.cells))
    if first.cells != ["0"] and not are_names:
        return
    below = [cell for row in islice(rows, _INDEX_SAMPLE) for cell in row.cells]
    if below and all("." in cell or "," in cell for cell in below):
        cause = f"{quoted(first.text)} is taken for a row, though it may number the columns"
        yield source.problem(
            first.line, cause, 'if it is a header, start it with "# "; if not, write its numbers with a point'
        )
