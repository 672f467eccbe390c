"""Read Oclgrind's log."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass

from pipeline.diagnostics import Location

SUPPRESSING = "suppressing further errors"

_ADDRESS = re.compile(r"at (\w+) memory address 0x([0-9a-f]+)")
_SIZE = re.compile(r"of size (\d+)")
_LOCATION = re.compile(r"^\tAt line (\d+)(?: \(column (\d+)\))? of (.*):$", re.MULTILINE)
_WORK_ITEM = re.compile(r"Global\((\d+),(\d+),(\d+)\)")


@dataclass(frozen=True)
class Report:
    """A race has two locations and two work-items."""

    headline: str
    details: tuple[str, ...]
    space: str  # "global", "constant", "local" or "private"; empty where there is no address
    address: int
    size: int
    locations: tuple[Location, ...]
    work_items: tuple[tuple[int, ...], ...]


def read_reports(log: str) -> list[Report]:
    # A report is a line at the margin and the indented lines under it.
    texts = [text for text in re.split(r"\n(?=\S)", log) if text.strip()]
    return [_report(text.strip()) for text in texts if SUPPRESSING not in text]


def _report(text: str) -> Report:
    headline, *details = (line.strip() for line in text.splitlines())
    address, size = _ADDRESS.search(headline), _SIZE.search(headline)
    return Report(
        headline,
        tuple(filter(None, details)),
        address[1] if address else "",
        int(address[2], 16) if address else 0,
        int(size[1]) if size else 0,
        tuple(_location(*found) for found in _LOCATION.findall(text)),
        tuple(tuple(map(int, found)) for found in _WORK_ITEM.findall(text)),
    )


def _location(line: str, column: str, file: str) -> Location:
    # Folders with awkward names reach the compiler through links.
    return Location(os.path.realpath(file), int(line), max(1, int(column or 1)))
