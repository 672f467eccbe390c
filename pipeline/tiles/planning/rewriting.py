"""Other ways to write an operation, which are easier to cut."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import cast

from pipeline.expr.values import Apply, ElementRead, Value
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Host, Map, Position, Statement, ViewRead, with_leaves
from pipeline.ir.graph import Buffer
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType, Numeric, Shape
from pipeline.tiles.tasks.gathers import GatheredView, with_gathers_replaced


@dataclass(frozen=True, eq=False, slots=True)
class StoredView(op.Copy):
    """The target is a view of the source, which the host reads from wherever that is stored."""


class Rewriter:
    """It adds its temporaries to `buffers`."""

    def __init__(self, buffers: dict[str, Buffer]) -> None:
        self._buffers = buffers

    def with_own_total(self, operation: op.Operation) -> list[op.Operation]:
        """A reduction as `CutReduction` wants it, and then what takes its result to the target."""
        if not isinstance(operation, op.Compute) or not (statement := operation.statements[0]).reduction:
            return [operation]
        target = statement.target
        scalar = "int64" if statement.reduction.startswith("arg") else statement.value.scalar
        if statement.axes is not None and not target.fixed:
            return [operation]
        if target == self._buffers[target.buffer].view and target.element == Numeric(scalar) and target.shape:
            return [operation]
        total = self._temporary(Numeric(scalar), (1,) if statement.axes is None else target.shape, operation)
        read: ArrayExpr = ViewRead(total if target.shape else replace(total, shape=(), strides=()))
        value = read if target.scalar == scalar else Map("cast", (read,), target.scalar)
        return [
            replace(operation, statements=(replace(statement, target=total),)),
            op.Compute(operation.origin, target.shape, (Statement(target, value, statement.text),)),
        ]

    def with_stored_views(self, operation: op.Operation, wanted: Callable[[View], bool]) -> list[op.Operation]:
        """The operation, after a `StoredView` for each view or element that it reads and that is `wanted`."""
        copies: dict[View, StoredView] = {}

        def stored(view: View) -> View:
            if type(view) is not View or not view.fixed or view == self._buffers[view.buffer].view or not wanted(view):
                return view
            if view not in copies:
                shape = tuple(size if stride else 1 for size, stride in zip(view.shape, view.strides, strict=True))
                source = replace(view, shape=shape) if shape else replace(view, shape=(1,), strides=(0,))
                target = self._temporary(view.element, source.shape, operation)
                copies[view] = StoredView(replace(operation.origin, when=True), source, target)
            target = copies[view].target
            return target if view.shape else replace(target, shape=(), strides=())

        def gathered(view: GatheredView) -> View | None:
            if not wanted(view):
                return None
            target = self._temporary(view.element, view.shape, operation)
            copies[target] = StoredView(replace(operation.origin, when=True), view, target)
            return target

        def leaf(old: ViewRead | Host | Position) -> ArrayExpr:
            return ViewRead(stored(old.view)) if isinstance(old, ViewRead) else old

        def element(old: Value) -> Value:
            if isinstance(old, ElementRead):
                view = stored(View(old.buffer, Numeric(old.scalar), (), (), old.offset, old.span))
                return ElementRead(view.buffer, old.scalar, view.offset, view.span)
            return Apply(old.operation, tuple(map(element, old.operands))) if isinstance(old, Apply) else old

        def argument(old: op.Argument) -> op.Argument:
            is_read = isinstance(old, op.Memory) and old.access == "read" and not old.from_start
            return op.Memory(stored(old.view), "read") if isinstance(old, op.Memory) and is_read else old

        match operation:
            case op.Compute(shape=shape, statements=(statement,)):
                value = with_gathers_replaced(with_leaves(statement.value, leaf), shape, gathered)
                operation = replace(operation, statements=(replace(statement, value=value),))
            case op.StepUse(inputs=inputs):
                operation = replace(operation, inputs=tuple((name, stored(view)) for name, view in inputs))
            case op.Let(assignments=assignments):
                operation = replace(operation, assignments=tuple((name, element(old)) for name, old in assignments))
            case op.Launch(arguments=arguments):
                operation = replace(operation, arguments=tuple(map(argument, arguments)))
            case op.HostCall(buffers=given):
                operation = replace(operation, buffers=tuple((n, cast(op.Memory, argument(old))) for n, old in given))
        return [*copies.values(), operation]

    def without_unused(self, operation: op.Operation) -> op.Operation:
        """A pointer that a kernel never follows is given one element in place of its buffer."""
        if not isinstance(operation, op.Launch):
            return operation
        arguments = (
            op.Memory(self._temporary(old.view.element, (1,), operation), "unused")
            if isinstance(old, op.Memory) and its.kind == "global" and not (its.may_read or its.may_write)
            else old
            for old, its in zip(operation.arguments, operation.kernel.parameters, strict=True)
        )
        return replace(operation, arguments=tuple(arguments))

    def with_shapes(
        self, launch: op.Launch, shapes: Mapping[str, Shape]
    ) -> tuple[list[StoredView], op.Launch, list[StoredView]]:
        """The launch on copies of its buffers in these shapes, between the views that lead there and back."""
        origin, there, back, copies = replace(launch.origin, when=True), [], [], {}
        written = {use.buffer for use in uses(launch) if use.writes}
        for name, shape in shapes.items():
            buffer = self._buffers[name]
            copy = copies[name] = self._temporary(buffer.element, shape, launch)
            there.append(StoredView(origin, replace(copy, buffer=name), copy))
            if name in written and copy.nbytes == buffer.nbytes:  # a shorter one is proved to be only read
                back.append(StoredView(origin, replace(buffer.view, buffer=copy.buffer), buffer.view))

        def argument(old: op.Argument) -> op.Argument:
            if not isinstance(old, op.Memory) or (copy := copies.get(old.view.buffer)) is None:
                return old
            return replace(old, view=replace(old.view, buffer=copy.buffer))

        # A stated halo counts along the old axes.
        return there, replace(launch, arguments=tuple(map(argument, launch.arguments)), halo=None), back

    def _temporary(self, element: ElementType, shape: tuple[object, ...], operation: op.Operation) -> View:
        name = f"$stored{len(self._buffers)}"
        self._buffers[name] = Buffer(name, element, cast(Shape, shape), operation.origin.place, role="value")
        return self._buffers[name].view
