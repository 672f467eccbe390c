"""The limits that a spec shares with all the specs that it uses."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from pipeline.diagnostics import Place
from pipeline.expr.functions import weight_of
from pipeline.frontend.resolve.context.findings import LimitExceeded
from pipeline.support import limits

_MOST_REHEARSALS = 256


class Budget:
    def __init__(self) -> None:
        self.task_count = 0
        self.loop_depth = 0
        self._work = 0
        self._rehearsals = 0

    def count_tasks(self, count: int, place: Place) -> None:
        self.task_count += count
        if self.task_count > limits.TASKS:
            raise LimitExceeded("limit", f"the spec has more than {limits.TASKS:,} tasks", "use a loop", place=place)

    def rehearse(self) -> bool:
        """Whether one more launch may be rehearsed."""
        self._rehearsals += 1
        return self._rehearsals <= _MOST_REHEARSALS

    def spend(self, values: Iterable[Any], place: Place) -> None:
        """Count the lists and text that an expression handles. Each may be within the limits, and all too much."""
        self._work += sum(weight_of(value) for value in values if isinstance(value, tuple | str))
        if self._work > limits.EXPRESSION_WORK:
            message = f"the spec's expressions handle more than {limits.EXPRESSION_WORK:,} list items and characters"
            raise LimitExceeded("limit", message, "put bulk data in input files", place=place)
