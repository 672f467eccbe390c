"""Diagnostics as text, with the line at fault and carets under the value."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pipeline.diagnostics import Diagnostic, Note, Problem
from pipeline.support.files import read_text

_WIDEST_LINE = 160
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def short_path(file: str) -> str:
    """A path under the working directory, as the user would type it."""
    here = os.getcwd() + os.sep
    return file.removeprefix(here)


def diagnostics_text(diagnostics: Iterable[Diagnostic]) -> str:
    sources: dict[str, list[str]] = {}
    return printable("\n".join(_with_excerpt(diagnostic, sources) for diagnostic in diagnostics))


def printable(text: str) -> str:
    """Control characters in a stranger's names and paths must not reach the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found.group())[1:-1], text)


def unchecked_text(left: Iterable[Diagnostic]) -> str:
    """What a check had to leave out, one line each."""
    lines = (
        f"{short_path(item.file)}:{item.line}:{item.column}: note: left unchecked: {item.message}" for item in left
    )
    return printable("\n".join(lines))


def _with_excerpt(diagnostic: Diagnostic, sources: dict[str, list[str]]) -> str:
    if diagnostic.file not in sources:
        sources[diagnostic.file] = _lines_of(Path(diagnostic.file))
    notes = tuple(
        Note(replace(note.location, file=short_path(note.location.file)), note.message) for note in diagnostic.notes
    )
    shown = replace(diagnostic, file=short_path(diagnostic.file), notes=notes)
    headline = shown.headline()
    lines = sources[diagnostic.file]
    whole_file = (diagnostic.line, diagnostic.column, diagnostic.length) == (1, 1, 1)
    excerpt = "" if whole_file or diagnostic.line > len(lines) else _excerpt(lines[diagnostic.line - 1], diagnostic)
    return headline + excerpt + str(shown)[len(headline) :]


def _lines_of(path: Path) -> list[str]:
    try:
        return read_text(path).split("\n") if path.is_file() else []
    except (OSError, Problem):
        return []


def _excerpt(line: str, diagnostic: Diagnostic) -> str:
    start = diagnostic.column - 1
    cut = max(0, start - _WIDEST_LINE // 2) if len(line) > _WIDEST_LINE else 0
    # One space for a tab or a control character keeps the carets in place.
    text = "".join(character if character.isprintable() else " " for character in line[cut : cut + _WIDEST_LINE])
    carets = " " * (start - cut) + "^" * max(1, min(diagnostic.length, len(text) - start + cut))
    return f"\n{diagnostic.line:>5} | {text.rstrip()}\n      | {carets}"
