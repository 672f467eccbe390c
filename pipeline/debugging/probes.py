"""Puts a probe before and after each task. To the planner, a probe is a `python` task."""

from __future__ import annotations

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

from pipeline.debugging.tasks import TaskIndex, WatchedTask
from pipeline.diagnostics import SpecError
from pipeline.ir import operations as op
from pipeline.ir.graph import Graph
from pipeline.ir.kernels import Access

_NO_FUNCTION = op.FunctionName("module", __name__, "", "")


@dataclass(frozen=True, eq=False, slots=True)
class Probe(op.HostCall):
    """Whole buffers go by their names. Before a task, the views that it reads follow, as "<0", "<1" and so on."""

    task: WatchedTask
    moment: Literal["before", "after"]


@dataclass(frozen=True, eq=False, slots=True)
class StopHere(op.HostCall):
    """Ends the run."""


def with_probes(graph: Graph, until: str | None = None, mirrors: Container[str] | None = None) -> Graph:
    """The graph with its probes, and with no outputs.

    A graph that `mirrors` some tasks of another has probes only there. They may write, and it calls no host function.
    """
    inserter = _ProbeInserter(graph, until, mirrors)
    body = [each for each in graph.operations[graph.preamble :] if not isinstance(each, op.Download)]
    operations = (*graph.operations[: graph.preamble], *inserter.block(body, ()))
    if inserter.until is not None:
        raise SpecError(f'--until: the task "{inserter.until}" is switched off\n  help: name a task that runs')
    return replace(graph, operations=operations, outputs={})


def watched_tasks(probed: Graph) -> list[WatchedTask]:
    return list(dict.fromkeys(each.task for each in op.flatten(probed.operations) if isinstance(each, Probe)))


class _ProbeInserter:
    def __init__(self, graph: Graph, until: str | None, mirrors: Container[str] | None) -> None:
        self._graph, self._index, self._mirrors = graph, TaskIndex(graph), mirrors
        self.until = None if until is None else self._index.full_name(until)  # None once the halt is placed

    def block(self, block: Sequence[op.Operation], loops: tuple[op.Loop, ...]) -> Iterator[op.Operation]:
        until, index = self.until, self._index
        for is_last, run in groupby(block, lambda each: until is not None and index.is_within(each.origin.name, until)):
            halts = self.until if is_last else None
            self.until = None if halts else self.until
            for name, group in groupby(run, index.owner):
                operations = list(group)
                yield from self._task(name, operations, loops) if name else operations
            if halts:
                task = index.tasks[halts]
                # In a loop, the task may run only on a later pass.
                yield StopHere(op.Origin(halts, task.place, task.when if loops else True), _NO_FUNCTION, (), (), False)

    def _task(self, name: str, operations: list[op.Operation], loops: tuple[op.Loop, ...]) -> Iterator[op.Operation]:
        if self._index.tasks[name].kind == "for":
            yield from (self._loop(each, loops) if isinstance(each, op.Loop) else each for each in operations)
            return
        # The task's condition and its views' places may be read from buffers first.
        is_let = self._index.tasks[name].kind == "let"
        start = next((n for n, each in enumerate(operations) if not isinstance(each, op.Let)), len(operations) - is_let)
        yield from operations[:start]
        if not operations[start:]:
            return
        task = self._index.watched(name, operations[start:], loops)
        if self._mirrors is not None and task.runs_on_host:
            operations = [each for each in operations if not isinstance(each, op.HostCall)]
        if not (task.written or task.variables_computed) or (self._mirrors is not None and name not in self._mirrors):
            yield from operations[start:]
            return
        yield self._probe(task, "before")
        yield from operations[start:]
        yield self._probe(task, "after")

    def _loop(self, loop: op.Loop, around: tuple[op.Loop, ...]) -> op.Loop:
        return replace(loop, body=tuple(self.block(loop.body, (*around, loop))))

    def _probe(self, task: WatchedTask, moment: Literal["before", "after"]) -> Probe:
        names = task.touched if moment == "before" else task.written
        views = {name: self._graph.buffers[name].view for name in names}
        if moment == "before" and self._mirrors is None:
            views |= {f"<{number}": view for number, view in enumerate(task.reads)}
        access: Access = "read" if self._mirrors is None else "update"
        buffers = tuple((key, op.Memory(view, access)) for key, view in views.items())
        return Probe(task.origin, _NO_FUNCTION, buffers, (), False, task, moment)
