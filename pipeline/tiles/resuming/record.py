"""The record of a tiled run: a file of JSON lines, each added when the work that it names is written.

The system keeps what was written through any kill, but not through a power cut. So a line counts only on the machine
and in the boot that wrote it, unless a line "flushed" follows it. A quick run never waits for the disk.
"""

from __future__ import annotations

import json
import os
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import IO, Any, TypeAlias

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.batch.earlier_results import parsed_line
from pipeline.support.files import flush_to_disk, replacing, write_errors
from pipeline.tiles.resuming.variables import from_json, to_json
from pipeline.tiles.running.folders import files_in
from pipeline.tiles.running.headway import Headway
from pipeline.tiles.running.stores import Stores
from pipeline.tiles.running.visits import parts_of

VERSION = 1
FLUSH_SECONDS = 60.0  # the work that a power cut may cost
_BLIND_FLUSH_SECONDS = 2.0  # where the system does not name its boot, so that only what was flushed ever counts
_WORK_PER_FLUSH = 10  # at least, as a multiple of the time that the last flush took
_BOOT_FILE = Path("/proc/sys/kernel/random/boot_id")

Entry: TypeAlias = dict[str, Any]


def this_boot() -> str | None:
    try:
        return _BOOT_FILE.read_text().strip()
    except OSError:
        return None


class EarlierRecord:
    """`header` is empty if there is none."""

    def __init__(self, path: Path) -> None:
        lines: list[bytes] = []
        with suppress(OSError):
            lines = path.read_bytes().splitlines()
        self.path = path
        self.header, *self._entries = list(takewhile(bool, map(parsed_line, lines))) or [{}]

    def check_version(self) -> None:
        if isinstance(version := self.header.get("version"), int) and version > VERSION:
            message = f"{self.path} was written by a later release"
            raise Problem("version", message, "upgrade pipeline, or run without --resume")

    def has(self, key: str) -> bool:
        return any(key in entry for entry in self._entries)

    @property
    def trusted(self) -> list[Entry]:
        if self.header.get("boot") and self.header["boot"] == this_boot():
            return self._entries
        return self._entries[: max((n + 1 for n, entry in enumerate(self._entries) if "flushed" in entry), default=0)]


class TileRecord(Headway):
    def __init__(self, stores: Stores, path: Path) -> None:
        super().__init__(stores.plan)
        self._stores, self._path = stores, path
        self._file: IO[bytes] | None = None
        self._pause = FLUSH_SECONDS if this_boot() else _BLIND_FLUSH_SECONDS
        self._due = time.monotonic() + self._pause
        self._was_flushed = False  # so the record vouches for files even after a power cut
        self._has_inherited = False  # files that an earlier process may not have flushed

    def take_up(self, entries: Sequence[Entry]) -> bool:
        """Whether the parts and notes that the entries need are all there."""
        sizes: dict[tuple[int, int, int | None], int] = {}
        for entry in entries:
            if "drawn" in entry:
                super().finish_drawing()
            elif "tile" in entry:
                sizes[*self.visits[self.finished], entry["tile"]] = entry["bytes"]
                super().finish_tile(entry["tile"])
            elif "visit" in entry:
                sizes[*self.visits[self.finished], None] = entry["bytes"]
                self.variables |= {name: from_json(value) for name, value in entry.get("variables", {}).items()}
                super().finish_visit()
            self._was_flushed |= "flushed" in entry
        self._has_inherited, stage = bool(entries), self.stage
        return all(self._parts_bytes(*key) == nbytes for key, nbytes in sizes.items() if key[0] == stage)

    def start(self, header: Entry, entries: Iterable[Entry]) -> None:
        lines = [{"version": VERSION, "boot": this_boot(), **header}, *entries]
        with replacing(self._path) as temporary:
            temporary.write_text("".join(json.dumps(line) + "\n" for line in lines))
        with write_errors(self._path):
            self._file = self._path.open("ab")

    def finish_drawing(self) -> None:
        self._add({"drawn": True})
        super().finish_drawing()

    def finish_tile(self, number: int) -> None:
        self._add({"tile": number, "bytes": self._parts_bytes(*self.visits[self.finished], number)})
        super().finish_tile(number)
        self._flush_if_due()

    def finish_visit(self) -> None:
        stage, visit = self.visits[self.finished]
        entry: Entry = {"stage": stage, "visit": visit, "bytes": self._parts_bytes(stage, visit, None)}
        if not self._plan.stages[stage].cuts:
            entry["variables"] = {name: to_json(value) for name, value in self.variables.items()}
        self._add(entry)
        super().finish_visit()
        self._flush_if_due()

    def prepare_to_drop(self) -> None:
        if self._was_flushed:
            self._flush()

    def prepare_to_publish(self) -> None:
        self._add({"publishing": True}, to_disk=True)

    def finish(self) -> None:
        self._add({"published": True})

    def _parts_bytes(self, stage: int, visit: int, tile: int | None) -> int:
        return parts_of(self._stores, stage).nbytes(visit, tile) if self._plan.stages[stage].joiners else 0

    def _flush_if_due(self) -> None:
        if time.monotonic() >= self._due:
            self._flush()

    def _flush(self) -> None:
        started = time.monotonic()
        for folder in self._stores.folders.all if self._has_inherited else ():
            # A file that is being written now may be renamed meanwhile.
            for file in files_in(folder):
                with write_errors(Path(file)), suppress(FileNotFoundError):
                    flush_to_disk(file)
        self._stores.flush()
        self._add({"flushed": True}, to_disk=True)
        self._has_inherited, self._was_flushed, now = False, True, time.monotonic()
        self._due = now + max(self._pause, _WORK_PER_FLUSH * (now - started))

    def _add(self, entry: Entry, to_disk: bool = False) -> None:
        assert self._file is not None
        with write_errors(self._path):
            self._file.write(json.dumps(entry).encode() + b"\n")
            self._file.flush()
            if to_disk:
                os.fsync(self._file.fileno())

    def close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
