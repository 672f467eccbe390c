"""A graph's operations as the tasks that a user wrote, with what each reads and writes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pipeline.diagnostics import SpecError, did_you_mean, listing, those_of
from pipeline.expr.values import ElementRead, Late, Value
from pipeline.ir import operations as op
from pipeline.ir.arrays import ViewRead, leaves
from pipeline.ir.graph import Graph, Task
from pipeline.ir.usage import Use, elements, uses, variables_read, variables_written
from pipeline.ir.views import View
from pipeline.report.wording import all_tasks
from pipeline.support.dtypes import Numeric


@dataclass(frozen=True, eq=False)
class WatchedTask:
    """A task with no body, a whole library step, or the copies into or out of a used spec."""

    origin: op.Origin
    kind: str
    operations: tuple[op.Operation, ...]
    loops: tuple[op.Loop, ...]  # around it, the outermost first
    reads: tuple[View, ...]  # of what was there before it
    touched: tuple[str, ...]
    written: tuple[str, ...]
    overwritten: frozenset[str]  # every byte, whenever it runs
    variables_read: frozenset[str]
    variables_computed: tuple[str, ...]

    @property
    def name(self) -> str:
        return self.origin.name

    @property
    def runs_on_host(self) -> bool:
        return self.kind == "python" and not any(
            isinstance(each, op.HostCall) and each.on_device for each in self.operations
        )

    def last_pass(self) -> dict[str, Value]:
        """Values that the loops' indices surely have when the task runs for the last time."""
        indices: dict[str, Value] = {}
        for loop in reversed(self.loops) if self.origin.when is True else ():
            if loop.until is None and isinstance(loop.values, range | tuple) and loop.values:
                indices[loop.index] = loop.values[-1]
            if not loop.surely_runs:
                break
        return indices


class TaskIndex:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self.tasks = dict(all_tasks(graph.tasks))
        self._steps = [name for name, task in self.tasks.items() if task.is_library_step]

    def is_within(self, name: str, task: str) -> bool:
        """A task's own name may have a slash in it too."""
        if not name.startswith(f"{task}/"):
            return name == task
        return name not in self.tasks or any(name == each for each, _ in all_tasks(self.tasks[task].body, f"{task}/"))

    def owner(self, operation: op.Operation) -> str | None:
        """None for what no task does, such as giving a buffer its first contents."""
        origin, name = operation.origin, operation.origin.name
        if step := self._step_around(name):
            return step
        if not origin.statement:
            return name if name in self.tasks and not origin.starts_buffer else None
        # It is part of a function such as `sort`, and is named below the statement's task.
        while name and name not in self.tasks:
            name = name.rpartition("/")[0]
        return name or None

    def _step_around(self, name: str) -> str | None:
        return next((step for step in self._steps if self.is_within(name, step)), None)

    def full_name(self, given: str) -> str:
        """The name of a task within a loop or a used spec may be given without its parents'."""
        names = [name for name in self.tasks if self._step_around(name) in (None, name)]
        meant = [given] if given in names else [name for name in names if name.endswith(f"/{given}")]
        if len(meant) > 1:
            raise SpecError(f'--until: several tasks are named "{given}"\n  help: give one of {listing(meant)}')
        if not meant:
            otherwise = those_of("it", "tasks", names, 40)
            remedy = did_you_mean(given, [*names, *(name.rpartition("/")[2] for name in names)], otherwise)
            raise SpecError(f'--until: the spec has no task "{given}"\n  help: {remedy}')
        return meant[0]

    def watched(self, name: str, operations: Sequence[op.Operation], loops: tuple[op.Loop, ...]) -> WatchedTask:
        task, buffers = self.tasks[name], self._graph.buffers

        def is_shown(buffer: str) -> bool:
            return buffers[buffer].role == "declared" and not (task.is_library_step and buffer.startswith(f"{name}/"))

        own_variables = set().union(*map(variables_written, operations))
        reads: list[View] = []
        filled: list[Use] = []
        for outer in operations:
            for view, is_steady in _views_read(outer, own_variables):
                if is_shown(view.buffer) and not any(_covers(use, view) for use in filled):
                    reads.append(view if is_steady else buffers[view.buffer].view)
            filled += [use for use in uses(outer) if use.fills and outer.origin.when == task.when]
        used = [use for operation in operations for use in uses(operation) if is_shown(use.buffer)]
        return WatchedTask(
            op.Origin(name, task.place, task.when, operations[-1].origin.device),
            task.kind,
            tuple(operations),
            loops,
            tuple(dict.fromkeys(reads)),
            tuple(dict.fromkeys(use.buffer for use in used)),
            tuple(dict.fromkeys(use.buffer for use in used if use.writes)),
            frozenset(use.buffer for use in filled if _covers(use, buffers[use.buffer].view)),
            frozenset().union(*map(variables_read, operations)),
            _computed_variables(task, operations),
        )


def pass_of(task: WatchedTask, variables: Mapping[str, Value]) -> dict[str, Value]:
    return {loop.written_index or loop.index: variables[loop.index] for loop in task.loops}


def _computed_variables(task: Task, operations: Sequence[op.Operation]) -> tuple[str, ...]:
    lets = [each for each in operations if isinstance(each, op.Let) and task.kind == "let"]
    return tuple(name for let in lets for name, value in let.assignments if isinstance(value, Late))


def _covers(use: Use, view: View) -> bool:
    return use.buffer == view.buffer and use.start <= view.span[0] and view.span[1] <= use.stop


def _views_read(outer: op.Operation, changing: set[str]) -> Iterator[tuple[View, bool]]:
    """Each with whether its place is known before the task starts."""
    for operation in op.flatten([outer]):
        is_steady = not variables_read(operation) & changing
        yield from ((view, is_steady or view.fixed) for view in _sources(operation))


def _sources(operation: op.Operation) -> Iterator[View]:
    match operation:
        case op.Launch(kernel=kernel, arguments=arguments):
            for parameter, argument in zip(kernel.parameters, arguments, strict=True):
                if isinstance(argument, op.Memory) and argument.access in ("read", "update") and parameter.may_read:
                    yield argument.view
        case op.Compute(statements=statements):
            yield from (leaf.view for each in statements for leaf in leaves(each.value) if isinstance(leaf, ViewRead))
        case op.Copy(source=source):
            yield source
        case op.Swap(first=first, second=second):
            yield from (first, second)
        case op.HostCall(buffers=buffers):
            yield from (memory.view for _, memory in buffers)
        case op.Let():
            yield from map(_element_view, elements(operation))


def _element_view(element: ElementRead) -> View:
    return View(element.buffer, Numeric(element.scalar), (), (), element.offset, element.span)
