"""Outputs whose paths would destroy one another, or spoil an input."""

from __future__ import annotations

import os
from pathlib import Path

from pipeline.diagnostics import Note, Problem
from pipeline.formats import DataPath
from pipeline.formats.registry import is_store
from pipeline.formats.wildcards import has_wildcard, would_match
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.graph import Input, Output


def check_not_a_slice(scope: Scope, path: DataPath) -> None:
    for data in scope.resolution.draft.data.values():
        if isinstance(data, Input) and data.path and has_wildcard(data.path) and would_match(data.path.file, path.file):
            message = f'the next run would take the output {path.file} for a slice of "{data.path.file}"'
            raise Problem("output-clash", message, "write it to another folder, or narrow the wildcard")


def warn_of_a_wildcard(scope: Scope, path: DataPath, place: SpecPlace) -> None:
    """Since an input's `*` reads a folder of slices, people expect an output's to write one."""
    if "*" in path.file.name:
        message = f'an output has no wildcards, so this writes one file that is named "{path.file.name}"'
        remedy = 'name one file; for a file to a slice, use a batch with z = "slices", and put {z} in the path'
        scope.findings.report(Problem("output-wildcard", message, remedy), place, "warning")


def check_distinct(scope: Scope, outputs: dict[str, Output]) -> None:
    seen: dict[str, list[tuple[str, Output]]] = {}
    for name, output in outputs.items():
        if output.path is None:
            continue
        earlier = seen.setdefault(os.path.realpath(output.path.file), [])
        for other_name, other in earlier:
            members = {(path.member or "").strip("/") for path in (output.path, other.path) if path}
            if len(members) == 1 or ("" in members and not is_store(output.path.text)):
                problem = Problem(
                    "output-clash",
                    f'"{name}" and "{other_name}" are both written to "{output.path.file.name}"',
                    "give each its own file, or its own member as in file.npz::name",
                    notes=[Note(other.place.locate(), f'"{other_name}" is written here')],
                )
                scope.findings.report(problem, output.place)
                break
        earlier.append((name, output))


def check_replaced_folders(scope: Scope, outputs: dict[str, Output]) -> None:
    """A Zarr array or image is replaced whole, with all that lies in its folder."""
    written = {name: output.path for name, output in outputs.items() if output.path}
    read = {name: data.path for name, data in scope.resolution.draft.data.items() if isinstance(data, Input)}
    for name, store in written.items():
        for other, path in (*written.items(), *read.items()) if is_store(store.text) else ():
            if path and _real_place(store) in _real_place(path).parents:
                message = f'writing "{name}" replaces all of {store}, and "{other}" lies inside it'
                problem = Problem("output-clash", message, "write one of them to another place")
                scope.findings.report(problem, outputs[name].place)


def _real_place(path: DataPath) -> Path:
    member = (path.member or "").strip("/") if is_store(path.text) else ""
    return Path(os.path.realpath(path.file / member))
