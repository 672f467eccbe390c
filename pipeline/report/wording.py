"""A plan's steps, buffers and values in the user's words."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path

from pipeline.diagnostics import listing, size_text
from pipeline.expr.functions import ENDLESS
from pipeline.expr.values import Apply, ElementRead, HostVariable, Value, describe
from pipeline.ir import operations as op
from pipeline.ir.graph import BufferRole, Graph, Task, VariableRole
from pipeline.ir.plan import Plan, Step, all_steps, task_names
from pipeline.ir.usage import elements, uses
from pipeline.ir.views import View, dense_strides
from pipeline.support.dtypes import host_layout

# What each kind of buffer is called, given the buffer that it copies, or else the task that makes it.
_BUFFERS: dict[BufferRole, str] = {
    "view": "a copy of part of {}",
    "plain": "a plain copy of {}",
    "original": "the initial {}",
    "next": "the next {}",
    "partial": "the partial results of {}",
    "list": "a list in {}",
    "roots": "a table of roots in {}",
    "value": "a value in {}",
    "spare": "a scratch copy in {}",
    "verdict": "the verdict in {}",
}
_UNNAMED_LOOP = re.compile(r"(.*/)?for(_\d+)?")


def printable(text: str) -> str:
    """Text that no terminal or parser takes for a command, on one line."""
    return text if text.isprintable() else "".join(letter if letter.isprintable() else " " for letter in text)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def all_tasks(tasks: Iterable[Task], parent: str = "", into_uses: bool = True) -> Iterator[tuple[str, Task]]:
    """Every task with its full name, each loop or `use` before its body."""
    for task in tasks:
        yield parent + task.name, task
        if into_uses or task.kind != "use":
            yield from all_tasks(task.body, f"{parent}{task.name}/", into_uses)


class Wording:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._buffers = {**plan.source.buffers, **plan.graph.buffers}
        self._operations = [*op.flatten(plan.source.operations), *op.flatten(plan.graph.operations)]
        self._tasks = dict(all_tasks(plan.source.tasks))
        self._held: dict[str, Value] = {}  # what each of the compiler's variables stands for
        for operation in self._operations:
            if isinstance(operation, op.Let):
                self._held |= {name: value for name, value in operation.assignments if self.variable_role(name)}
            elif isinstance(operation, op.Loop) and operation.until:
                self._held[operation.until.due] = HostVariable("a test is due")
        self._tests = {
            operation.until.done.name: operation.until.text
            for operation in self._operations
            if isinstance(operation, op.Loop) and operation.until and isinstance(operation.until.done, HostVariable)
        }

    # Buffers

    def role(self, buffer: str) -> BufferRole:
        # The tasks of a used spec keep its own names for the caller's buffers, which the graph does not list.
        return self._buffers[buffer].role if buffer in self._buffers else "declared"

    def is_declared(self, buffer: str) -> bool:
        return self.role(buffer) == "declared"

    def buffer(self, name: str) -> str:
        buffer = self._buffers.get(name)
        if buffer is None:
            return name
        if buffer.copy_of is not None:
            original, targets = self.buffer(buffer.copy_of), self._plan.graph.targets
            if buffer.replica_in is None:
                return _BUFFERS[buffer.role].format(original)
            return f"{original} on {listing(one for one in targets if targets[one].context == buffer.replica_in)}"
        if buffer.role == "declared":
            return name
        maker = self._makers.get(name, "a task")
        if buffer.role == "total":
            return f"the {self._reductions.get(name, 'total')} in {maker}"
        return _BUFFERS[buffer.role].format(maker)

    def buffers(self, names: Iterable[str], most: int = 6) -> str:
        return listing(dict.fromkeys(map(self.buffer, names)), most)

    @cached_property
    def _makers(self) -> dict[str, str]:
        makers: dict[str, str] = {}
        for operation in self._operations:
            for use in () if isinstance(operation, op.Loop) else uses(operation):
                makers.setdefault(use.buffer, operation.origin.name)
        return makers

    @cached_property
    def _reductions(self) -> dict[str, str]:
        computes = [operation for operation in self._operations if isinstance(operation, op.Compute)]
        return {one.target.buffer: one.reduction for compute in computes for one in compute.statements if one.reduction}

    # Values

    def variable_role(self, name: str) -> VariableRole | None:
        """None for a variable that a spec names."""
        return self._plan.source.variable_roles.get(name)

    def variable(self, name: str) -> str:
        return self.value(HostVariable(name))

    def value(self, value: Value) -> str:
        if isinstance(value, range) and value.start == 0 and value.step == 1 and value != ENDLESS:
            return f"range({value.stop})"
        text = describe(self._readable(value))
        return text[1:-1] if text.startswith("(") and text.endswith(")") else text

    def _readable(self, value: Value) -> Value:
        if isinstance(value, HostVariable):
            return self._readable(self._held[value.name]) if value.name in self._held else value
        if isinstance(value, ElementRead):
            return HostVariable(f"{self.buffer(value.buffer)}[{self._index(value)}]")
        if not isinstance(value, Apply):
            return value
        operands = tuple(map(self._readable, value.operands))
        if value.operation in ("checked_index", "required"):
            return operands[0]
        if value.operation == "if":
            test, yes, no = map(describe, operands)
            return HostVariable(f"({yes} if {test} else {no})")
        return Apply(value.operation, operands)

    def _index(self, element: ElementRead) -> str:
        """The element's indices, back from its offset in bytes. Where a view has blurred them, "..."."""
        buffer = self._buffers[element.buffer]
        dtype, shape = host_layout(buffer.element, buffer.shape)
        if dtype.name != element.scalar:
            return "..."
        strides = [*dense_strides(buffer.shape, buffer.element.itemsize), dtype.itemsize][: len(shape)]
        fixed, late = 0, {}
        for term in _terms(element.offset):
            if isinstance(term, int):
                fixed += term
            elif isinstance(term, Apply) and term.operation == "*" and term.operands[1] in strides:
                late[term.operands[1]] = self.value(term.operands[0])
            elif isinstance(term, Apply) and term.operation == "checked_index" and 1 in strides:
                late[1] = self.value(term)
            else:
                return "..."
        indices = []
        for stride in strides:
            assert isinstance(stride, int)
            index, fixed = divmod(fixed, stride or 1)
            indices.append(late.pop(stride) + (f" + {index}" if index else "") if stride in late else str(index))
        return ", ".join(indices)

    # Steps

    def label(self, operation: op.Operation, loop: str = "") -> str:
        """A short name: the task's own for its main work, and else one that says what the step is for.

        `loop` is the start that the names of a loop's tasks share, for a label that is shown within that loop.
        """
        name = operation.origin.name
        short = op.joined_name([part.removeprefix(loop) for part in operation.origin.names]) if loop else name
        match operation:
            case op.Fill(view=view):
                return f"{'fill' if any(operation.pattern) else 'zero'} {self.buffer(view.buffer)}"
            case op.Upload(data=buffer):
                return f"upload {self.buffer(buffer)}"
            case op.Download(output=output):
                return f"download {output}"
            case op.Launch() if self._reduction_stage(operation) == 2:
                return f"{short} (combine)"
            case op.Launch() if self._uses_a_total(operation):
                return f"{short} (finish)"
            case op.Launch() if name in self._buffers and name not in self._tasks:
                return f"fill {name}"
            case op.Copy() | op.Move():
                return f"{short} ({type(operation).__name__.lower()} {self._short_buffer(operation)})"
            case op.Let() if name in self._tasks and self._tasks[name].kind != "let":
                return f"{short} ({'read' if elements(operation) else 'test'})"
        return short

    def loop_name(self, loop: op.Loop) -> str:
        """The resolver's name for a loop that has none says little, so it gets its index and its line."""
        if not _UNNAMED_LOOP.fullmatch(loop.origin.name):
            return loop.origin.name
        where = loop.origin.place.locate()
        return f"{loop.origin.name} (over {loop.written_index}, {Path(where.file).name}:{where.line})"

    def folded_tasks(self, loop: Step) -> str:
        return listing(name.removeprefix(f"{loop.operation.origin.name}/") for name in task_names(loop))

    def _verb(self, launch: op.Launch) -> str:
        return "call" if launch in self._folded else "launch"

    @cached_property
    def _folded(self) -> set[op.Operation]:
        inside = self._plan.folded_steps()
        return {step.operation for step in all_steps(self._plan.steps) if step.number in inside}

    def _short_buffer(self, operation: op.Copy | op.Move) -> str:
        source, target = operation.source.buffer, operation.target.buffer
        return self.buffer(source) if self.is_declared(source) else f"to {self.buffer(target)}"

    def action(self, operation: op.Operation) -> str:
        """What a step does."""
        match operation:
            case op.Launch(parts=parts) if parts:
                inside = listing(dict.fromkeys("compute" if part.statements else part.kernel.name for part in parts))
                return f"{self._verb(operation)} one kernel for {inside} {self._range(operation.range)}"
            case op.Launch(statements=()):
                tuned = f", local {self._sizes(operation.tuned_local)} (tuned)" if operation.tuned_local else ""
                return f"{self._verb(operation)} {operation.kernel.name} {self._range(operation.range)}{tuned}"
            case op.Launch(statements=statements):
                stage = ("compute", "compute, in parts,", "combine the parts of")[self._reduction_stage(operation)]
                return f"{stage} {_statements(statements)}"
            case op.Fill(view=view):
                filling = "a constant" if any(operation.pattern) else "zeros"
                return f"fill {size_text(view.span[1] - view.span[0])} with {filling}"
            case op.Upload(view=view):
                return f"send {size_text(view.span[1])} to the device"
            case op.Download(view=view):
                return f"fetch {size_text(view.span[1])} from the device"
            case op.Copy(source=source, target=target) if self.role(target.buffer) == "view":
                return f"copy a view of {self.buffer(source.buffer)} to aligned memory"
            case op.Copy(source=source, target=target) if self.role(source.buffer) == "view":
                return f"copy a view of {self.buffer(target.buffer)} back from aligned memory"
            case op.Copy(source=source, target=target):
                return f"copy {self.buffer(source.buffer)} to {self.buffer(target.buffer)}"
            case op.Move(source=source):
                return f"move {size_text(source.span[1])} through the host to {operation.origin.device}"
            case op.Swap(first=first, second=second):
                return f"swap {self.buffer(first.buffer)} and {self.buffer(second.buffer)}"
            case op.Let(assignments=assignments):
                return "; ".join(self._assignment(*assignment) for assignment in assignments) or "keep the order"
            case op.HostCall(function=function):
                return f"call {function.name} with {'device' if operation.on_device else 'NumPy'} arrays"
            case op.Loop(until=until):
                text = f"for {operation.written_index} in {self.value(operation.values)}"
                every = f", tested every {self.value(until.every)} passes" if until and until.every != 1 else ""
                return f"{text}, until {until.text}{every}" if until else text
        raise AssertionError(operation)

    def statements(self, operations: Iterable[op.Operation]) -> str:
        """Those of a compute task. One that only copies has lost its text."""
        texts = []
        for operation in operations:
            if operation.origin.statement:
                texts.append(operation.origin.statement)
            elif isinstance(operation, op.Compute):
                texts += [statement.text for statement in operation.statements]
            elif isinstance(operation, op.Copy) and all(self.is_declared(use.buffer) for use in uses(operation)):
                texts.append(f"{self._view(operation.target)} = {self._view(operation.source)}")
        return _statements(texts)

    def _view(self, view: View) -> str:
        is_whole = view.buffer not in self._buffers or view.nbytes == self._buffers[view.buffer].nbytes
        return view.buffer if is_whole else f"part of {view.buffer}"

    def fused_tasks(self, launch: op.Launch, loop: str = "") -> list[str]:
        """All that a launch stands for, if its label leaves some out. A reduction's second launch repeats none."""
        names = launch.origin.names
        is_abridged = len(names) > op.MOST_JOINED_NAMES and self._reduction_stage(launch) != 2
        return [name.removeprefix(loop) for name in names] if is_abridged else []

    def dropped_tasks(self) -> list[str]:
        """The compute tasks of which nothing is left."""
        dropped = _working_tasks(self._plan.source) - _working_tasks(self._plan.graph)
        return [name for name, task in self._tasks.items() if task.kind == "compute" and name in dropped]

    def condition(self, operation: op.Operation) -> str:
        """When a step runs; empty if always."""
        return "" if operation.origin.when is True else f"when {self.value(operation.origin.when)}"

    def flow(self, operations: Iterable[op.Operation]) -> str:
        """The user's buffers that go in and come out, such as "a, b -> c"."""
        touched = [use for operation in operations for use in uses(operation) if self.is_declared(use.buffer)]
        written = dict.fromkeys(use.buffer for use in touched if use.writes)
        read = [use.buffer for use in touched if use.reads and use.buffer not in written]
        if read and written:
            return f"{self.buffers(read)} -> {self.buffers(written)}"
        return f"reads {self.buffers(read)}" if read else f"writes {self.buffers(written)}" if written else ""

    def _assignment(self, name: str, value: Value) -> str:
        role = self.variable_role(name)
        if role is None:
            return f"let {name} = {self.value(value)}"
        verb = "test" if role in ("done", "when", "required") else "read"
        return f"{verb} {self._tests.get(name) or self.value(value)}"

    def _range(self, launched: op.Range) -> str:
        if launched.sizes is None:
            text = "on enough groups to fill the device"
        else:
            text = f"on {self._sizes(launched.sizes)} {'groups' if launched.in_groups else 'work-items'}"
        return text + (f", local {self._sizes(launched.local)}" if launched.local else "")

    def _sizes(self, sizes: Sequence[Value]) -> str:
        return " x ".join(f"{size:,}" if isinstance(size, int) else describe(self._readable(size)) for size in sizes)

    def _uses_a_total(self, launch: op.Launch) -> bool:
        """Whether it is the rest of a statement, of which an earlier launch worked out a reduction."""
        return any(use.reads and self.role(use.buffer) == "total" for use in uses(launch))

    def _reduction_stage(self, launch: op.Launch) -> int:
        """1 and 2 for the two launches of a large reduction, and 0 for any other."""
        partials = [use for use in uses(launch) if self.role(use.buffer) == "partial"] if launch.statements else []
        return 0 if not partials else 1 if partials[0].writes else 2


def _working_tasks(graph: Graph) -> set[str]:
    working = (
        step for step in op.flatten(graph.operations) if isinstance(step, op.Compute | op.Launch | op.Fill | op.Copy)
    )
    return {task for step in working for task in step.origin.tasks}


def _statements(texts: Sequence[str], most: int = 8) -> str:
    distinct = list(dict.fromkeys(texts))
    return "; ".join(distinct[:most]) + (f"; and {len(distinct) - most} more" if len(distinct) > most else "")


def _terms(offset: Value) -> Iterator[Value]:
    if isinstance(offset, Apply) and offset.operation == "+":
        for operand in offset.operands:
            yield from _terms(operand)
    else:
        yield offset
