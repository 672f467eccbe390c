"""Find the specs under the paths that a user names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

import tomli

from pipeline.diagnostics import Problem, SpecError
from pipeline.support import limits
from pipeline.support.files import read_text

# These tools have tables called "tasks" or "devices" too, so only the name tells their files from specs.
_OTHER_TOOLS = frozenset({"pyproject.toml", "cargo.toml", "makefile.toml", "pixi.toml", "mise.toml"})
_SPEC_WORD = re.compile(r"\b(?:params|kernels?|buffers?|tasks?|batch)\b")


def find_specs(paths: Iterable[Path]) -> list[Path]:
    """Each spec once. A path that is no folder is taken at its word, and whoever loads it says what is wrong."""
    found: dict[str, Path] = {}
    for path in paths:
        specs = list(_specs_under(path)) if os.path.isdir(path) else [path]
        if not specs:
            raise SpecError(f'there is no spec under "{path}"\n  help: name a .toml file, or a folder that has some')
        for spec in specs:
            found.setdefault(os.path.realpath(spec), spec)
    return list(found.values())


def _specs_under(top: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(top, onerror=_refuse):
        folders[:] = sorted(name for name in folders if not _is_foreign(Path(folder, name)))
        yield from filter(looks_like_spec, (Path(folder, name) for name in sorted(files)))


def _refuse(error: OSError) -> None:
    raise SpecError(f'cannot search "{error.filename}": {error.strerror}\n  help: check its permissions')


def _is_foreign(folder: Path) -> bool:
    """Hidden folders and installed packages hold nothing of the user's."""
    return folder.name.startswith(".") or folder.name == "node_modules" or os.path.isfile(folder / "pyvenv.cfg")


def looks_like_spec(path: Path) -> bool:
    """False for another tool's TOML. A file that is broken counts as a spec, so that it is reported."""
    name = path.name.lower()
    if not name.endswith(".toml") or name.startswith(".") or name in _OTHER_TOOLS:
        return False
    try:
        if not path.is_file() or path.stat().st_size > limits.SPEC_BYTES:
            return True
        text = read_text(path)
        if _SPEC_WORD.search(text):
            return True
        tomli.loads(text)
    except (OSError, Problem, ValueError, RecursionError):
        return True
    return False
