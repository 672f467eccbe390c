"""A plan as text and as JSON: what would run, and why."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pipeline.diagnostics import listing, size_text
from pipeline.ir import operations as op
from pipeline.ir.graph import Task
from pipeline.ir.plan import Decision, Plan, Step, all_steps
from pipeline.report.dependencies import task_dependencies
from pipeline.report.edges import Edges
from pipeline.report.runs import counted
from pipeline.report.wording import Wording, all_tasks, printable

_JSON_VERSION = 1
_HEAD, _TAIL = 60, 20  # the lines that an abridged section keeps
_WIDEST_NAME = 28


def plan_json(plan: Plan) -> dict[str, Any]:
    words = Wording(plan)
    return {
        "version": _JSON_VERSION,
        "devices": {name: target.name for name, target in plan.graph.targets.items()},
        "tasks": _tasks_json(plan.source.tasks, words),
        "device_bytes": plan.device_bytes,
        "steps": _steps_json(plan, plan.steps, words, Edges(plan, words)),
        "lanes": [{"device": lane.device, "in_order": lane.in_order} for lane in plan.lanes],
        "slots": [{"bytes": slot.nbytes, "buffers": list(map(words.buffer, slot.buffers))} for slot in plan.slots],
        "notes": [*plan.warnings, *(_sentence(one.text, [one.buffer] if one.buffer else []) for one in _holding(plan))],
    }


def _tasks_json(tasks: Sequence[Task], words: Wording) -> list[dict[str, Any]]:
    described = []
    for task, reasons in zip(tasks, task_dependencies(tasks, words), strict=True):
        entry: dict[str, Any] = {
            "name": task.name,
            "kind": task.kind,
            "after": list(reasons),
            "reasons": reasons,
            "skipped": task.skipped,
        }
        described.append(entry | {"body": _tasks_json(task.body, words)} if task.body else entry)
    return described


def _steps_json(
    plan: Plan, steps: Sequence[Step], words: Wording, edges: Edges, folded_into: int | None = None
) -> list[dict[str, Any]]:
    described = []
    for step in steps:
        folded = step.number if step.number in plan.folds else folded_into
        waits = sorted({*step.waits, *step.later_waits})
        entry: dict[str, Any] = {
            "number": step.number,
            "name": words.label(step.operation),
            "task": step.operation.origin.name,
            "does": _action_and_condition(step.operation, words),
            "lane": step.lane,
            "waits": sorted(step.waits),
            "later_waits": sorted(step.later_waits),
            "reasons": {str(wait): edges.reason(wait, step.number).text for wait in waits if wait != step.number},
            "folded_into": folded,
        }
        described.append(entry | {"body": _steps_json(plan, step.body, words, edges, folded)} if step.body else entry)
    return described


def plan_text(plan: Plan, whole: bool = True) -> str:
    """Unless `whole`, the middle of each long section is left out."""
    words = Wording(plan)
    sections = {
        "Tasks, and what each follows": _task_lines(plan.source.tasks, words, "  "),
        "Steps, in the order of submission": _step_lines(plan, plan.steps, words, Edges(plan, words)),
        _memory_heading(plan): _slot_lines(plan, words),
        "Decisions": (f"  {note}" for note in decisions(plan, words)),
    }
    lines = [*plan.source.description.strip().splitlines(), plan_summary(plan)]
    for heading, section in sections.items():
        if body := list(section):
            lines += ["", heading, *(body if whole else _abridged(body))]
    return "\n".join(printable(line).rstrip() for line in lines)


def plan_summary(plan: Plan) -> str:
    devices = listing(dict.fromkeys(target.name for target in plan.graph.targets.values()))
    tasks, steps = sum(1 for _ in all_tasks(plan.source.tasks)), sum(1 for _ in all_steps(plan.steps))
    folded = f" ({len(plan.folded_steps()):,} folded into {counted(len(plan.folds), 'kernel')})" if plan.folds else ""
    return (
        f"{counted(tasks, 'task')} in {counted(steps, 'step')}{folded}, "
        f"on {counted(len(plan.lanes), 'lane')} of {devices}, with {size_text(plan.device_bytes)} of device memory"
    )


def decisions(plan: Plan, words: Wording) -> list[str]:
    """What the passes did. Decisions that differ only in their buffer become one."""
    buffers: defaultdict[str, list[str]] = defaultdict(list)
    loops = {loop.origin.name: loop for loop in op.flatten(plan.graph.operations) if isinstance(loop, op.Loop)}
    for decision in _holding(plan):
        subject, _, rest = decision.text.partition(": ")
        text = f"{words.loop_name(loops[subject])}: {rest}" if subject in loops else decision.text
        buffers[text] += [decision.buffer] if decision.buffer else []
    return [*plan.warnings, *(_sentence(text, names) for text, names in buffers.items())]


def _holding(plan: Plan) -> list[Decision]:
    """The decisions, less those that folding has made void."""
    folded = {*plan.folds, *plan.folded_steps()}
    return [decision for decision in plan.decisions if decision.host_loop not in folded]


def _sentence(text: str, buffers: Sequence[str]) -> str:
    subject = listing(f'"{name}"' for name in buffers)
    return f"{subject} {'needs' if len(buffers) == 1 else 'need'} {text}" if buffers else text


def _abridged(lines: list[str]) -> list[str]:
    if len(lines) <= 2 * _HEAD:
        return lines
    gap = f"  ... {len(lines) - _HEAD - _TAIL:,} more lines; send the plan to a file or a pager to see them all"
    return [*lines[:_HEAD], gap, *lines[-_TAIL:]]


def _name_width(names: Iterable[str]) -> int:
    return max((len(name) for name in names if len(name) <= _WIDEST_NAME), default=0)


def _task_lines(tasks: Sequence[Task], words: Wording, indent: str) -> Iterator[str]:
    width = _name_width(task.name for task in tasks)
    for task, reasons in zip(tasks, task_dependencies(tasks, words), strict=True):
        yield f"{indent}{task.name:<{width}}  {_task_text(task, words)}"
        earlier = defaultdict(list)
        for name, reason in reasons.items():
            earlier[reason].append(name)
        for reason, names in earlier.items():
            yield f"{indent}{'':<{width}}    after {listing(names)}: {reason}"
        yield from _task_lines(task.body, words, indent + "    ")


def _task_text(task: Task, words: Wording) -> str:
    if task.skipped:
        return f"{task.kind}, skipped: its when is false"
    main = {"kernel": op.Launch, "for": op.Loop, "swap": op.Swap, "let": op.Let, "python": op.HostCall}.get(task.kind)
    own = [
        operation
        for operation in task.operations
        if isinstance(operation, main or op.Compute | op.Copy) or (operation.origin.statement and not main)
    ]
    if task.kind == "use" or not own:
        return task.kind
    last = own[-1]
    if task.kind == "compute":
        text = f"compute {words.statements(own)}"
    elif isinstance(last, op.Launch):
        text = f"kernel {last.kernel.name}: {words.flow(own)}".rstrip(": ")
    else:
        text = words.action(last)
    return ", ".join(filter(None, [text, words.condition(last)]))


def _action_and_condition(operation: op.Operation, words: Wording) -> str:
    return ", ".join(filter(None, [words.action(operation), words.condition(operation)]))


def _step_lines(
    plan: Plan, steps: Sequence[Step], words: Wording, edges: Edges, around: Sequence[Step] = ()
) -> Iterator[str]:
    """`around` has the loops that the steps are in, the outermost first."""
    indent, loop = "    " * len(around), f"{around[-1].operation.origin.name}/" if around else ""
    are_folded = any(outer.number in plan.folds for outer in around)
    labels = [words.label(step.operation, loop) for step in steps]
    width, digits = _name_width(labels), len(str(len(edges.steps)))
    for step, label in zip(steps, labels, strict=True):
        operation = step.operation
        where = "loop" if isinstance(operation, op.Loop) else "host" if step.lane is None else f"lane {step.lane}"
        start = f"  {step.number:>{digits}}  {'folded' if are_folded else where:<7} {indent}"
        yield f"{start}{label:<{width}}  {_action_and_condition(operation, words)}"
        if step.number in plan.folds:
            yield f"{'':<{len(start) + width}}    one kernel runs the folded steps below, many passes to a launch"
        if isinstance(operation, op.Launch) and (fused := words.fused_tasks(operation, loop)):
            yield f"{'':<{len(start) + width}}    fuses {listing(fused)}"
        for waits, when in ((edges.before(step), ""), (edges.from_last_pass(step), " of the pass before")):
            earlier = defaultdict(list)
            for wait in waits:
                earlier[edges.reason(wait, step.number).text].append(wait)
            for reason, numbers in earlier.items():
                yield f"{'':<{len(start) + width}}    after {listing(numbers)}{when}: {reason}"
        yield from _step_lines(plan, step.body, words, edges, (*around, step))


def _memory_heading(plan: Plan) -> str:
    heading = f"Device memory: {size_text(plan.device_bytes)} at the peak"
    apart = sum(plan.graph.buffers[name].nbytes for name in plan.slot_of)
    shared = any(len(slot.buffers) > 1 for slot in plan.slots)
    return f"{heading}; without sharing it would be {size_text(apart)}" if shared else heading


def _slot_lines(plan: Plan, words: Wording) -> Iterator[str]:
    for slot in sorted(plan.slots, key=lambda slot: -slot.nbytes):
        turns = listing([words.buffer(name) for name in slot.buffers])
        yield f"  {size_text(slot.nbytes):>10}  {turns}{', in turn' if len(slot.buffers) > 1 else ''}"
