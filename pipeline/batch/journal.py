"""The record of what a batch has written, from which `--resume` learns what is left.

It is a file of JSON lines beside the outputs. The first has the format's version, and what all items
depend on. Each other line is a finished item or stack, added after its files are in place, or an input file
that the batch writes to, added before and after that.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from pipeline.batch.assignment import Assignment
from pipeline.batch.rewrites import Rewrites, stamp
from pipeline.batch.stacks import partial_path
from pipeline.diagnostics import Problem
from pipeline.expr.values import Late
from pipeline.files import replacing, write_errors, write_problem
from pipeline.formats import DataPath
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph

VERSION = 1
_to_json = json.JSONEncoder(check_circular=False).encode


def journal_path(assignment: Assignment) -> Path | None:
    """In the folder of the first output."""
    folders = []
    for stream in assignment.batch.outputs.values():
        if stream.path:
            steady = "".join(piece if isinstance(piece, str) else "\0" for piece in stream.path.file).partition("\0")[0]
            folders.append(
                os.path.realpath(stream.path.base / (steady.rpartition("/")[0] or "/" * steady.startswith("/")))
            )
    return Path(folders[0], f".{assignment.spec.stem}.resume.jsonl") if folders else None


def fingerprint(assignment: Assignment, graph: Graph, rewrites: Rewrites) -> dict[str, Any]:
    """What every item depends on, by the words that say what has changed."""
    parts: dict[str, Any] = {}
    for file in graph.files:
        with contextlib.suppress(OSError):
            name = "the spec" if file == assignment.spec else file.name
            parts[name] = _digest(str(parts.get(name, "")).encode() + file.read_bytes())
    for name, value in graph.params.items():
        if not isinstance(value, Late) and name not in assignment.batch.keys and name in assignment.request.params:
            parts[f"the param {name}"] = repr(value)
    for name, path in assignment.shared_inputs(graph).items():
        parts[f"the input {name}"] = [path.file.name, path.member, rewrites.original_stamp(path)]
    for key in assignment.batch.gathering_keys:
        parts[f"the values of {key}"] = _digest(repr(list(assignment.batch.keys[key].values)).encode())
    return parts


def item_key(item: Item) -> str:
    return _to_json(list(item.values()))


class Journal:
    def __init__(self, assignment: Assignment, graph: Graph, rewrites: Rewrites) -> None:
        self.assignment = assignment
        self._graph = graph
        self._rewrites = rewrites
        self.path = journal_path(assignment)
        self.fingerprint = fingerprint(assignment, graph, rewrites)
        self.changed: str | None = "there is no record of an earlier run"  # why no item can be kept
        self._items: dict[str, dict[str, Any]] = {}
        self._stacks: dict[str, dict[str, Any]] = {}
        self._file: IO[bytes] | None = None

    def read(self) -> None:
        try:
            lines = self.path.read_bytes().splitlines() if self.path else []
        except OSError:
            return
        header, *entries = [_parsed(line) for line in lines] or [{}]
        if isinstance(header.get("version"), int) and header["version"] > VERSION:
            message = f"{self.path} was written by a later release"
            raise Problem("version", message, "upgrade pipeline, or run without --resume")
        earlier = header.get("depends_on")
        if not isinstance(earlier, dict):
            return
        self._rewrites.take_up(entries)
        if cut_short := self._rewrites.end():
            self._open()
            self.add([{}, *cut_short])  # the empty entry ends a line that the kill may have cut
        if self._rewrites.entries:  # a shared input may be among them
            self.fingerprint = fingerprint(self.assignment, self._graph, self._rewrites)
        differing = [
            name for name in {**self.fingerprint, **earlier} if earlier.get(name) != self.fingerprint.get(name)
        ]
        self.changed = f"{differing[0]} changed" if differing else None
        for entry in () if differing else entries:
            if "item" in entry:
                self._items[str(entry["item"])] = entry
            elif "stack" in entry:
                self._stacks[str(entry["stack"])] = entry

    def input_stamps(self, item: Item) -> dict[str, Any]:
        paths, stamp_of = self.assignment.inputs(item), self._rewrites.original_stamp
        return {name: [os.path.basename(path.text), stamp_of(path)] for name, path in paths.items()}

    def _output_stamps(self, item: Item) -> dict[str, Any]:
        return {name: stamp(path.text) for name, path in self.assignment.own_files(item).items()}

    def staleness(self, item: Item) -> str | None:
        """Why an item has to run, or None if its outputs stand."""
        entry = self._items.get(item_key(item))
        if self.changed or entry is None:
            return self.changed or "no result is on record"
        if entry.get("inputs") != self.input_stamps(item):
            return "the input changed"
        paths, stacks = self.assignment.own_files(item), self.assignment.stacks(item)
        stamps = self._output_stamps(item)
        if None in stamps.values() or not all(self.is_whole(path) or self.is_begun(path) for path in stacks):
            return "the output is missing"
        # A file with members may have been written to again since.
        written = entry.get("outputs", {})
        altered = any(stamps[name] != written.get(name) for name in stamps if not paths[name].member)
        return "the output was changed" if altered else None

    def is_begun(self, stack: DataPath) -> bool:
        return partial_path(stack).exists()

    def is_whole(self, stack: DataPath) -> bool:
        entry = self._stacks.get(_stack_key(stack))
        return entry is not None and not self.is_begun(stack) and entry.get("stamp") == stamp(stack.text)

    def start(self, kept: list[Item]) -> None:
        """Begin the record anew, with the items that stand."""
        if self.path is None:
            return
        entries = [
            {"version": VERSION, "depends_on": self.fingerprint},
            *(self._items[item_key(item)] for item in kept),
            *self._stacks.values(),
            *self._rewrites.entries.values(),
        ]
        with replacing(self.path) as temporary:
            temporary.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
        self._open()
        self._items.clear()

    def _open(self) -> None:
        assert self.path is not None
        self.close()
        with write_errors(self.path):
            self._file = self.path.open("ab")

    def add_item(self, item: Item, input_stamps: Mapping[str, Any]) -> None:
        """`input_stamps` are from before the inputs were read."""
        self._add({"item": item_key(item), "inputs": input_stamps, "outputs": self._output_stamps(item)})

    def add_stack(self, stack: DataPath) -> None:
        self._add({"stack": _stack_key(stack), "stamp": stamp(stack.text)})

    def add(self, entries: Iterable[Mapping[str, Any]]) -> None:
        for entry in entries:
            self._add(entry)

    def _add(self, entry: Mapping[str, Any]) -> None:
        if self._file and self.path:
            try:
                self._file.write(_to_json(entry).encode() + b"\n")
                self._file.flush()
            except OSError as error:
                raise write_problem(self.path, error) from error

    def close(self) -> None:
        if self._file:
            with contextlib.suppress(OSError):
                self._file.close()


def _stack_key(stack: DataPath) -> str:
    return f"{os.path.abspath(stack.file)}::{stack.member or ''}"


def _parsed(line: bytes) -> dict[str, Any]:
    """A kill may have cut the last line short."""
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
