"""Files that a command writes beside its results. A slip on the command line must not cost the user a file."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from pipeline.diagnostics import Problem, SpecError
from pipeline.formats import DataPath
from pipeline.frontend.resolve import Request
from pipeline.frontend.resolve.survey import fill_path
from pipeline.ir.account import Account, files_of
from pipeline.ir.graph import Graph
from pipeline.support.files import check_writable


def side_file(spec: Path, request: Request, given: Path) -> Path:
    return Path(fill_path(spec, request, str(given)))


def check_side_files(
    options: Mapping[str, Path | None], graph: Graph, accounts: Sequence[Account], tuning: Path
) -> None:
    """Refuse a path that cannot be written, that the spec uses, or that two options share."""
    given = {option: path for option, path in options.items() if path is not None}
    uses = _uses(graph, accounts) | {tuning: "the spec's tuning file"}
    taken = {os.path.realpath(file): use for file, use in uses.items()}
    for option, path in given.items():
        _check_writable(option, path)
        if use := taken.get(os.path.realpath(path)):
            raise SpecError(f"{option}: {path} is {use}\n  help: choose another name")
        taken[os.path.realpath(path)] = f"also given to {option}"


def check_replaceable(option: str, path: Path, kind: str, start: bytes | tuple[bytes, ...]) -> None:
    """Refuse a path that cannot be written, or whose file does not `start` as one of its `kind` does."""
    _check_writable(option, path)
    first = b""
    if path.is_file():
        with suppress(OSError), path.open("rb") as file:
            first = file.read(64)
    if first.strip() and not first.startswith(start):
        raise SpecError(f"{option}: {path} exists, and is not {kind}\n  help: choose another name, or remove the file")


def _check_writable(option: str, path: Path) -> None:
    try:
        check_writable(path)
    except Problem as problem:
        raise SpecError(f"{option}: {problem.message}\n  help: {problem.help}") from None


def _uses(graph: Graph, accounts: Sequence[Account]) -> dict[Path, str]:
    references = [expectation.reference for expectation in graph.expectations]
    sources = {file for account in accounts for file in account.sources}
    inputs = {path for account in accounts for path in account.inputs.values()}
    files = {
        "a file of the spec": [*sources, *(path.file for path in references if isinstance(path, DataPath))],
        "an input of the spec": [file for path in inputs for file in files_of(path)],
        "an output of the spec": [file for account in accounts for file in account.output_files],
    }
    return {file: use for use, some in files.items() for file in some}
