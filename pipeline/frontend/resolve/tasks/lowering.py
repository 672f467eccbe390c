"""Lower a list of tasks to operations, in the order in which they run."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from pipeline.diagnostics import Problem, did_you_mean, listing
from pipeline.expr.syntax import LineProblem
from pipeline.expr.values import UNKNOWN, HostVariable, Late, Value, both, fold, is_list
from pipeline.frontend.resolve.compute.assignments import lower_statements
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.tasks.launches import lower_launch
from pipeline.frontend.resolve.tasks.loops import LoopTask
from pipeline.frontend.resolve.tasks.ordering import TaskList
from pipeline.frontend.resolve.tasks.swaps import lower_swap
from pipeline.frontend.resolve.tasks.variables import lower_let
from pipeline.frontend.resolve.values.element_reads import reads_elements, with_reads_first
from pipeline.frontend.resolve.values.evaluation import evaluate
from pipeline.frontend.spec import models
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.graph import Task
from pipeline.ir.target import DEFAULT_DEVICE

if TYPE_CHECKING:
    from pipeline.frontend.resolve.context.step_calls import LoweredStep, StepCall

_ASSIGNED = re.compile(r"(?:^|;)[ \t]*(\w+)[ \t]*=", re.MULTILINE)
_RACES = {"race", "data-race"}  # `check`'s name and the sanitizer's for one mistake


def lower_tasks(scope: Scope, tasks: Sequence[models.TaskTable], place: SpecPlace, parent: op.Origin) -> list[Task]:
    """`parent` holds what the tasks inherit from their loop, or from the task that uses their spec."""
    if scope.caller.kept is not None:
        from pipeline.frontend.resolve.tasks.kept_steps import kept_task

        return [kept_task(scope, parent)]
    resolution = scope.resolution
    resolution.budget.count_tasks(len(tasks), place)
    listed = TaskList(scope, tasks, place)
    full_names = [f"{parent.name}/{name}" if parent.name else name for name in listed.names]
    step = scope.loaded.path.stem if scope.is_standard else ""
    lowered = []
    for number in listed.order:
        name, after = full_names[number], listed.after[number]
        origin = op.Origin(
            name,
            place / number,
            parent.when,
            parent.device,
            (*parent.within, name) if number in listed.awaited else parent.within,
            (*parent.after, *(full_names[earlier] for earlier in after)),
            allowed=parent.allowed | _allowed(scope, tasks[number].allow, place / number / "allow"),
            step=parent.step or step,
        )
        with scope.findings.allowing(origin.allowed):
            task = _lower_task(scope, tasks[number], origin, place / number)
        lowered.append(replace(task, name=listed.names[number], after=tuple(listed.names[n] for n in after)))
    listed.check_reversals(lowered)
    return lowered


def _allowed(scope: Scope, written: str | list[str] | None, place: SpecPlace) -> set[str]:
    codes = [written] if isinstance(written, str) else written or []
    for number, code in enumerate(codes):
        if code not in models.ALLOWABLE_CODES:
            remedy = did_you_mean(code, models.ALLOWABLE_CODES, f"it takes {listing(models.ALLOWABLE_CODES, 40)}")
            problem = Problem("unknown-code", f'"{code}" is not a code that allow takes', remedy)
            scope.findings.report(problem, place if isinstance(written, str) else place / number)
    allowed = set(codes).intersection(models.ALLOWABLE_CODES)
    return allowed | _RACES if allowed & _RACES else allowed


def _lower_task(scope: Scope, task: models.TaskTable, origin: op.Origin, place: SpecPlace) -> Task:
    resolution, outer = scope.resolution, (scope.flow.device, scope.flow.when)
    damaged = place.path in scope.loaded.damaged
    with scope.findings.dormancy(scope.findings.dormant + damaged):
        kind = scope.findings.attempt(place, _kind, task, place)
        device = scope.findings.attempt(place / "device", _device, scope, task.device)
        scope.flow.device = scope.flow.device if device is UNKNOWN else device
        when = (
            True
            if task.when is None
            else scope.findings.attempt(place / "when", _condition, evaluate(scope, task.when, place / "when"))
        )
    if origin.device != scope.flow.device:
        origin = replace(origin, device=scope.flow.device)
    operations: list[op.Operation] = []
    scope.flow.when = both(scope.flow.when, when)
    may_not_run = when is False or when is UNKNOWN
    if isinstance(when, Late) and (reads_elements(when) or kind in ("let", "for", "use")):
        # The task may itself change what its condition depends on.
        held = HostVariable(resolution.draft.fresh("when"), "bool")
        operations.append(op.Let(origin, ((held.name, when),)))
        when = held
    if when is not True:
        origin = replace(origin, when=both(origin.when, when))
    body: list[Task] = []
    with scope.findings.dormancy(scope.findings.dormant + (damaged or may_not_run)):
        own = (
            UNKNOWN
            if kind is UNKNOWN
            else scope.findings.attempt(place / kind, _lower_kind, scope, task, origin, place, body)
        )
    scope.flow.device, scope.flow.when = outer
    if own is UNKNOWN or damaged:
        scope.names.lost.update(_may_declare(task))
        scope.findings.give_up_task(may_run=when is not False)
    elif when is not False:
        operations += [part for operation in own for part in with_reads_first(resolution.draft, operation)]
    if not operations and origin.after and origin.within:
        # A task that does nothing still stands between those that name it and those that it names.
        operations.append(op.Let(replace(origin, when=True), ()))
    skipped, in_library = when is False, str(task.use).startswith("std:")
    return Task(origin.name, str(kind), place, (), tuple(operations), tuple(body), skipped, origin.when, in_library)


def _may_declare(task: models.TaskTable) -> Iterator[str]:
    yield from _ASSIGNED.findall(task.compute or "")
    yield from task.let or ()
    if task.use is not None and isinstance(task.args, dict):
        yield from (raw for raw in task.args.values() if isinstance(raw, str))
    for inner in task.body or ():
        yield from _may_declare(inner)


def _lower_kind(
    scope: Scope, task: models.TaskTable, origin: op.Origin, place: SpecPlace, body: list[Task]
) -> list[op.Operation]:
    """The tasks inside a loop or a used spec are added to `body`."""
    if task.kernel is not None:
        return lower_launch(scope, task, origin, place)
    if task.compute is not None:
        try:
            return lower_statements(scope, task.compute, origin, place / "compute")
        except LineProblem as problem:
            problem.place = (place / "compute").on_line(problem.line)
            raise
    if task.swap is not None:
        return [lower_swap(scope, task.swap, origin, place / "swap")]
    if task.let is not None:
        return [lower_let(scope, task.let, origin, place / "let")]
    if task.python is not None:
        from pipeline.frontend.resolve.tasks.host_steps import lower_python

        return lower_python(scope, task, origin, place)
    if task.use is not None:
        from pipeline.frontend.resolve.tasks.uses import close_use, open_use

        if (opened := open_use(scope, task, origin, place)) is None:
            return []
        body += lower_tasks(opened.inner, opened.inner.spec.tasks, opened.inner.place / "tasks", origin)
        return close_use(scope, opened, operations_of(body), origin, place)
    loop = LoopTask(scope, task, origin, place)
    with loop.inside():
        body += lower_tasks(scope, task.body or (), place / "body", loop.body_origin)
        return [loop.finish(operations_of(body))]


def lower_step(scope: Scope, call: StepCall) -> LoweredStep:
    from pipeline.frontend.resolve.tasks.step_calls import expand_step

    def lower_body(inner: Scope, origin: op.Origin) -> list[op.Operation]:
        return operations_of(lower_tasks(inner, inner.spec.tasks, inner.place / "tasks", origin))

    return expand_step(scope, call, lower_body)


def operations_of(tasks: Sequence[Task]) -> list[op.Operation]:
    return [operation for task in tasks for operation in task.operations]


def _kind(task: models.TaskTable, place: SpecPlace) -> str:
    kinds = task.kinds
    if not kinds:
        raise Problem("missing-key", "the task says nothing to do", f"give it one of {listing(models.TASK_KINDS)}")
    if len(kinds) > 1:
        message = f"the task has both {kinds[0]} and {kinds[1]}"
        raise Problem("conflicting-keys", message, "make a task of each", place=(place / kinds[1]).key)
    for key in sorted(task.keys - {kinds[0], *models.TASK_KINDS[kinds[0]], *models.COMMON_TASK_KEYS}):
        takers = " or ".join(kind for kind, keys in models.TASK_KINDS.items() if key in keys)
        message = f'a {kinds[0]} task has no key "{key}"'
        raise Problem("unknown-key", message, f"it belongs to a {takers} task", place=(place / key).key)
    return kinds[0]


def _device(scope: Scope, name: str | None) -> str:
    if name is None:
        return scope.flow.device
    if name == DEFAULT_DEVICE:
        return scope.caller.device
    if name not in scope.spec.devices:
        remedy = did_you_mean(name, scope.spec.devices, f"declare it under [devices.{name}]")
        raise Problem("unknown-device", f'unknown device "{name}"', remedy)
    return scope.prefix + name


def _condition(value: Value) -> Value:
    if is_list(value) or isinstance(value, str):
        raise Problem("wrong-type", "when is a list or text, not a condition", 'write a comparison, such as "n > 0"')
    return value if isinstance(value, Late) else fold("bool", value)
