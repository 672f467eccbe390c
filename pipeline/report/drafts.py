"""The planner's draft between two passes, as text. It shows the planner's own names, one fact a line, for `diff`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping

from pipeline.diagnostics import Problem
from pipeline.expr.values import Value, describe
from pipeline.ir import operations as op
from pipeline.ir.commands import Command, LaneCommand, LoopCommand, ThreadCommand
from pipeline.ir.graph import Buffer
from pipeline.ir.plan import Plan, Step, all_steps, launches_of
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.planner.draft import Draft
from pipeline.planner.transforms.hoisting import HoistedGraph
from pipeline.report.wording import printable


def draft_text(draft: Draft) -> str:
    sections = {
        "buffers": map(_buffer, draft.buffers.values()),
        "constants": sorted(draft.constants),
        "operations": _operations(draft.operations),
        "slots": (
            f"{number}: {slot.nbytes} bytes in context {slot.context}: {', '.join(slot.buffers)}"
            for number, slot in enumerate(draft.slots)
        ),
        "lanes": (
            f"{number}: {lane.device}, {'in order' if lane.in_order else 'out of order'}"
            for number, lane in enumerate(draft.lanes)
        ),
        "steps": map(_step, all_steps(draft.steps)),
        "commands": _commands(draft.commands.top),
        "folds": (
            f"{number}: kernel {fold.launch.kernel.name} of {fold.launch.program}, "
            f"groups [{fold.groups}], local [{fold.group_size}]"
            for number, fold in draft.folds.items()
        ),
        "fills": (
            f"{number}: {piece.nbytes} bytes at {piece.offset}, pattern {piece.pattern.hex()}"
            for number, pieces in draft.commands.fills.items()
            for piece in pieces
        ),
    }
    return _sections_text(sections)


def hoisted_text(hoisted: HoistedGraph) -> str:
    once, each = (_operations(graph.operations) for graph in (hoisted.once, hoisted.each))
    return _sections_text({"once": once, "shared": hoisted.shared, "for each item": each})


def geometry_text(plan: Plan, problems: Mapping[int, Problem]) -> str:
    lines = []
    for number, launch in launches_of(plan.steps):
        lines.append(f"{number}: {launch.origin.name}")
        if number in problems:
            lines.append(f"  refused: {problems[number].message}")
        elif (pieces := plan.geometry[number].pieces) is None:
            lines.append("  sized during the run")
        else:
            lines += [f"  global {_sizes(sizes)}, local {_sizes(local)}{_offset(at)}" for sizes, local, at in pieces]
    return _sections_text({"launches, if no built kernel has tighter limits than its device": lines})


def _offset(offset: Iterable[Value] | None) -> str:
    return f", offset {_sizes(offset)}" if offset else ""


def _sections_text(sections: Mapping[str, Iterable[str]]) -> str:
    lines = []
    for heading, section in sections.items():
        if body := [f"  {printable(line)}" for line in section]:
            lines += [heading, *body, ""]
    return "\n".join(lines)


def kernels_text(draft: Draft) -> str:
    """The source of every program that has one, each under a comment with its name."""
    return "\n".join(
        f"// program {json.dumps(name)}\n{program.source.text}\n"
        for name, program in draft.programs.items()
        if program.source
    )


def _buffer(buffer: Buffer) -> str:
    facts = [f"{buffer.element} {list(buffer.shape)}{' image' if buffer.image else ''}", buffer.role]
    if buffer.copy_of is not None:
        facts.append(f"a copy of {buffer.copy_of}")
    if buffer.replica_in is not None:
        facts.append(f"in context {buffer.replica_in}")
    return f"{buffer.name}: {', '.join(facts)}"


def _operations(operations: Iterable[op.Operation]) -> Iterator[str]:
    for operation in operations:
        origin = operation.origin
        when = "" if origin.when is True else f" when {describe(origin.when)}"
        after = f" after {', '.join(origin.after)}" if origin.after else ""
        yield f"{type(operation).__name__} {'+'.join(origin.names)} on {origin.device}{when}{after}"
        yield from (f"  {line}" for line in _details(operation))
        for use in () if isinstance(operation, op.Loop) else uses(operation):
            verbs = [verb for verb, does in (("reads", use.reads), ("writes", use.writes)) if does]
            yield f"  {' and '.join(verbs) or 'holds'} {use.buffer}, bytes {use.start}:{use.stop}"


def _details(operation: op.Operation) -> Iterator[str]:
    match operation:
        case op.Launch(kernel=kernel, range=launched):
            yield f"kernel {kernel.name} of {operation.program}"
            unit = "groups" if launched.in_groups else "global"
            yield f"{unit} {_sizes(launched.sizes)}, local {_sizes(launched.local)}"
            if launched.offset:
                yield f"offset {_sizes(launched.offset)}"
            for parameter, argument in zip(kernel.parameters, operation.arguments, strict=True):
                yield f"{parameter.name} = {_argument(argument)}"
        case op.Compute(shape=shape, statements=statements):
            yield f"over {_sizes(shape)}"
            for statement in statements:
                place = _view(statement.target) if statement.stored else "registers"
                yield f"{statement.text}: {statement.reduction or 'each element'} into {place}"
        case op.Fill(pattern=pattern):
            yield f"pattern {pattern.hex()}"
        case op.Let(assignments=assignments):
            yield from (f"{name} = {describe(value)}" for name, value in assignments)
        case op.HostCall(function=function):
            yield f"call {function.name}"
        case op.Loop(until=until):
            test = f" until {describe(until.done)}, every {describe(until.every)}" if until else ""
            yield f"for {operation.index} in {describe(operation.values)}{test}"
            yield from (f"  {line}" for line in _operations(operation.body))


def _argument(argument: op.Argument) -> str:
    match argument:
        case op.Memory():
            return _view(argument.view)
        case op.ByValue():
            return f"{argument.type} {describe(argument.value)}"
        case op.Scratch():
            return f"local memory, {describe(argument.count)} x {argument.itemsize} bytes"
    return repr(argument)


def _view(view: View) -> str:
    return f"{view.buffer} {_sizes(view.shape)} at {describe(view.offset)}, strides {_sizes(view.strides)}"


def _sizes(sizes: Iterable[Value] | None) -> str:
    return "auto" if sizes is None else f"[{', '.join(map(describe, sizes))}]"


def _step(step: Step) -> str:
    facts = {"lane": step.lane, "waits": list(step.waits), "later": list(step.later_waits), "ahead": step.ahead or None}
    told = [f"{name} {fact}" for name, fact in facts.items() if fact not in (None, [])]
    return ", ".join([f"{step.number}: {type(step.operation).__name__} {step.operation.origin.name}", *told])


def _commands(commands: Iterable[Command]) -> Iterator[str]:
    for command in commands:
        match command:
            case LaneCommand():
                waits = {"after": command.wait_list, "the host first waits for": command.host_waits}
                told = [f"{name} {list(steps)}" for name, steps in waits.items() if steps]
                yield ", ".join([f"{command.step}: lane {command.lane}", *told, *["flush"] * command.flushes])
            case ThreadCommand():
                yield f"{command.step}: host thread, after {list(command.waits)}"
            case LoopCommand(look_ahead=ahead):
                early = f", {ahead.commands} ahead of step {ahead.test} from pass {ahead.from_pass}" if ahead else ""
                yield f"{command.step}: loop{early}"
                yield from (f"  first pass: {line}" for line in _commands(command.first_pass))
                changed = (inner for inner in command.later_passes if inner not in command.first_pass)
                yield from (f"  later passes: {line}" for line in _commands(changed))
