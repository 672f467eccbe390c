"""Items as Dask tasks, and what becomes of them when a worker dies.

Dask would run a dead worker's tasks again whole, and in the end fail them all, even those that only waited there.
So a task runs at most once, and leaves marks on the scheduler that tell how far it came.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pipeline.batch.assignment import Assignment
from pipeline.diagnostics import RunError
from pipeline.engine.flow import ItemOutcome
from pipeline.formats import DataPath, files_behind
from pipeline.ir.batch import Item
from pipeline.support.files import file_version

# One death may be the machine's doing, as when a job's time runs out.
_DEATHS_TO_BLAME = 2


@dataclass
class Chunk:
    """`earlier` has the versions of the output files that were there before it ran."""

    assignment: Assignment
    start: int  # the first item's place in the batch
    items: Sequence[Item]
    deaths: int = 0  # of workers that were running its only item
    earlier: dict[str, object] = field(init=False)

    def __post_init__(self) -> None:
        outputs = (path for item in self.items for path in self.assignment.own_files(item).values())
        self.earlier = {path.text: version for path in outputs if (version := file_version(path.file))}

    def salvage(self, was_running: bool) -> tuple[list[ItemOutcome], list[Chunk]]:
        """After its worker's death: the items that are settled, and chunks for the others."""
        settled: list[ItemOutcome] = []
        again: list[Chunk] = []
        deaths = self.deaths + (was_running and len(self.items) == 1)
        for start, item in enumerate(self.items, self.start):
            if done := self._if_input_replaced(item):
                settled.append(done)
            elif deaths >= _DEATHS_TO_BLAME:
                message = f"it crashed its worker {deaths} times\n  help: run it without a cluster to see why"
                settled.append(ItemOutcome(item, None, RunError(message)))
            else:
                again.append(Chunk(self.assignment, start, [item], deaths))
        return settled, again

    def _if_input_replaced(self, item: Item) -> ItemOutcome | None:
        """Run again, such an item would take its result for its input."""
        outputs = list(self.assignment.own_files(item).values())
        written = [path for path in outputs if file_version(path.file) != self.earlier.get(path.text)]
        inputs = list(self.assignment.inputs(item).values()) if written else []
        sources = [DataPath(file) for path in inputs for file in files_behind(path)]
        replaced = [path for path in (*inputs, *sources) if _is_among(path, written)]
        if not replaced:
            return None
        message = f"its worker died after replacing {replaced[0]}\n  help: restore that file, and run again"
        return ItemOutcome(item, None, None if written == outputs else RunError(message))


def _is_among(path: DataPath, others: Iterable[DataPath]) -> bool:
    return any(
        os.path.realpath(path.text) == os.path.realpath(other.text)
        and (not path.member or not other.member or path.member.strip("/") == other.member.strip("/"))
        for other in others
    )
