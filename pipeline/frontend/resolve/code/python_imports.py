"""The user's own modules that a host step imports, found without running any of them."""

from __future__ import annotations

import ast
import os
import warnings
from collections.abc import Iterator
from pathlib import Path


def module_files(folder: Path, module: str) -> list[Path]:
    """The files under `folder` that importing a dotted name runs."""
    found: list[Path] = []
    for part in filter(None, module.split(".")):
        found += filter(os.path.isfile, [folder / part / "__init__.py", folder / f"{part}.py"])
        folder = folder / part
    return found


def with_imports(folder: Path, files: list[Path]) -> list[Path]:
    """The files, and all that they import from `folder`, directly or not."""
    reached = dict.fromkeys(files)
    waiting = list(reached)
    while waiting:
        for file in _imported_by(waiting.pop(), folder):
            if file not in reached:
                reached[file] = None
                waiting.append(file)
    return list(reached)


def _imported_by(file: Path, folder: Path) -> Iterator[Path]:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(file.read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError, MemoryError):
        return  # the run's own import says what is wrong
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield from module_files(folder, alias.name)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            start = file.parents[node.level - 1] if node.level else folder
            for alias in node.names:
                yield from module_files(start, f"{node.module or ''}.{alias.name}")
