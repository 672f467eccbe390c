"""The names of the tasks in one list, and the order that `after` gives them."""

from __future__ import annotations

import graphlib
import heapq
from collections import defaultdict
from collections.abc import Sequence

from pipeline.diagnostics import Note, Problem, did_you_mean, listing
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir.graph import Task
from pipeline.ir.usage import Use, uses


class TaskList:
    """`names` and `after` go by position in the file; `order` lists those positions as they run."""

    def __init__(self, scope: Scope, tasks: Sequence[models.TaskTable], place: SpecPlace) -> None:
        self._scope = scope
        self._findings = scope.findings
        self._place = place
        self.names = self._name(tasks)
        numbers = {name: number for number, name in enumerate(self.names)}
        self.after = [self._find_after(task, number, numbers) for number, task in enumerate(tasks)]
        self.awaited = {earlier for after in self.after for earlier in after}
        self.order = self._sort()

    def _name(self, tasks: Sequence[models.TaskTable]) -> list[str]:
        taken: dict[str, int] = {}
        for number, task in enumerate(tasks):
            if task.name is not None and (first := taken.setdefault(task.name, number)) != number:
                note = Note((self._place / first / "name").locate(), "the first is here")
                problem = Problem("name-clash", f'two tasks are named "{task.name}"', "rename one", notes=[note])
                self._findings.report(problem, self._place / number / "name", always=True)
        names, counts = [], defaultdict[str, int](int)
        for number, task in enumerate(tasks):
            name = stem = task.name if task.name is not None else _default_name(task)
            while taken.setdefault(name, number) != number:
                counts[stem] += 1
                name = f"{stem}_{counts[stem] + 1}"
            names.append(name)
        return names

    def _find_after(self, task: models.TaskTable, number: int, numbers: dict[str, int]) -> list[int]:
        found = []
        for position, name in enumerate([task.after] if isinstance(task.after, str) else task.after or []):
            if name in numbers:
                found.append(numbers[name])
            else:
                remedy = did_you_mean(name, numbers, f"the tasks of this list are {listing(numbers)}")
                problem = Problem("unknown-task", f'there is no task "{name}" in this list', remedy)
                self._findings.report(problem, self._place / number / "after" / position)
        return found

    def _sort(self) -> list[int]:
        everything = list(range(len(self.names)))
        if all(earlier < number for number in everything for earlier in self.after[number]):
            return everything
        sorter = graphlib.TopologicalSorter(dict(enumerate(self.after)))
        try:
            sorter.prepare()
        except graphlib.CycleError as error:
            cycle = error.args[1][::-1]
            message = "these tasks each come after the next: " + " -> ".join(self.names[task] for task in cycle)
            problem = Problem("task-cycle", message, "remove one of the after names")
            self._findings.report(problem, self._place / cycle[0] / "after", always=True)
            return everything
        order: list[int] = []
        ready: list[int] = []
        while sorter.is_active():
            for number in sorter.get_ready():
                heapq.heappush(ready, number)
            order.append(heapq.heappop(ready))
            sorter.done(order[-1])
        return order

    def check_reversals(self, tasks: Sequence[Task]) -> None:
        """Refuse an order that reverses two conflicting tasks as a side effect. `tasks` are in running order."""
        if self.order == sorted(self.order):
            return
        # Sets of tasks are integers, with a bit for each position in the file.
        ancestors: dict[int, int] = {}
        readers, writers = defaultdict[str, int](int), defaultdict[str, int](int)
        used: dict[int, list[Use]] = {}
        for number, task in zip(self.order, tasks, strict=True):
            ancestors[number] = 0
            for earlier in self.after[number]:
                ancestors[number] |= ancestors[earlier] | 1 << earlier
            used[number] = [use for operation in task.operations for use in uses(operation) if use.reads or use.writes]
            for use in used[number]:
                rivals = (writers[use.buffer] | (readers[use.buffer] if use.writes else 0)) & ~ancestors[number]
                while (other := rivals.bit_length() - 1) > number:
                    rivals ^= 1 << other
                    if any(_conflict(use, theirs) for theirs in used[other]):
                        self._report_reversal(number, other, use.buffer)
                        return
                (writers if use.writes else readers)[use.buffer] |= 1 << number

    def _report_reversal(self, delayed: int, other: int, buffer: str) -> None:
        first, second = self.names[delayed], self.names[other]
        problem = Problem(
            "task-order",
            f'after moves "{first}" behind "{second}", and both use "{self._scope.short_name(buffer)}"',
            f'say which is meant: add after = "{first}" to "{second}", or after = "{second}" to "{first}"',
            notes=[Note((self._place / other).locate(), f'"{second}" is here')],
        )
        self._findings.report(problem, self._place / delayed / ("after" if self.after[delayed] else "name"))


def _conflict(one: Use, other: Use) -> bool:
    overlap = one.buffer == other.buffer and one.start < other.stop and other.start < one.stop
    return overlap and (one.writes or other.writes)


def _default_name(task: models.TaskTable) -> str:
    if task.kernel is not None:
        return task.kernel.rpartition(".")[2]
    return next(iter(task.kinds), "task")
