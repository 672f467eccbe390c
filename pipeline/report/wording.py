"""A plan's steps, buffers and values in the user's words. The compiler's own names start with "$"."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from pipeline.diagnostics import listing, size_text
from pipeline.dtypes import host_layout
from pipeline.expr.values import Apply, Element, Value, Variable, describe
from pipeline.ir import operations as op
from pipeline.ir.graph import Task
from pipeline.ir.plan import Plan
from pipeline.ir.usage import elements, uses
from pipeline.ir.views import View, dense_strides

_COPY_OF = re.compile(r"\$(?P<of>.+) (?P<kind>[a-z]+)\d*")
_COPIES = {"view": "a copy of part of {}", "original": "the initial {}"}
_TEMPORARIES = {"partial": "the partial results of {}", "list": "a list in {}", "spare": "a scratch copy in {}"}
_TOTAL = re.compile(r"\$(sum|mean|min|max|any|all)\d+")
_QUOTED_INTERNAL = re.compile(r'"(\$[^"]+)"')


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
                self._held |= {name: value for name, value in operation.assignments if name.startswith("$")}
            elif isinstance(operation, op.Loop) and operation.until:
                self._held[operation.until.due] = Variable("a test is due")
        self._tests = {
            operation.until.done.name: operation.until.text
            for operation in self._operations
            if isinstance(operation, op.Loop) and operation.until and isinstance(operation.until.done, Variable)
        }

    # Buffers

    def buffer(self, name: str) -> str:
        if "@" in name and (context := name.rpartition("@")[2]).isdigit():
            devices = [device for device, target in self._plan.graph.targets.items() if target.context == int(context)]
            return f"{self.buffer(name.rpartition('@')[0])} on {listing(devices)}"
        if not name.startswith("$"):
            return name
        if copy := _COPY_OF.fullmatch(name):
            return _COPIES.get(copy["kind"], "a plain copy of {}").format(self.buffer(copy["of"]))
        kind = name.strip("$0123456789")
        return _TEMPORARIES.get(kind, f"the {kind} in {{}}").format(self._makers.get(name, "a task"))

    def buffers(self, names: Iterable[str], most: int = 6) -> str:
        return listing(dict.fromkeys(map(self.buffer, names)), most)

    @cached_property
    def _makers(self) -> dict[str, str]:
        makers: dict[str, str] = {}
        for operation in self._operations:
            for use in () if isinstance(operation, op.Loop) else uses(operation):
                makers.setdefault(use.buffer, operation.origin.name)
        return makers

    def sentence(self, text: str) -> str:
        """A note or a reason from the planner, which quotes the names in it."""
        return _QUOTED_INTERNAL.sub(
            lambda quoted: self.variable(quoted[1]) if quoted[1] in self._held else self.buffer(quoted[1]), text
        )

    # Values

    def variable(self, name: str) -> str:
        return self.value(Variable(name))

    def value(self, value: Value) -> str:
        if isinstance(value, range) and value.start == 0 and value.step == 1:
            return f"range({value.stop})"
        text = describe(self._readable(value))
        return text[1:-1] if text.startswith("(") and text.endswith(")") else text

    def _readable(self, value: Value) -> Value:
        if isinstance(value, Variable):
            return self._readable(self._held[value.name]) if value.name in self._held else value
        if isinstance(value, Element):
            return Variable(f"{self.buffer(value.buffer)}[{self._index(value)}]")
        if not isinstance(value, Apply):
            return value
        operands = tuple(map(self._readable, value.operands))
        if value.operation in ("checked_index", "required"):
            return operands[0]
        if value.operation == "if":
            test, yes, no = map(describe, operands)
            return Variable(f"({yes} if {test} else {no})")
        return Apply(value.operation, operands)

    def _index(self, element: Element) -> str:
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

    def label(self, operation: op.Operation) -> str:
        """A short name: the task's own for its main work, and else one that says what the step is for."""
        name = operation.origin.name
        match operation:
            case op.Fill(view=view):
                return f"{'fill' if any(operation.pattern) else 'zero'} {self.buffer(view.buffer)}"
            case op.Upload(data=data):
                return f"upload {self.buffer(data)}"
            case op.Download(output=output):
                return f"download {output}"
            case op.Launch() if self._reduction_stage(operation) == 2:
                return f"{name} (combine)"
            case op.Launch() if self._uses_a_total(operation):
                return f"{name} (finish)"
            case op.Launch() if name in self._buffers and name not in self._tasks:
                return f"fill {name}"
            case op.Copy() | op.Move():
                return f"{name} ({type(operation).__name__.lower()} {self._short_buffer(operation)})"
            case op.Let() if name in self._tasks and self._tasks[name].kind != "let":
                return f"{name} ({'read' if elements(operation) else 'test'})"
        return name

    def _short_buffer(self, operation: op.Copy | op.Move) -> str:
        source, target = operation.source.buffer, operation.target.buffer
        return f"to {self.buffer(target)}" if source.startswith("$") else self.buffer(source)

    def action(self, operation: op.Operation) -> str:
        """What a step does."""
        match operation:
            case op.Launch(statements=()):
                tuned = f", local {self._sizes(operation.tuned_local)} (tuned)" if operation.tuned_local else ""
                return f"launch {operation.kernel.name} {self._range(operation.range)}{tuned}"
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
            case op.Copy(source=source, target=target) if target.buffer.startswith(f"${source.buffer} view"):
                return f"copy a view of {self.buffer(source.buffer)} to aligned memory"
            case op.Copy(source=source, target=target) if source.buffer.startswith(f"${target.buffer} view"):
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
                text = f"for {operation.index.rpartition('/')[2]} in {self.value(operation.values)}"
                every = f", tested every {self.value(until.every)} passes" if until and until.every != 1 else ""
                return f"{text}, until {until.text}{every}" if until else text
        raise AssertionError(operation)

    def statements(self, operations: Iterable[op.Operation]) -> str:
        """Those of a compute task. One that only copies has lost its text."""
        texts = []
        for operation in operations:
            if isinstance(operation, op.Compute):
                texts += [statement.text for statement in operation.statements]
            elif isinstance(operation, op.Copy) and "$" not in operation.source.buffer + operation.target.buffer:
                texts.append(f"{self._view(operation.target)} = {self._view(operation.source)}")
        return _statements(texts)

    def _view(self, view: View) -> str:
        is_whole = view.buffer not in self._buffers or view.nbytes == self._buffers[view.buffer].nbytes
        return view.buffer if is_whole else f"part of {view.buffer}"

    def fused_tasks(self, launch: op.Launch) -> list[str]:
        """The tasks that a name such as "a+...+z" leaves out, with those two. Empty for any other name."""
        first, _, last = launch.origin.name.partition("+...+")
        if first not in self._positions or last not in self._positions:
            return []
        between = self._statements_by_task[self._positions[first] : self._positions[last] + 1]
        return [name for name, texts in between if not texts.isdisjoint(launch.statements)]

    def dropped_tasks(self) -> list[str]:
        launches = [operation for operation in self._operations if isinstance(operation, op.Launch)]
        kept = {text for launch in launches for text in launch.statements}
        return [name for name, texts in self._statements_by_task if name in self._tasks and texts.isdisjoint(kept)]

    @cached_property
    def _statements_by_task(self) -> list[tuple[str, set[str]]]:
        texts: dict[str, set[str]] = {}
        for operation in self._operations:
            if isinstance(operation, op.Compute):
                texts.setdefault(operation.origin.name, set()).update(one.text for one in operation.statements)
        return list(texts.items())

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, (name, _) in enumerate(self._statements_by_task)}

    def condition(self, operation: op.Operation) -> str:
        """When a step runs; empty if always."""
        return "" if operation.origin.when is True else f"when {self.value(operation.origin.when)}"

    def flow(self, operations: Iterable[op.Operation]) -> str:
        """The user's buffers that go in and come out, such as "a, b -> c"."""
        touched = [use for operation in operations for use in uses(operation) if not use.buffer.startswith("$")]
        written = dict.fromkeys(use.buffer for use in touched if use.writes)
        read = [use.buffer for use in touched if use.reads and use.buffer not in written]
        if read and written:
            return f"{self.buffers(read)} -> {self.buffers(written)}"
        return f"reads {self.buffers(read)}" if read else f"writes {self.buffers(written)}" if written else ""

    def _assignment(self, name: str, value: Value) -> str:
        if not name.startswith("$"):
            return f"let {name} = {self.value(value)}"
        verb = "test" if name.startswith(("$done", "$when", "$required")) else "read"
        return f"{verb} {self._tests.get(name) or self.value(value)}"

    def _range(self, launched: op.Range) -> str:
        if launched.sizes is None:
            text = "on enough groups to fill the device"
        else:
            text = f"on {self._sizes(launched.sizes)} {'groups' if launched.in_groups else 'work-items'}"
        return text + (f", local {self._sizes(launched.local)}" if launched.local else "")

    def _sizes(self, sizes: Sequence[Value]) -> str:
        return " x ".join(f"{size:,}" if isinstance(size, int) else describe(self._readable(size)) for size in sizes)

    @staticmethod
    def _uses_a_total(launch: op.Launch) -> bool:
        """Whether it is the rest of a statement, of which an earlier launch worked out a reduction."""
        return any(use.reads and _TOTAL.fullmatch(use.buffer) for use in uses(launch))

    @staticmethod
    def _reduction_stage(launch: op.Launch) -> int:
        """1 and 2 for the two launches of a large reduction, and 0 for any other."""
        partials = [use for use in uses(launch) if use.buffer.startswith("$partial")] if launch.statements else []
        return 0 if not partials else 1 if partials[0].writes else 2


def _statements(texts: Sequence[str], most: int = 8) -> str:
    distinct = list(dict.fromkeys(texts))
    return "; ".join(distinct[:most]) + (f"; and {len(distinct) - most} more" if len(distinct) > most else "")


def _terms(offset: Value) -> Iterator[Value]:
    if isinstance(offset, Apply) and offset.operation == "+":
        for operand in offset.operands:
            yield from _terms(operand)
    else:
        yield offset
