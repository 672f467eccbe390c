"""The record of what a batch has written, from which `--resume` learns what is left.

It is a file of JSON lines beside the outputs. The first has the format's version, and what all items
depend on. Each other line is a finished item, added after its files are in place; or a stack, or an input file
that the batch writes to, added before and after it is replaced.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import IO, Any

from pipeline.batch.assignment import Assignment
from pipeline.batch.files.accounts import Accounts
from pipeline.batch.resume.first_records import FirstRecord
from pipeline.batch.resume.partials import Partials
from pipeline.batch.resume.rewrites import Entry, Rewrites
from pipeline.batch.resume.stamps import OWN_PLAN, Stamps, member_digest, output_stamp
from pipeline.diagnostics import Problem
from pipeline.engine.stamps import first_change
from pipeline.formats import DataPath
from pipeline.frontend.resolve.batch.earlier_results import parsed_line, record_path
from pipeline.ir.batch import Item
from pipeline.ir.graph import Graph
from pipeline.support.files import replacing, write_errors, write_problem

VERSION = 2
_to_json = json.JSONEncoder(check_circular=False).encode


def journal_path(assignment: Assignment) -> Path | None:
    return record_path(assignment.spec, assignment.batch.outputs)


def item_key(item: Item) -> str:
    return _to_json(list(item.values()))


class Journal:
    def __init__(self, accounts: Accounts, rewrites: Rewrites) -> None:
        self.assignment = accounts.assignment
        self.path = journal_path(self.assignment)
        self.stamps = Stamps(accounts, rewrites, self.path.parent if self.path else Path())
        self.partials = Partials(self.path or Path())
        self.first_record: FirstRecord | None = None
        self._accounts = accounts
        self._rewrites = rewrites
        self._changed: str | None = "there is no record of an earlier run"  # why no item can be kept
        self._items: dict[str, Entry] = {}
        self._stacks: dict[str, Entry] = {}
        self._unsealed: list[DataPath] = []
        self._file: IO[bytes] | None = None

    def read(self, graph: Graph) -> None:
        """Comes before any use of `stamps`, which go by the inputs that the record says were replaced."""
        if self.path is None:
            return
        try:
            lines = [parsed_line(line) for line in self.path.read_bytes().splitlines()]
        except OSError:
            return
        header, *entries = lines or [{}]
        if isinstance(header.get("version"), int) and header["version"] > VERSION:
            message = f"{self.path} was written by a later release"
            raise Problem("version", message, "upgrade pipeline, or run without --resume")
        if not isinstance(header.get("depends_on"), dict):
            return
        self._rewrites.take_up(entries)
        cut_short = self._rewrites.end()
        if header.get("version") == 1:
            self.first_record = FirstRecord(self.path, lines, self._accounts, graph, self._rewrites)
            self._changed = self.first_record.change()
        else:
            self._changed = first_change(header["depends_on"], self.stamps.shared)
        if cut_short:
            self._open()
            self.add([{}, *cut_short])  # the empty entry ends a line that the kill may have cut
        for entry in () if self._changed else entries:
            if "item" in entry:
                self._items[str(entry["item"])] = entry
            elif "stack" in entry and not self.first_record:
                self._stacks[str(entry["stack"])] = entry

    def staleness(self, item: Item) -> str | None:
        """Why an item has to run, or None if its outputs stand."""
        entry = self._items.get(item_key(item))
        if self._changed or entry is None:
            return self._changed or "no result is on record"
        if self.first_record:
            self._stacks |= self.first_record.stack_entries(item, self.stamps)
            if doubt := self.first_record.doubt(item, entry):
                return doubt
            entry = self._items[item_key(item)] = self.first_record.upgraded(item, entry, self.stamps)
        earlier, now = entry.get("inputs", {}), self.stamps.read_by(item)
        if earlier != now:
            return first_change(earlier.get(OWN_PLAN, {}), now.get(OWN_PLAN, {})) or "the input changed"
        return self._output_fault(item, entry.get("outputs", {}))

    def _output_fault(self, item: Item, written: Mapping[str, Any]) -> str | None:
        for name, path in self.assignment.outputs(item).items():
            place, earlier, *digest = written.get(name) or (None, None)
            if place != self.stamps.name(path):
                return "the output has another path"
            if self.assignment.batch.outputs[name].slice:
                if not (self.partials.is_begun(path) or self._is_whole(path)):
                    return "the output is missing"
            elif (now := output_stamp(path)) is None:
                return "the output is missing"
            elif now != earlier and not (any(digest) and digest == [member_digest(path)]):
                return "the output was changed"
        return None

    def _is_whole(self, stack: DataPath) -> bool:
        entry, now = self._stacks.get(self.stamps.name(stack)), output_stamp(stack)
        if entry is None or now is None:
            return False
        return bool(now != entry["replaces"] if "replaces" in entry else now == entry.get("stamp"))

    def start(self, kept: list[Item], unfinished: Collection[DataPath]) -> None:
        """Begin the record anew, with the items and stacks that stand."""
        if self.path is None:
            return
        for stack in unfinished:
            self._stacks.pop(self.stamps.name(stack), None)
        entries = [
            {"version": VERSION, "depends_on": self.stamps.shared},
            *(self._items[item_key(item)] for item in kept),
            *self._stacks.values(),
            *self._rewrites.entries.values(),
        ]
        self.close()  # Windows replaces no open file
        with replacing(self.path) as temporary:
            temporary.write_text("".join(json.dumps(entry) + "\n" for entry in entries))
        self._open()
        self._items.clear()

    def _open(self) -> None:
        assert self.path is not None
        with write_errors(self.path):
            self._file = self.path.open("ab")

    def add_item(self, item: Item, read: Mapping[str, Any], digests: Mapping[str, str]) -> None:
        """`read` is from before the inputs were read."""
        self._add({"item": item_key(item), "inputs": read, "outputs": self.stamps.written_by(item, digests)})

    def expect_stack(self, stack: DataPath) -> None:
        """Note a stack whose file is about to be written. After a kill, it is whole if its partial file is gone."""
        self._unsealed.append(stack)
        replaced = output_stamp(stack) if self.partials.is_begun(stack) else None
        self._add({"stack": self.stamps.name(stack), "replaces": replaced})

    def seal_stacks(self) -> None:
        """Comes last, since other outputs may be members of the same files."""
        while self._unsealed:
            if not self.partials.is_begun(stack := self._unsealed.pop()):
                self._add({"stack": self.stamps.name(stack), "stamp": output_stamp(stack)})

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
            self._file = None
