"""Which files a batch writes, and the refusal of two uses of one file that would lose data."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.batch.files.accounts import Accounts
from pipeline.batch.files.real_files import RealFile, RealFiles
from pipeline.diagnostics import Place, Problem, SpecError
from pipeline.engine.errors import problems_at
from pipeline.formats import DataPath, check_destination
from pipeline.formats.registry import can_name_other_files, is_store
from pipeline.frontend.resolve.batch.earlier_results import names_matching
from pipeline.frontend.resolve.batch.files import variants
from pipeline.ir.batch import Batch, Item, label
from pipeline.ir.graph import Graph


class TouchedFiles(NamedTuple):
    folders: set[str]  # that are written to
    rewritten: dict[str, bool]  # input files that are written too, and whether the input in each is lost by it
    lookalikes: dict[str, list[str]]  # by input, the results that its path will match


class _ItemWrite(NamedTuple):
    name: str
    item: Item
    member: str | None


class _ItemRead(NamedTuple):
    path: DataPath
    item: Item  # the keys that the path names
    place: Place


def check_outputs(accounts: Accounts, graph: Graph) -> TouchedFiles:
    """Refuse two items at one path, an output that another item reads, and unwritable folders."""
    batch, real = accounts.assignment.batch, RealFiles()
    writers = _writers(batch, real)
    rewritten: dict[RealFile, bool] = {}
    for reader in _readers(accounts, graph):
        for writer in writers.get(file := real.of(reader.path.text), ()):
            _check_in_place(batch, reader, writer)
            rewritten[file] = _is_lost(reader.path, writer.member, accounts) or rewritten.get(file, False)
        # Which members of these are read is not known, so the input may be lost.
        for behind in map(DataPath, accounts.behind(reader.path)):
            for writer in writers.get(file := real.of(behind.text), ()):
                if not can_name_other_files(behind):
                    _check_in_place(batch, reader._replace(path=behind), writer)
                rewritten[file] = True
    results = writers.keys() - rewritten.keys()
    lookalikes = {
        name: [*stream.passed_over, *names_matching(stream.path, results)]
        for name, stream in batch.inputs.items()
        if stream.path and any(batch.keys[key].kind == "files" for key in stream.path.keys)
    }
    files = {os.path.join(*file): is_lost for file, is_lost in rewritten.items()}
    return TouchedFiles({folder for folder, _ in writers}, files, lookalikes)


def _is_lost(read: DataPath, member: str | None, accounts: Accounts) -> bool:
    """Whether writing `member` to the input's file replaces the input. An image outlives the writing of its labels."""
    if member and read.member is None and is_store(read.text):
        return (read.file / member).absolute() in accounts.behind(read)
    return _overlap(member, read.member)


def _check_in_place(batch: Batch, reader: _ItemRead, writer: _ItemWrite) -> None:
    """A file may be replaced by the one item that reads it, or at the end by the result of those that do."""
    if batch.is_written_last(writer.name):
        is_own = all(key in writer.item and writer.item[key] == value for key, value in reader.item.items())
        is_safe = is_own or not _overlap(writer.member, reader.path.member)
    else:
        is_safe = writer.item == reader.item
    if not is_safe:
        message = f'{reader.path} is an input, and another item writes "{writer.name}" to it'
        remedy = "write the outputs to another folder; if that file is an earlier result, delete it"
        raise SpecError([Problem("output-clash", message, remedy).at(reader.place)])


def _writers(batch: Batch, real: RealFiles) -> dict[RealFile, list[_ItemWrite]]:
    writers: dict[RealFile, list[_ItemWrite]] = {}
    members: set[tuple[RealFile, str]] = set()
    folders: set[str] = set()
    for name, stream in batch.outputs.items():
        if stream.path is None:
            continue
        try:
            for item in variants(stream.path, batch.values):
                path = stream.path.at(item)
                file, writer = real.of(path.text), _ItemWrite(name, item, path.member and path.member.strip("/"))
                sharers = writers.setdefault(file, [])
                if writer.member and (file, writer.member) in members:
                    raise _clash(path, next(other for other in sharers if other.member == writer.member), writer)
                if sharers and not _can_share(batch, sharers[0], writer):
                    raise _clash(path, sharers[0], writer)
                sharers.append(writer)
                if writer.member:
                    members.add((file, writer.member))
                if file[0] not in folders or is_store(path.text):
                    folders.add(file[0])
                    check_destination(path)
        except Problem as problem:
            raise SpecError([problem.at(stream.path.place)]) from None
    return writers


def _readers(accounts: Accounts, graph: Graph) -> Iterator[_ItemRead]:
    batch = accounts.assignment.batch
    for stream in batch.inputs.values():
        assert stream.path is not None
        with problems_at(stream.path.place):
            for item in variants(stream.path, batch.values):
                yield _ItemRead(stream.path.at(item), item, stream.path.place)
    for plan in accounts.plans:
        for name, path in plan.inputs.items():
            yield _ItemRead(path, {}, graph.buffers[name].place if name in graph.buffers else graph.place)


def _can_share(batch: Batch, first: _ItemWrite, second: _ItemWrite) -> bool:
    """Members of one file are written together: by one item, or one after another at the end."""
    is_last = batch.is_written_last(first.name)
    together = is_last == batch.is_written_last(second.name) and (is_last or first.item == second.item)
    return together and not _overlap(first.member, second.member)


def _overlap(member: str | None, other: str | None) -> bool:
    return member is None or other is None or member.strip("/") == other.strip("/")


def _clash(path: DataPath, *writers: _ItemWrite) -> Problem:
    first, second = (f'"{name}"' + (f" ({label(item)})" if item else "") for name, item, _ in writers)
    remedy = 'stack the items with slice = "KEY"' if path.member else "put a separator between two holes"
    if os.path.realpath(path.file) != os.path.abspath(path.file):
        remedy += ", or see where its links lead"
    return Problem(
        "output-clash",
        f"{first} and {second} are both written to {path.file}",
        f"give each a file of its own, or {remedy}",
    )
