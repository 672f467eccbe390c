"""A table's text, taken a block of lines at a time, and the messages that point into it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from pipeline.diagnostics import Problem
from pipeline.formats.tables.text import content, in_ascii_notation, is_value, split

# As Python's strings, short lines take many times their size in the file.
_BLOCK_CHARACTERS = 1 << 15
_GROUPED_DIGITS = re.compile(r"[-+]?\d{1,3}(?:[.,'\u2019\u066c\s]\d{3})+(?:[.,]\d+)?")


@dataclass(frozen=True, slots=True)
class Row:
    """The cells of the line numbered `line`, from 1, and the text that they come from."""

    line: int
    cells: list[str]
    text: str


@dataclass(frozen=True, slots=True)
class TableSource:
    """A table's text. Its data starts on the line `start`, after `margin` columns that are wholly empty."""

    name: str
    text: str
    start: int = 1
    separator: str | None = None
    margin: int = 0

    def blocks(self, first: int) -> Iterator[tuple[int, str]]:
        """The text from the line `first` on, in runs of whole lines, each with the number of its first."""
        offset, line, length = 0, 1, len(self.text) - self.text.endswith("\n")
        while offset < length:
            end = self.text.find("\n", offset + _BLOCK_CHARACTERS, length)
            block = self.text[offset : length if end < 0 else end]
            following = line + block.count("\n") + 1
            if following > first:
                yield max(line, first), in_ascii_notation(block.split("\n", max(0, first - line))[-1])
            offset, line = offset + len(block) + 1, following

    def lines(self, first: int = 1) -> Iterator[tuple[int, str]]:
        for line, block in self.blocks(first):
            yield from enumerate(block.split("\n"), line)

    def lines_above(self) -> Iterator[tuple[int, str]]:
        return islice(self.lines(), self.start - 1)

    def row(self, line: int, text: str) -> Row:
        return Row(line, split(text, self.separator)[self.margin :], text)

    def rows(self) -> Iterator[Row]:
        """The rows of data."""
        for line, whole in self.lines(self.start):
            if text := content(whole):
                yield self.row(line, text)

    def problem(self, line: int, cause: str, remedy: str) -> Problem:
        return Problem("input-format", f"{self.name}, line {line}: {cause}", remedy)

    def cell_problem(self, row: Row, column: int, cause: str, remedy: str) -> Problem:
        cell = row.cells[column] if column < len(row.cells) else ""
        shown = f" ({quoted(cell)})" if cell else ""
        return self.problem(row.line, f"column {self.margin + column + 1}{shown} {cause}", remedy)

    def bad_cell(self, row: Row, column: int, remedy: str = "") -> Problem:
        cell = row.cells[column] if column < len(row.cells) else ""
        if not cell or is_value(cell):
            usual = "write a number there, or nan for a missing value"
            if cell and row.line == self.start:
                usual += '; if the line is a header, start it with "# "'
        elif _GROUPED_DIGITS.fullmatch(cell):
            usual = "save the numbers without thousands separators"
        else:
            usual = 'a table holds only numbers: correct the cell, delete its column, or start the line with "# "'
        return self.cell_problem(row, column, "is not a number" if cell else "is empty", remedy or usual)


def quoted(text: str) -> str:
    return f'"{text}"' if len(text) <= 40 else f'"{text[:37]}..."'


def cell_count(count: int) -> str:
    return "1 cell" if count == 1 else f"{count} cells"
