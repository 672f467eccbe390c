"""Where each key and value stands in a TOML text. tomli keeps no positions, so this scans for them."""

from __future__ import annotations

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import tomli

from pipeline.diagnostics import Location, Note

KeyPath: TypeAlias = tuple[str | int, ...]
Span: TypeAlias = tuple[int, int]

_BLANK = re.compile(r"(?:[ \t\r\n]+|#[^\n]*)*")
_KEY = re.compile(r"""[A-Za-z0-9_-]+|"(?:[^"\\]|\\.)*+"|'[^']*'""")
_SCALAR = re.compile(
    r'"""(?:[^"\\]+|\\.|"{1,2}(?!"))*+"{3,5}'
    r"|'''(?:[^']+|'{1,2}(?!'))*+'{3,5}"
    r'|"(?:[^"\\]+|\\.)*+"'
    r"|'[^']*'"
    r"|[^,\]}#\r\n]*[^,\]}#\s]",
    re.DOTALL,
)


class Document:
    """The text of a spec that tomli has accepted."""

    def __init__(self, file: str, text: str) -> None:
        self.file = file
        self.text = text

    @cached_property
    def _spans(self) -> _Scanner:
        scanner = _Scanner(self.text)
        scanner.scan()
        return scanner

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in re.finditer("\n", self.text))]

    def locate(self, path: KeyPath, key: bool = False, line: int | None = None) -> Location:
        """The value at `path`, its key, or one line of it. What is absent is shown at its parent."""
        while path and path not in self._spans.values:
            path, key, line = path[:-1], False, None
        start, stop = (key and self._spans.keys.get(path)) or self._spans.values.get(path, (0, 1))
        if line is not None and "\n" in self.text[start:stop]:
            start = self._line_in_string(start, stop, line)
        number = bisect_right(self._line_starts, start)
        length = len(self.text[start:stop].partition("\n")[0].rstrip())
        return Location(self.file, number, start - self._line_starts[number - 1] + 1, max(1, length))

    def _line_in_string(self, start: int, stop: int, line: int) -> int:
        # TOML drops a newline that follows the opening quotes.
        position = start + (4 if self.text[start + 3] == "\n" else 3)
        for _ in range(line):
            position = self.text.find("\n", position, stop) + 1 or position
        while self.text[position] in " \t":
            position += 1
        return position


@dataclass(frozen=True, slots=True)
class SpecPlace:
    """A value in a spec. `place / "args" / "src"` leads further in."""

    document: Document
    path: KeyPath = ()
    callers: tuple[Note, ...] = ()
    at_key: bool = False
    line: int | None = None

    def __truediv__(self, step: str | int) -> SpecPlace:
        return SpecPlace(self.document, (*self.path, step), self.callers)

    @property
    def key(self) -> SpecPlace:
        return replace(self, at_key=True)

    def on_line(self, line: int) -> SpecPlace:
        return SpecPlace(self.document, self.path, self.callers, line=line)

    def locate(self) -> Location:
        return self.document.locate(self.path, self.at_key, self.line)


class _Scanner:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = 0
        self.keys: dict[KeyPath, Span] = {}
        self.values: dict[KeyPath, Span] = {}
        self._table_counts: dict[KeyPath, int] = {}

    def scan(self) -> None:
        table: KeyPath = ()
        while character := self._peek():
            if character == "[":
                table = self._header()
            else:
                self._pair(table)

    def _peek(self) -> str:
        self._take(_BLANK)
        return self.text[self.position : self.position + 1]

    def _take(self, pattern: re.Pattern[str]) -> Span:
        match = pattern.match(self.text, self.position)
        assert match, "tomli accepted this text"
        self.position = match.end()
        return match.span()

    def _dotted_key(self) -> list[tuple[str, Span]]:
        parts = []
        while True:
            self._peek()
            span = self._take(_KEY)
            name = self.text[span[0] : span[1]]
            parts.append((next(iter(tomli.loads(f"{name} = 0"))) if name[0] in "\"'" else name, span))
            if self._peek() != ".":
                return parts
            self.position += 1

    def _header(self) -> KeyPath:
        start = self.position
        brackets = 2 if self.text.startswith("[[", start) else 1
        self.position += brackets
        parts = self._dotted_key()
        self.position += brackets
        path: KeyPath = ()
        for number, (name, span) in enumerate(parts, 1):
            path = (*path, name)
            self.keys.setdefault(path, span)
            self.values.setdefault(path, (start, self.position))
            if brackets == 2 and number == len(parts):
                self._table_counts[path] = self._table_counts.get(path, 0) + 1
            if path in self._table_counts:
                path = (*path, self._table_counts[path] - 1)
        self.values[path] = (start, self.position)
        return path

    def _pair(self, path: KeyPath) -> None:
        for name, span in self._dotted_key():
            path = (*path, name)
            self.keys.setdefault(path, span)
            self.values.setdefault(path, span)
        self.position += 1
        self._value(path)

    def _value(self, path: KeyPath) -> None:
        opening = self._peek()
        start = self.position
        if opening in ("[", "{"):
            self.position += 1
            count = 0
            while (character := self._peek()) not in ("]", "}"):
                if character == ",":
                    self.position += 1
                elif opening == "{":
                    self._pair(path)
                else:
                    self._value((*path, count))
                    count += 1
            self.position += 1
        else:
            self._take(_SCALAR)
        self.values[path] = (start, self.position)
