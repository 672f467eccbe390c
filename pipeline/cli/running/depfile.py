"""A make rule from a run's outputs to every file that they were made from."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from pipeline.diagnostics import Place, Problem, RunError
from pipeline.formats import DataPath
from pipeline.formats.wildcards import has_wildcard, steady_folder
from pipeline.frontend.spec.loading import shown_path
from pipeline.ir.account import Account, files_of
from pipeline.ir.graph import Graph
from pipeline.report.diagnostics import short_path
from pipeline.support.files import replacing

# A backslash is special only before one of these, where it is doubled.
_ESCAPED = re.compile(r"(\\*)([ #:*?\[\]])")
# make has no way to write these in a rule: they start a recipe, a pattern or an archive member, or end the line.
_UNWRITABLE = re.compile(r"[\x00-\x1f;]|\\$|\(.*\)$")


def write_depfile(path: Path, graphs: Sequence[Graph], tuning: Path | None = None) -> None:
    write_rules(path, [Account.of(graph, tuning) for graph in graphs], graphs[0].place)


def write_rules(path: Path, accounts: Sequence[Account], place: Place) -> None:
    """One rule for each account. One that writes no file gives its rule to the depfile itself."""
    try:
        with replacing(path) as temporary:
            temporary.write_bytes(os.fsencode(_rules(path, accounts)))
    except Problem as problem:
        raise RunError([problem.at(place)]) from None


def _rules(depfile: Path, accounts: Sequence[Account]) -> str:
    # The items that share their targets, as those of a stack do, share one rule.
    reads: dict[tuple[Path, ...], dict[Path | DataPath, None]] = {}
    for account in accounts:
        written = tuple(account.output_files or [depfile])
        reads.setdefault(written, {}).update(dict.fromkeys([*account.sources, *account.inputs.values()]))
    rules: dict[str, None] = {}
    every_source: dict[str, None] = {}
    names_of = cache(_names_of)
    for written, read in reads.items():
        read |= dict.fromkeys(_listed_folders(read, [*written, depfile]))
        # make matches targets by their text, and a Makefile may have named them in full.
        in_full = [str(file) for file in written if file.is_absolute() and not _UNWRITABLE.search(str(file))]
        targets = list(dict.fromkeys([*_names(written), *in_full]))
        # A file that is updated in place would depend on itself.
        sources = dict.fromkeys(name for part in read for name in names_of(part) if name not in targets)
        every_source.update(sources)
        head = " ".join(_escaped(name, is_target=True) for name in targets)
        rules[" \\\n  ".join([f"{head}:", *(_escaped(name, is_target=False) for name in sources)])] = None
    # An empty rule for each source keeps make going when one has been renamed or removed.
    empty_rules = [f"{_escaped(name, is_target=True)}:" for name in every_source]
    return "\n\n".join([*rules, *empty_rules]) + "\n"


def _listed_folders(read: Iterable[Path | DataPath], written: Sequence[Path]) -> list[Path]:
    """A new slice shows only in its folder's time. So would an output in that folder, on every run."""
    folders = [steady_folder(part.file) for part in read if isinstance(part, DataPath) and has_wildcard(part)]
    return [folder for folder in folders if all(folder.resolve() != file.parent.resolve() for file in written)]


def _names_of(part: Path | DataPath) -> list[str]:
    # To make, a file that is not there is always new.
    return _names(filter(Path.exists, files_of(part) if isinstance(part, DataPath) else [part]))


def _names(paths: Iterable[Path]) -> list[str]:
    return list(dict.fromkeys(short_path(shown_path(path)) for path in paths))


def _escaped(name: str, is_target: bool) -> str:
    if _UNWRITABLE.search(name):
        raise Problem("depfile-name", f"make cannot name the file {name!r}", "rename it, or leave --depfile out")
    text = _ESCAPED.sub(r"\1\1\\\2", name).replace("$", "$$")
    text = text.replace("%", r"\%") if is_target else text.replace("|", r"\|")
    # Written plainly, "=" would make the line an assignment.
    text = text.replace("=", "$(strip =)")
    return f"./{text}" if text.startswith("~") else text
