"""Which files a batch writes, and the refusal of two uses of one file that would lose data."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple, TypeAlias

from pipeline.batch.assignment import Assignment
from pipeline.batch.engine import problems_at
from pipeline.diagnostics import Place, Problem, SpecError
from pipeline.files import check_writable
from pipeline.formats import DataPath
from pipeline.ir.batch import Batch, Item, label
from pipeline.ir.graph import Graph
from pipeline.resolve.batch_files import variants

_File: TypeAlias = tuple[str, str]  # a folder and a name, behind every link


class Footprint(NamedTuple):
    folders: set[str]  # that are written to
    rewritten: dict[str, bool]  # input files that are written too, and whether the input in each is lost by it


class _Writer(NamedTuple):
    name: str
    item: Item
    member: str | None


class _RealFiles:
    """`realpath` for thousands of files, with one look at each folder."""

    def __init__(self) -> None:
        self._folders: dict[str, tuple[str, set[str]]] = {}

    def of(self, path: DataPath) -> _File:
        written, separator, name = path.text.rpartition("/")
        if written + separator not in self._folders:
            folder, links = os.path.realpath(written + separator), set()
            with suppress(OSError), os.scandir(folder) as entries:
                links = {entry.name for entry in entries if entry.is_symlink()}
            self._folders[written + separator] = folder, links
        folder, links = self._folders[written + separator]
        return os.path.split(os.path.realpath(path.text)) if name in links else (folder, name)


def check_outputs(assignment: Assignment, graph: Graph) -> Footprint:
    """Refuse two items at one path, an output that another item reads, and unwritable folders."""
    batch, real = assignment.batch, _RealFiles()
    writers = _writers(batch, real)
    rewritten: dict[str, bool] = {}
    for path, reader, place in _inputs(assignment, graph):
        file = real.of(path)
        for writer in writers.get(file, ()):
            updates_it = batch.outputs[writer.name].slice or (reader is None and writer.name in batch.carried)
            if writer.item != reader and not updates_it:
                message = f'{path} is an input, and another item writes "{writer.name}" to it'
                raise SpecError([Problem("output-clash", message, "write the outputs to another folder").at(place)])
            is_lost = _overlap(writer.member, path.member)
            rewritten[os.path.join(*file)] = is_lost or rewritten.get(os.path.join(*file), False)
    return Footprint({folder for folder, _ in writers}, rewritten)


def _writers(batch: Batch, real: _RealFiles) -> dict[_File, list[_Writer]]:
    writers: dict[_File, list[_Writer]] = {}
    members: set[tuple[_File, str]] = set()
    folders: set[str] = set()
    for name, stream in batch.outputs.items():
        if stream.path is None:
            continue
        try:
            for item in variants(stream.path, batch.values):
                path = stream.path.at(item)
                file, writer = real.of(path), _Writer(name, item, path.member and path.member.strip("/"))
                sharers = writers.setdefault(file, [])
                if writer.member and (file, writer.member) in members:
                    raise _clash(path, next(other for other in sharers if other.member == writer.member), writer)
                if sharers and not _can_share(batch, sharers[0], writer):
                    raise _clash(path, sharers[0], writer)
                sharers.append(writer)
                if writer.member:
                    members.add((file, writer.member))
                if file[0] not in folders:
                    folders.add(file[0])
                    check_writable(path.file)
        except Problem as problem:
            raise SpecError([problem.at(stream.path.place)]) from None
    return writers


def _inputs(assignment: Assignment, graph: Graph) -> Iterator[tuple[DataPath, Item | None, Place]]:
    """Each input file, with its item if only one reads it."""
    batch = assignment.batch
    for stream in batch.inputs.values():
        assert stream.path is not None
        with problems_at(stream.path.place):
            for item in variants(stream.path, batch.values):
                yield stream.path.at(item), item if len(item) == len(batch.keys) else None, stream.path.place
    for name, path in assignment.shared_inputs(graph).items():
        yield path, None, graph.buffers[name].place if name in graph.buffers else graph.place


def _can_share(batch: Batch, first: _Writer, second: _Writer) -> bool:
    """Members of one file are written together: by one item, or one after another at the end."""
    is_last = batch.is_written_last(first.name)
    together = is_last == batch.is_written_last(second.name) and (is_last or first.item == second.item)
    return together and not _overlap(first.member, second.member)


def _overlap(member: str | None, other: str | None) -> bool:
    return member is None or other is None or member.strip("/") == other.strip("/")


def _clash(path: DataPath, *writers: _Writer) -> Problem:
    first, second = (f'"{name}"' + (f" ({label(item)})" if item else "") for name, item, _ in writers)
    remedy = 'gather the items with slice = "KEY"' if path.member else "put a separator between two holes"
    if os.path.realpath(path.file) != os.path.abspath(path.file):
        remedy += ", or see where its links lead"
    return Problem(
        "output-clash",
        f"{first} and {second} are both written to {path.file}",
        f"give each a file of its own, or {remedy}",
    )
