"""What each operation reads and writes."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pipeline.expr.values import ElementRead, HostVariable, Late, Value, walk
from pipeline.ir import operations as op
from pipeline.ir.arrays import Host, ViewRead, leaves
from pipeline.ir.kernels import Access
from pipeline.ir.views import View

EVERYTHING = 1 << 62


class Use(NamedTuple):
    """A use of the bytes from `start` to `stop`. With `fills`, all of them are written whenever it runs."""

    buffer: str
    start: int
    stop: int
    reads: bool
    writes: bool
    fills: bool = False


def uses(operation: op.Operation) -> list[Use]:
    """The memory that an operation touches; for a loop, all that its body touches."""
    match operation:
        case op.Launch(arguments=arguments):
            return _arguments(argument for argument in arguments if isinstance(argument, op.Memory))
        case op.Compute():
            return _statements(operation)
        case op.Fill(view=view) | op.Upload(view=view):
            return [_written(view)]
        case op.Download(view=view):
            return [_read(view)]
        case op.Copy(source=source, target=target) | op.Move(source=source, target=target):
            return [_read(source), _written(target)]
        case op.Swap(first=first, second=second):
            return [Use(view.buffer, *view.span, True, True) for view in (first, second)]
        case op.Let():
            return [Use(element.buffer, *element.span, True, False) for element in elements(operation)]
        case op.HostCall():
            return mapped_ranges(operation)
        case op.Loop(body=body):
            return list({use._replace(fills=False): None for inner in body for use in uses(inner)})
        case op.StepUse(inputs=inputs, outputs=outputs):
            return [*(_read(view) for _, view in inputs), *(_written(view) for _, view in outputs)]
        case op.Unresolved(reads=reads, writes=writes):
            return [Use(name, 0, EVERYTHING, name in reads, name in writes) for name in dict.fromkeys(reads + writes)]
    raise AssertionError(operation)


def mapped_ranges(call: op.HostCall) -> list[Use]:
    """One use for each buffer, around all its views: overlapping parts of a buffer cannot be mapped twice."""
    merged: dict[str, Use] = {}
    for use in _arguments(memory for _, memory in call.buffers):
        seen = merged.get(use.buffer, use)
        merged[use.buffer] = Use(
            use.buffer, min(use.start, seen.start), max(use.stop, seen.stop), True, use.writes or seen.writes
        )
    return list(merged.values())


def elements(let: op.Let) -> list[ElementRead]:
    return [part for _, value in let.assignments for part in walk(value) if isinstance(part, ElementRead)]


def variables_read(operation: op.Operation) -> set[str]:
    names = {
        part.name
        for value in host_values(operation)
        if isinstance(value, Late)
        for part in walk(value)
        if isinstance(part, HostVariable)
    }
    if isinstance(operation, op.Loop):
        names.update(*map(variables_read, operation.body))
    return names


def variables_written(operation: op.Operation) -> set[str]:
    if isinstance(operation, op.Loop):
        return {operation.index}.union(*map(variables_written, operation.body))
    return {name for name, _ in operation.assignments} if isinstance(operation, op.Let) else set()


def host_values(operation: op.Operation) -> Iterator[Value]:
    """Every value that the host works out for an operation, those of a loop's body aside."""
    yield operation.origin.when
    match operation:
        case op.Launch(arguments=arguments, range=launched):
            for argument in arguments:
                if isinstance(argument, op.Memory):
                    yield from argument.view.sizes
                elif isinstance(argument, op.ByValue):
                    yield argument.value
                elif isinstance(argument, op.Scratch):
                    yield argument.count
            for sizes in (launched.sizes, launched.local, launched.offset):
                yield from sizes or ()
        case op.Compute(shape=shape, statements=statements):
            yield from shape
            for statement in statements:
                yield from (*statement.target.sizes, statement.ddof)
                for leaf in leaves(statement.value):
                    if isinstance(leaf, ViewRead):
                        yield from leaf.view.sizes
                    elif isinstance(leaf, Host):
                        yield leaf.value
        case op.Copy(source=source, target=target):
            yield from source.sizes + target.sizes
        case op.Let(assignments=assignments):
            yield from (value for _, value in assignments)
        case op.HostCall(buffers=buffers, values=values):
            yield from (size for _, memory in buffers for size in memory.view.sizes)
            yield from (value for _, value in values)
        case op.StepUse(params=params):
            yield from (value for _, value in params)
        case op.Loop(values=passes, until=until):
            yield passes
            if until:
                yield from (until.done, until.every)


def _read(view: View) -> Use:
    return Use(view.buffer, *view.span, True, False)


def _written(view: View) -> Use:
    start, stop = view.span
    return Use(view.buffer, start, stop, False, True, view.fills_span)


def _accessed(view: View, access: Access) -> Use:
    if access == "write":
        return _written(view)
    # An unused pointer must still point somewhere, so it keeps its buffer alive.
    return Use(view.buffer, *view.span, access != "unused", access == "update")


def _arguments(memories: Iterable[op.Memory]) -> list[Use]:
    return [_accessed(memory.view, memory.access) for memory in memories]


def _statements(compute: op.Compute) -> list[Use]:
    found: list[Use] = []
    assigned: set[View] = set()
    for statement in compute.statements:
        for leaf in leaves(statement.value):
            if isinstance(leaf, ViewRead) and leaf.view not in assigned:
                found.append(_read(leaf.view))
        if statement.stored:
            found.append(_written(statement.target))
        if not statement.reduction:
            assigned.add(statement.target)
    return found
