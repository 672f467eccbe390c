"""Open a spec as a batch, and refuse what would go wrong before anything runs."""

from __future__ import annotations

import os
from dataclasses import replace
from itertools import islice
from pathlib import Path

from pipeline.batch.assignment import Assignment
from pipeline.batch.engine import problems_at
from pipeline.diagnostics import Diagnostic, Problem, RunError, SpecError
from pipeline.files import check_writable
from pipeline.formats import DataPath
from pipeline.ir.batch import Batch, Item, label
from pipeline.ir.graph import Graph
from pipeline.job import resolve_tuned
from pipeline.resolve import Machine, Request, resolve
from pipeline.resolve.batch_files import variants
from pipeline.runtime.machine import OpenCLMachine

_BAD_ITEMS_PASSED = 100


def open_batch(
    spec: Path, request: Request, machine: Machine, keep_going: bool = False, tuned: bool = True
) -> tuple[Assignment, Graph, list[Diagnostic]]:
    """The batch, the graph of its first sound item, and the spec's warnings."""
    request = replace(request, needs_inputs=True)
    if tuned and isinstance(machine, OpenCLMachine):
        outcome = resolve_tuned(machine, spec, request)
    else:
        outcome = resolve(spec, replace(request, machine=machine))
    batch = outcome.batch
    for bad, following in (
        zip(batch.items(), islice(batch.items(), 1, _BAD_ITEMS_PASSED), strict=False) if batch else ()
    ):
        if not (keep_going and batch and outcome.errors and _only_item_is_bad(outcome.errors, batch, bad)):
            break
        outcome = resolve(spec, replace(request, machine=machine, batch=batch, item=following))
    if outcome.errors and all(error.code == "no-runtime" for error in outcome.errors):
        raise RunError(outcome.errors)
    graph = outcome.complete()
    return Assignment(spec, replace(request, batch=outcome.batch), tuned), graph, outcome.warnings


def _only_item_is_bad(errors: list[Diagnostic], batch: Batch, item: Item) -> bool:
    names = [stream.path.at(item).file.name for stream in batch.inputs.values() if stream.path]
    return all(error.code.startswith("input-") and any(name in error.message for name in names) for error in errors)


def check_outputs(assignment: Assignment) -> set[str]:
    """Refuse two items at one path, an output that another item reads, and unwritable folders. Gives the folders."""
    batch = assignment.batch
    values = {name: key.values for name, key in batch.keys.items()}
    real_folders: dict[str, str] = {}

    def real(file: str) -> tuple[str, str]:
        folder, separator, name = file.rpartition("/")
        if folder not in real_folders:
            real_folders[folder] = os.path.realpath(folder + separator)
        return real_folders[folder], name

    written_last = {name for name, stream in batch.outputs.items() if stream.slice or name in batch.carried}
    writers: dict[tuple[str, str], tuple[str, Item, str | None]] = {}
    members: set[tuple[tuple[str, str], str | None]] = set()
    folders: set[str] = set()
    for name, stream in batch.outputs.items():
        if stream.path is None:
            continue
        try:
            for item in variants(stream.path, values):
                path = stream.path.at(item)
                file, member = real(path.text), path.member
                if file in writers:
                    other, other_item, other_member = writers[file]
                    # Members of one file are written together: by one item, or one after another at the end.
                    is_last = name in written_last
                    together = is_last == (other in written_last) and (is_last or other_item == item)
                    if (file, member) in members or None in (member, other_member) or not together:
                        raise _clash(path, (other, other_item), (name, item))
                writers.setdefault(file, (name, item, member))
                members.add((file, member))
                if file[0] not in folders:
                    folders.add(file[0])
                    check_writable(path.file)
        except Problem as problem:
            raise SpecError([problem.at(stream.path.place)]) from None

    for stream in batch.inputs.values():
        assert stream.path is not None
        with problems_at(stream.path.place):
            for item in variants(stream.path, values):
                writer = writers.get(real(stream.path.at(item).text))
                if writer and (writer[1] != item or len(item) < len(values)) and not batch.outputs[writer[0]].slice:
                    message = f'{stream.path.at(item)} is an input, and another item writes "{writer[0]}" to it'
                    clash = Problem("output-clash", message, "write the outputs to another folder")
                    raise SpecError([clash.at(stream.path.place)])
    return folders


def _clash(path: DataPath, *writers: tuple[str, Item]) -> Problem:
    first, second = (f'"{name}"' + (f" ({label(item)})" if item else "") for name, item in writers)
    remedy = 'gather the items with slice = "KEY"' if path.member else "put a separator between two holes"
    return Problem(
        "output-clash",
        f"{first} and {second} are both written to {path.file}",
        f"give each a file of its own, or {remedy}",
    )
