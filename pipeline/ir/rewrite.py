"""Copies of operations with their buffers or host values exchanged for others."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace

from pipeline.expr.values import Apply, ElementRead, Value
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Host, Position, ViewRead, with_leaves
from pipeline.ir.views import View


def renamed(operation: op.Operation, names: Mapping[str, str]) -> op.Operation:
    """The operation on other buffers of the same layout."""

    def view(old: View) -> View:
        return replace(old, buffer=names[old.buffer]) if old.buffer in names else old

    def value(old: Value) -> Value:
        if isinstance(old, ElementRead):
            return replace(old, buffer=names.get(old.buffer, old.buffer), offset=value(old.offset))
        return Apply(old.operation, tuple(map(value, old.operands))) if isinstance(old, Apply) else old

    if isinstance(operation, op.Loop):
        return replace(operation, body=tuple(renamed(inner, names) for inner in operation.body))
    return _rewritten(operation, view, value)


def with_values(operation: op.Operation, value: Callable[[Value], Value]) -> op.Operation:
    """The operation with `value` applied to each of its host values, `when` aside."""

    def view(old: View) -> View:
        if old.fixed:
            return old
        shape, strides = tuple(map(value, old.shape)), tuple(map(value, old.strides))
        return replace(old, shape=shape, strides=strides, offset=value(old.offset))

    return _rewritten(operation, view, value)


def _rewritten(operation: op.Operation, view: Callable[[View], View], value: Callable[[Value], Value]) -> op.Operation:
    def values(old: tuple[Value, ...] | None) -> tuple[Value, ...] | None:
        return None if old is None else tuple(map(value, old))

    def argument(old: op.Argument) -> op.Argument:
        if isinstance(old, op.Memory):
            return replace(old, view=view(old.view))
        if isinstance(old, op.ByValue):
            return op.ByValue(value(old.value), old.type)
        return op.Scratch(value(old.count), old.itemsize) if isinstance(old, op.Scratch) else old

    def leaf(old: ViewRead | Host | Position) -> ArrayExpr:
        if isinstance(old, ViewRead):
            return ViewRead(view(old.view))
        return Host(value(old.value), old.scalar) if isinstance(old, Host) else old

    match operation:
        case op.Launch(arguments=arguments, range=old):
            launched = op.Range(values(old.sizes), values(old.local), values(old.offset), old.in_groups)
            return replace(operation, arguments=tuple(map(argument, arguments)), range=launched)
        case op.Compute(shape=shape, statements=statements):
            changed = [
                replace(old, target=view(old.target), value=with_leaves(old.value, leaf), ddof=value(old.ddof))
                for old in statements
            ]
            return replace(operation, shape=tuple(map(value, shape)), statements=tuple(changed))
        case op.Fill() | op.Upload() | op.Download():
            return replace(operation, view=view(operation.view))
        case op.Copy() | op.Move():
            return replace(operation, source=view(operation.source), target=view(operation.target))
        case op.Swap(first=first, second=second):
            return replace(operation, first=view(first), second=view(second))
        case op.Let(assignments=assignments):
            return replace(operation, assignments=tuple((name, value(old)) for name, old in assignments))
        case op.HostCall(buffers=buffers, values=given):
            return replace(
                operation,
                buffers=tuple((name, op.Memory(view(old.view), old.access)) for name, old in buffers),
                values=tuple((name, value(old)) for name, old in given),
            )
        case op.StepUse(params=params, inputs=inputs, outputs=outputs, tiling=tiling):
            if not isinstance(tiling, str):
                tiling = tuple(old and old._replace(reach=value(old.reach), period=value(old.period)) for old in tiling)
            return replace(
                operation,
                params=tuple((name, value(old)) for name, old in params),
                inputs=tuple((name, view(old)) for name, old in inputs),
                outputs=tuple((name, view(old)) for name, old in outputs),
                tiling=tiling,
            )
        case op.Loop():
            until = operation.until and replace(operation.until, every=value(operation.until.every))
            return replace(operation, values=value(operation.values), until=until)
    return operation
