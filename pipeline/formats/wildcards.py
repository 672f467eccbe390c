"""Paths such as "slices/*.tif", and the order in which people number files."""

from __future__ import annotations

import os
import re
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Any

from pipeline.formats.base import DataPath

_DIGITS = re.compile(r"([0-9]+)")
_FEWEST_FOR_A_STEP = 4


def natural_order(text: str) -> tuple[list[Any], str]:
    """Sorts 2 before 10."""
    parts: list[Any] = _DIGITS.split(text)
    parts[1::2] = map(int, parts[1::2])
    return parts, text


def has_wildcard(path: DataPath) -> bool:
    """A file or folder that has that very name is meant itself."""
    return ("*" in path.text or "?" in path.text) and bool(_split(path.file)[1])


def matching_files(pattern: Path) -> list[Path]:
    """A link to nothing is among them. Passed over, it would shift the slices after it."""
    folder, parts = _split(pattern)
    found = [folder]
    for part in parts:
        found = [parent / name for parent in found for name in _names(parent, part)]
    return [file for file in found if file.suffix.lower() == ".zarr" or not file.is_dir()]


def first_gap(files: list[Path]) -> tuple[Path, Path] | None:
    """Two neighbours between which a number is left out, if the names differ in one number that mostly steps evenly."""
    parts = [natural_order(str(file))[0] for file in files]
    if len(files) < _FEWEST_FOR_A_STEP or len({len(each) for each in parts}) > 1:
        return None
    varying = [column for column in zip(*parts, strict=True) if len(set(column)) > 1]
    if len(varying) != 1 or not isinstance(varying[0][0], int):
        return None
    steps = [after - before for before, after in pairwise(varying[0])]
    usual = min(steps)
    if 2 * steps.count(usual) <= len(steps):
        return None
    return next((pair for pair, step in zip(pairwise(files), steps, strict=True) if step != usual), None)


def would_match(pattern: Path, file: Path) -> bool:
    folder, parts = _split(pattern)
    real, start = Path(os.path.realpath(file.parent), file.name).parts, Path(os.path.realpath(folder)).parts
    is_as_deep = real[: len(start)] == start and len(real) == len(start) + len(parts)
    return is_as_deep and all(map(_matches, real[len(start) :], parts))


def steady_folder(pattern: Path) -> Path:
    return _split(pattern)[0]


def _split(pattern: Path) -> tuple[Path, tuple[str, ...]]:
    """The folder before the first wildcard, and the names from there on."""
    for count, part in enumerate(pattern.parts):
        if _is_wild(part) and not os.path.lexists(Path(*pattern.parts[: count + 1])):
            return Path(*pattern.parts[:count]), pattern.parts[count:]
    return pattern, ()


def _is_wild(part: str) -> bool:
    return "*" in part or "?" in part


def _matches(name: str, part: str) -> bool:
    # As in a shell, a wildcard does not match a hidden file, such as a temporary one or a Mac's "._" twin.
    is_hidden = name.startswith(".") and not part.startswith(".")
    return not is_hidden and fnmatchcase(name, part.replace("[", "[[]"))


def _names(folder: Path, part: str) -> list[str]:
    if not _is_wild(part):
        return [part] if os.path.lexists(folder / part) else []
    try:
        return sorted((name for name in os.listdir(folder) if _matches(name, part)), key=natural_order)
    except (FileNotFoundError, NotADirectoryError):
        return []
