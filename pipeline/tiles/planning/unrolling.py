"""Write out the passes of counted loops over large buffers, so that a sweep can take as many as its halo allows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Value, both, substitute
from pipeline.ir import operations as op
from pipeline.ir.rewrite import renamed, with_values
from pipeline.ir.usage import variables_read, variables_written
from pipeline.support.limits import TILED_TASKS


class TooManyPasses(Exception):
    def __init__(self, loop: op.Loop) -> None:
        self.loop = loop


def unrolled(operations: Iterable[op.Operation], is_heavy: Callable[[op.Operation], bool]) -> list[op.Operation]:
    """Variables that are known before the run are filled in, and a swap becomes a change of names."""
    return _without_unread_constants(list(_Unroller(is_heavy).follow(operations, True)))


class _Unroller:
    def __init__(self, is_heavy: Callable[[op.Operation], bool]) -> None:
        self._is_heavy = is_heavy
        self._known: dict[str, Value] = {}
        self._names: dict[str, str] = {}
        self._count = 0

    def follow(self, operations: Iterable[op.Operation], around: Value) -> Iterator[op.Operation]:
        for operation in operations:
            when = self._filled(both(around, operation.origin.when))
            if not isinstance(when, Late) and not (when := bool(when)):
                continue
            if when is not operation.origin.when:
                operation = replace(operation, origin=replace(operation.origin, when=when))
            if isinstance(operation, op.Loop):
                yield from self._loop(operation)
            elif isinstance(operation, op.Swap) and when is True and _are_alike(operation):
                first, second = operation.first.buffer, operation.second.buffer
                self._names |= {first: self._names.get(second, second), second: self._names.get(first, first)}
            elif isinstance(operation, op.Let):
                yield from self._let(operation)
            else:
                self._count += 1
                yield with_values(renamed(operation, self._names), self._filled)

    def _filled(self, value: Value) -> Value:
        try:
            return substitute(value, self._known)
        except Problem:
            return value  # the run tells it, if it gets there

    def _let(self, let: op.Let) -> Iterator[op.Operation]:
        assignments = []
        for name, written in let.assignments:
            value = self._filled(written)
            self._known.pop(name, None)
            if let.origin.when is True and not isinstance(value, Late):
                self._known[name] = value
            assignments.append((name, value))
        yield renamed(replace(let, assignments=tuple(assignments)), self._names)

    def _loop(self, loop: op.Loop) -> Iterator[op.Operation]:
        values = self._filled(loop.values)
        if loop.until or not isinstance(values, range | tuple) or not self._is_heavy(loop):
            for name in variables_written(loop):
                self._known.pop(name, None)
            yield renamed(loop, self._names)
            return
        for value in values:
            self._count += 1
            if self._count > TILED_TASKS:
                raise TooManyPasses(loop)
            # Nothing outside the loop reads its index, so it is set whatever the loop's condition.
            yield from self._let(op.Let(replace(loop.origin, when=True), ((loop.index, value),)))
            yield from self.follow(loop.body, loop.origin.when)


def _are_alike(swap: op.Swap) -> bool:
    return replace(swap.first, buffer=swap.second.buffer) == swap.second


def _without_unread_constants(operations: list[op.Operation]) -> list[op.Operation]:
    read: set[str] = set()
    kept = []
    for operation in reversed(operations):
        if isinstance(operation, op.Let) and operation.origin.when is True:
            if not any(name in read or isinstance(value, Late) for name, value in operation.assignments):
                continue
            read -= variables_written(operation)
        read |= variables_read(operation)
        if isinstance(operation, op.Download) and operation.rows:
            read.add(operation.rows)
        kept.append(operation)
    return kept[::-1]
