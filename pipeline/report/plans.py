"""A plan as text and as JSON: what would run, and why."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.diagnostics import listing, size_text
from pipeline.expr.values import describe
from pipeline.ir import operations as op
from pipeline.ir.graph import Task
from pipeline.ir.plan import Plan, Step
from pipeline.planner.dependencies import task_dependencies


def plan_json(plan: Plan) -> dict[str, Any]:
    return {
        "devices": {name: target.name for name, target in plan.graph.targets.items()},
        "tasks": _tasks_json(plan.source.tasks),
        "device_bytes": plan.device_bytes,
        "steps": [_step_json(step) for step in plan.steps],
        "lanes": [{"device": lane.device, "in_order": lane.in_order} for lane in plan.lanes],
        "slots": [{"bytes": slot.nbytes, "buffers": list(slot.buffers)} for slot in plan.slots],
        "notes": [*plan.warnings, *plan.notes],
    }


def _tasks_json(tasks: Sequence[Task]) -> list[dict[str, Any]]:
    return [
        {"name": task.name, "kind": task.kind, "after": list(reasons), "reasons": reasons, "skipped": task.skipped}
        | ({"body": _tasks_json(task.body)} if task.body else {})
        for task, reasons in zip(tasks, task_dependencies(tasks), strict=True)
    ]


def _step_json(step: Step) -> dict[str, Any]:
    return {
        "number": step.number,
        "task": step.operation.origin.name,
        "does": step_text(step.operation),
        "lane": step.lane,
        "waits": sorted(step.waits),
        "later_waits": sorted(step.later_waits),
    } | ({"body": [_step_json(inner) for inner in step.body]} if step.body else {})


def plan_text(plan: Plan) -> str:
    devices = listing(dict.fromkeys(target.name for target in plan.graph.targets.values()))
    lines = [plan.source.description] if plan.source.description else []
    lines += [f"Planned for {devices}", "", "Tasks", *_task_lines(plan.source.tasks, "  ")]
    lines += ["", "Steps, in the order of submission", *_step_lines(plan.steps, "")]
    lines += ["", f"Device memory: {size_text(plan.device_bytes)} at the peak"]
    lines += [f"  {size_text(slot.nbytes):>10}  {', then '.join(slot.buffers)}" for slot in plan.slots]
    if plan.notes or plan.warnings:
        lines += ["", "Decisions", *(f"  {note}" for note in (*plan.warnings, *plan.notes))]
    return "\n".join(lines)


def _task_lines(tasks: Sequence[Task], indent: str) -> Iterator[str]:
    for task, reasons in zip(tasks, task_dependencies(tasks), strict=True):
        yield f"{indent}{task.name} ({task.kind}{', skipped: its when is false' if task.skipped else ''})"
        yield from (f"{indent}    after {name}: {reason}" for name, reason in reasons.items())
        yield from _task_lines(task.body, indent + "  ")


def _step_lines(steps: Sequence[Step], indent: str) -> Iterator[str]:
    for step in steps:
        operation = step.operation
        where = "" if isinstance(operation, op.Loop) else "thread" if step.lane is None else f"lane {step.lane}"
        text = f"{step.number:>4}  {where:<7}  {indent}{operation.origin.name}: {step_text(operation)}"
        if operation.origin.when is not True:
            text += f", when {describe(operation.origin.when)}"
        if step.waits:
            text += f"; waits for {listing(sorted(step.waits))}"
        if step.later_waits and step.later_waits != step.waits:
            text += f"; on later passes for {listing(sorted(step.later_waits))}"
        yield text
        yield from _step_lines(step.body, indent + "  ")


def step_text(operation: op.Operation) -> str:
    match operation:
        case op.Launch(statements=()):
            return f"launch {operation.kernel.name} {_range_text(operation.range)}"
        case op.Launch(statements=statements):
            return "compute " + "; ".join(statements)
        case op.Zero(view=view):
            return f"fill {view.buffer} with zeros"
        case op.Upload(view=view) | op.Download(view=view):
            return f"{type(operation).__name__.lower()} {size_text(view.span[1])}"
        case op.Copy(source=source, target=target):
            return f"copy {source.buffer} to {target.buffer}"
        case op.Move(source=source):
            return f"move {source.buffer} through the host to {operation.origin.device}"
        case op.Swap(first=first, second=second):
            return f"swap {first.buffer} and {second.buffer}"
        case op.Let(assignments=assignments):
            return "let " + ", ".join(f"{name.lstrip('$')} = {describe(value)}" for name, value in assignments)
        case op.HostCall(function=function):
            return f"call {function.name} on the {'device' if operation.on_device else 'host'}"
        case op.Loop(until=until):
            return f"for {operation.index} in {describe(operation.values)}" + (f", until {until.text}" if until else "")
    raise AssertionError(operation)


def _range_text(launched: op.Range) -> str:
    def sizes(values: Sequence[Any]) -> str:
        return " x ".join(map(describe, values))

    if launched.sizes is None:
        text = "on enough groups to fill the device"
    else:
        text = f"on {sizes(launched.sizes)} {'groups' if launched.in_groups else 'work-items'}"
    return text + (f", local {sizes(launched.local)}" if launched.local else "")
