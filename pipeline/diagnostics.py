"""Diagnostics, and the exceptions that carry them to the user."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import islice
from typing import Literal, Protocol

Severity = Literal["error", "warning"]

# A suggestion is not worth a wait.
_LONGEST_COMPARED, _MOST_COMPARED = 200, 2000


@dataclass(frozen=True, slots=True)
class Location:
    """A place in a text file. Lines and columns count from 1; `length` characters are underlined.

    A place in a dict has its keys in `file`, and line 0.
    """

    file: str
    line: int = 1
    column: int = 1
    length: int = 1

    def locate(self) -> Location:
        return self

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.line else self.file


class Place(Protocol):
    """Something that can find its location. Finding costs a scan, so it waits for a diagnostic."""

    def locate(self) -> Location: ...


@dataclass(frozen=True, slots=True)
class Note:
    """A second place that explains a diagnostic."""

    location: Location
    message: str

    def __str__(self) -> str:
        file, line = self.location.file, self.location.line
        return f"{file}:{line}: {self.message}" if line else f"{file}: {self.message}"


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """One mistake: where it is, its stable `code`, its cause (`message`) and a remedy (`help`)."""

    file: str
    line: int
    column: int
    severity: Severity
    code: str
    message: str
    help: str = ""
    length: int = 1
    notes: tuple[Note, ...] = ()

    def __str__(self) -> str:
        lines = [self.headline()]
        lines += [f"  {note}" for note in self.notes]
        if self.help:
            lines.append(f"  help: {self.help}")
        return "\n".join(lines)

    @property
    def location(self) -> Location:
        return Location(self.file, self.line, self.column, self.length)

    def within(self, callers: tuple[Note, ...]) -> Diagnostic:
        return replace(self, notes=self.notes + callers)

    def headline(self) -> str:
        return f"{self.location}: {self.severity}[{self.code}]: {self.message}"


class Problem(Exception):
    """A user's mistake, raised by code that may not know where in the spec it was written.

    Whoever knows the place turns it into a diagnostic with `at`.
    """

    def __init__(
        self, code: str, message: str, help: str, *, place: Place | None = None, notes: Iterable[Note] = ()
    ) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.help = help
        self.place = place
        self.notes = tuple(notes)

    def at(self, place: Place, severity: Severity = "error") -> Diagnostic:
        """The diagnostic at the problem's own place, or at `place` if it has none."""
        chosen = self.place or place
        where = chosen.locate()
        # A place inside a spec that another one uses also knows the chain of callers.
        notes = self.notes + getattr(chosen, "callers", ())
        return Diagnostic(
            where.file, where.line, where.column, severity, self.code, self.message, self.help,
            where.length, notes,
        )  # fmt: skip


class PipelineError(Exception):
    """The base of every failure that pipeline reports."""

    diagnostics: list[Diagnostic]

    def __init__(self, cause: str | Iterable[Diagnostic]) -> None:
        self.diagnostics = [] if isinstance(cause, str) else list(cause)
        super().__init__(cause if isinstance(cause, str) else "\n".join(map(str, self.diagnostics)))

    def __reduce__(self) -> tuple[type[PipelineError], tuple[str | list[Diagnostic]]]:
        return type(self), (self.diagnostics or str(self),)

    def _render_traceback_(self) -> list[str]:
        """IPython shows this in place of the frames, which say nothing of the mistake."""
        return [*f"{type(self).__name__}: {self}".splitlines(), *getattr(self, "__notes__", ())]


class SpecError(PipelineError):
    """The spec, a kernel, an input or an argument is wrong. Nothing has run."""


class TooLarge(SpecError):
    """The graph does not fit on its device as a whole. `needed` is the bytes that would do, if that is known."""

    needed: int | None = None


class RunError(PipelineError):
    """A run failed."""


class SpecWarning(UserWarning):
    """Something in a spec or its data that few would mean. The command line prints the same warnings."""


def did_you_mean(word: str, known: Iterable[str], otherwise: str) -> str:
    """A remedy for an unknown `word`: the closest known one, or else `otherwise`."""
    close = closest(word, known)
    return f'did you mean "{close[0]}"?' if close else otherwise


def closest(word: str, known: Iterable[str]) -> list[str]:
    """The known word that `word` may be a slip for, if there is one."""
    import difflib

    if len(word) > _LONGEST_COMPARED:
        return []
    by_folded = {name.lower(): name for name in islice(known, _MOST_COMPARED)}
    alike = difflib.get_close_matches(word.lower(), by_folded, n=5, cutoff=0.5)
    return [by_folded[name] for name in alike if _is_slip(word.lower(), name)][:1]


def _is_slip(word: str, name: str) -> bool:
    """Whether one is the start or the end of the other, or they differ by a typing error or two."""
    short, long = sorted((word, name), key=len)
    if len(short) >= 3 and (long.startswith(short) or long.endswith(f"_{short}")):
        return True
    may_have_two = len(short) >= 6 or (len(long) >= 5 and (word[:3] == name[:3] or word[-3:] == name[-3:]))
    return _is_within_edits(word, name, 2 if may_have_two else 1 if len(long) >= 3 else 0)


def _is_within_edits(first: str, second: str, edits: int) -> bool:
    """An edit adds, drops or changes a letter, or exchanges two neighbours."""
    while first and second and first[0] == second[0]:
        first, second = first[1:], second[1:]
    if first == second or not edits:
        return first == second
    skips = [(1, 0), (0, 1), (1, 1), *([(2, 2)] if first[:2] == second[1::-1] else [])]
    return any(_is_within_edits(first[ours:], second[theirs:], edits - 1) for ours, theirs in skips)


def those_of(owner: str, things: str, names: Iterable[object], most: int = 12) -> str:
    """Such as "the spec's params are a, b", or "the spec has no params"."""
    texts = list(names)
    whose = "its" if owner == "it" else f"{owner}'s"
    return f"{whose} {things} are {listing(texts, most)}" if texts else f"{owner} has no {things}"


def listing(names: Iterable[object], most: int = 12) -> str:
    """Names joined for a message, cut short where there are many."""
    texts = [str(name) for name in names]
    shown = ", ".join(texts[:most]) or "none"
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most} more"


def size_text(count: float) -> str:
    """A number of bytes as people read it."""
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1024
    return f"{count:.1f} TiB"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
