"""What a search is asked for, and what it passes to the process that runs its trials."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pipeline.diagnostics import Diagnostic, SpecError
from pipeline.frontend.resolve import Request
from pipeline.ir.geometry import Sizes
from pipeline.ir.graph import Override


@dataclass(frozen=True)
class Setup:
    spec: Path
    request: Request = field(default_factory=Request)
    devices: Sequence[str] = ()
    grid: Mapping[str, Sequence[str]] = field(default_factory=dict)  # the values to try, by param
    rtol: float | None = None  # None: what suits each output's type
    ignored: Sequence[str] = ()  # outputs that are not compared


@dataclass(frozen=True)
class Candidate:
    """One way to run the spec. With nothing in it, the spec runs as it is written."""

    params: tuple[tuple[str, str], ...] = ()
    locals: tuple[tuple[str, Sizes], ...] = ()  # by task
    overrides: tuple[Override, ...] = ()

    def with_params(self, params: Mapping[str, str]) -> Candidate:
        return replace(self, params=tuple(sorted({**dict(self.params), **params}.items())))

    def with_local(self, tasks: Sequence[str], local: Sizes) -> Candidate:
        return replace(self, locals=(*self.locals, *((task, local) for task in tasks)))


class Rejected(Exception):
    """A candidate cannot be used. After one that is `harmful`, the process that ran it is not trusted."""

    def __init__(self, reason: str, harmful: bool = False) -> None:
        super().__init__(reason, harmful)
        self.reason = reason
        self.harmful = harmful


@dataclass(frozen=True)
class Survey:
    """What running the spec as it is written has shown."""

    device: str
    seconds: float
    has_open_launches: bool
    has_other_plans: bool  # with other folding or fusing
    warnings: tuple[Diagnostic, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class OpenLaunch:
    """Tasks that launch one kernel over one range, and leave its work-group size open."""

    tasks: tuple[str, ...]
    untuned: Sizes
    options: tuple[Sizes, ...]
    share: float  # of the time of all launches


def parse_grid(given: Sequence[str], fixed: Mapping[str, object]) -> dict[str, list[str]]:
    """The values of each `--param`. `fixed` holds the params of `--set`."""
    grid: dict[str, list[str]] = {}
    for text in given:
        name, _, listed = (part.strip() for part in text.partition("="))
        values = [value.strip() for value in _split(listed)]
        if not name or "" in values:
            raise SpecError(
                f'--param is given "{text}", which lacks a name or a value\n  help: write --param tile=8,16'
            )
        if name in fixed:
            raise SpecError(f'"{name}" is given to both --set and --param\n  help: keep one of them')
        grid[name] = list(dict.fromkeys([*grid.get(name, ()), *values]))
    return grid


def _split(text: str) -> list[str]:
    """Commas inside brackets belong to a value, as in `[8, 8],[16, 4]`."""
    values, depth = [""], 0
    for character in text:
        depth += (character in "([") - (character in ")]")
        if character == "," and depth <= 0:
            values.append("")
        else:
            values[-1] += character
    return values
