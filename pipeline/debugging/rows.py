"""The rows of the table: of each task, those from the first and from the last time that it runs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from pipeline.debugging.statistics import Statistics
from pipeline.debugging.tasks import WatchedTask
from pipeline.expr.functions import shown
from pipeline.expr.values import Value
from pipeline.report.wording import printable
from pipeline.support.dtypes import Array

_PASS_WIDTH = 9  # for each loop around a task


class BufferRow(NamedTuple):
    task: str
    indices: Mapping[str, Value]  # of the loops around the task
    buffer: str
    statistics: Statistics
    contents: Array | None  # only for a dump

    def as_json(self) -> dict[str, Any]:
        return {"task": self.task, "buffer": self.buffer, **self.statistics._asdict(), "pass": pass_text(self.indices)}


class FirstAndLast:
    """Holds the rows of a loop back until it has ended, and passes all of them on in the order of the run."""

    def __init__(self, receive: Callable[[BufferRow], None]) -> None:
        self._receive = receive
        self._seen: set[WatchedTask] = set()
        self._latest: dict[tuple[WatchedTask, bool], Sequence[BufferRow]] = {}
        self._loop: object = None

    def has_seen(self, task: WatchedTask) -> bool:
        return task in self._seen

    def begin(self, task: WatchedTask) -> None:
        outermost = task.loops[0] if task.loops else None
        if outermost is not self._loop:
            self.flush()
        self._loop = outermost

    def add(self, task: WatchedTask, rows: Sequence[BufferRow]) -> None:
        key = (task, task in self._seen)
        self._seen.add(task)
        self._latest.pop(key, None)
        self._latest[key] = rows
        if not any(is_repeat for _, is_repeat in self._latest):
            self.flush()

    def flush(self) -> None:
        held, self._latest = self._latest, {}
        for rows in held.values():
            for row in rows:
                self._receive(row)


class RowTable:
    """Its widths are known before the run, so a crash leaves the lines up to there."""

    def __init__(self, tasks: Sequence[WatchedTask]) -> None:
        self._widths = (
            max([len("task"), *(len(task.name) for task in tasks if task.written)]),
            _PASS_WIDTH * max((len(task.loops) for task in tasks if task.written), default=0),
            max([len("buffer"), *(len(name) for task in tasks for name in task.written)]),
        )

    def heading(self) -> str:
        return self._line(("task", "pass", "buffer"), Statistics._fields)

    def line(self, row: BufferRow) -> str:
        numbers = ["-" if x is None else f"{x:.6g}" if isinstance(x, float) else str(x) for x in row.statistics]
        return self._line((row.task, pass_text(row.indices) or "", row.buffer), numbers)

    def _line(self, names: Sequence[str], numbers: Sequence[str]) -> str:
        left = [printable(name).ljust(width) for name, width in zip(names, self._widths, strict=True) if width]
        return "  ".join([*left, *map(str.rjust, numbers, (12, 12, 12, 7, 7))])


def pass_text(indices: Mapping[str, Value]) -> str | None:
    return " ".join(f"{name}={shown(value)}" for name, value in indices.items()) or None
