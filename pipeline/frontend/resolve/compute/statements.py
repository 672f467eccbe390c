"""Lower compute statements, and fill expressions, to operations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from pipeline.diagnostics import Place, Problem
from pipeline.expr import syntax as tree
from pipeline.expr.functions import REDUCTIONS, shown
from pipeline.expr.values import UNKNOWN, Late, Size, fold, is_list, kind_of
from pipeline.frontend.resolve.compute.checks import Fault, read_verdict
from pipeline.frontend.resolve.compute.integer_faults import as_faults, wrong_elements
from pipeline.frontend.resolve.compute.promotion import (
    ArrayValue,
    Operand,
    as_array,
    cast,
    converted,
    elementwise,
    is_float,
)
from pipeline.frontend.resolve.compute.targets import declare_from_value
from pipeline.frontend.resolve.compute.wrapping import Intervals, can_wrap
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.binding import Binder
from pipeline.frontend.resolve.values.buffer_views import is_pending
from pipeline.frontend.resolve.values.shapes import numbers_array, shape_text
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Map, Statement, ViewRead, loaded_views, maps_bottom_up
from pipeline.ir.graph import Values
from pipeline.ir.usage import host_values
from pipeline.ir.views import View, dense_strides, known_factor
from pipeline.support.dtypes import C_NAMES, Numeric, Struct


class ArrayBinder(Binder):
    """Binds one statement. Reductions, and the assignment itself, add to `operations`."""

    def __init__(
        self, scope: Scope, origin: op.Origin, place: SpecPlace, text: str, extra: Mapping[str, Any] | None = None
    ) -> None:
        super().__init__(scope, place, extra or {})
        self.origin = replace(origin, place=place)
        self.text = text
        self.operations: list[op.Operation] = []

    def apply(self, operation: str, operands: list[Any]) -> Any:
        if any(operand is UNKNOWN for operand in operands):
            raise Undetermined
        on_device = any(isinstance(operand, View | ArrayValue) for operand in operands)
        if not on_device and operation not in C_NAMES and not self._mixes_lists(operation, operands):
            return fold(operation, *operands)
        if operation in REDUCTIONS and len(operands) == 1:
            return self._reduce(operation, as_array(self.operand(operands[0])))
        result = elementwise(operation, [self.operand(operand) for operand in operands])
        self._warn_of_wrapping(operation, result)
        self.held(result.scalar)
        return result

    @staticmethod
    def _mixes_lists(operation: str, operands: list[Any]) -> bool:
        return operation == "where" and any(map(is_list, operands))

    def operand(self, bound: Any) -> Operand:
        if bound is UNKNOWN:
            raise Undetermined
        if isinstance(bound, View):
            view = self._scalars(bound)
            return ArrayValue(ViewRead(view), UNKNOWN if bound.is_unknown else view.shape)
        if isinstance(bound, tuple):
            return self.operand(self._constant(bound))
        if isinstance(bound, str) or is_list(bound):
            raise Problem("compute-type", "compute takes arrays, numbers and constant lists", "use one of those")
        return bound

    def _scalars(self, view: View) -> View:
        if view.element is UNKNOWN:
            raise Undetermined
        name = self.scope.short_name(view.buffer)
        if isinstance(view.element, Struct):
            example = f"{name}['{view.element.fields[0].name}']"
            raise Problem(
                "compute-type", f'"{name}" holds structs, which have no arithmetic', f"name a field: {example}"
            )
        if view.is_unknown:
            return replace(view, element=Numeric(view.scalar))
        view = view.as_scalars()
        if view.scalar == "float64" and (device := self._device_without_double()):
            raise Problem("no-double", f'"{name}" holds float64, but {device} has no double', 'use dtype = "float32"')
        if any(known_factor(size) % view.element.itemsize for size in (view.offset, *view.strides)):
            raise Problem("view-type", f'this view of "{name}" is not aligned for {view.element}', "use a kernel")
        return view

    def _constant(self, items: tuple[Any, ...]) -> View:
        resolution, array = self.scope.resolution, numbers_array(items)
        array = array.astype(self.held(array.dtype.name))
        view = resolution.draft.temporary("list", Numeric(array.dtype.name), array.shape, self.place)
        resolution.draft.data[view.buffer] = Values(array)
        resolution.draft.constants.append(
            op.Upload(op.Origin(self.origin.name, self.place, device=self.origin.device), view, view.buffer)
        )
        return view

    def _warn_of_wrapping(self, operation: str, result: ArrayValue) -> None:
        if can_wrap(result.term):
            problem = Problem(
                "integer-wrap",
                f'"{operation}" is worked out in {result.scalar}, and can wrap around',
                "cast an operand first, as in int32(x) or float32(x)",
            )
            self.scope.findings.report(problem, self.place, "warning")

    def _device_without_double(self) -> str | None:
        target = self.scope.resolution.devices.target(self.origin.device)
        return target.name if target and not target.has_double else None

    def held(self, scalar: str) -> str:
        """The type in which the device holds `scalar`, with a warning if that is another."""
        if scalar != "float64" or not (device := self._device_without_double()):
            return scalar
        message = f"{device} has no double, so float32 stands in for float64"
        self.scope.findings.report(Problem("no-double", message, "cast with float32(x)"), self.place, "warning")
        return "float32"

    def _reduce(self, reduction: str, array: ArrayValue) -> ArrayValue:
        self._check(array, None)
        scalar = array.scalar
        if reduction in ("any", "all"):
            result = "bool"
        elif reduction in ("sum", "mean"):
            result = getattr(np.ones(1, scalar), reduction)().dtype.name
        else:
            result = scalar
        result = self.held(result)
        sizes: Any = (UNKNOWN,) if array.shape is UNKNOWN else array.shape
        if reduction in ("min", "max"):
            sizes = tuple(fold("not_empty", size, reduction) for size in sizes)
        value = converted(array, "float32" if result == "float16" else result)
        total = self.scope.resolution.draft.temporary("total", Numeric(result), (1,), self.place)
        self._emit(sizes, Statement(total, value, self.text, reduction))
        return ArrayValue(ViewRead(total), (1,))

    def faults(self, value: ArrayValue, target: View | None) -> list[Fault]:
        """What can be wrong with a value on its way to `target`, or into a reduction."""
        if not any(part.operation == "power" for part in maps_bottom_up(value.term)):
            return []
        return as_faults(wrong_elements(value, Intervals(value.term), as_python=False), self.text)

    def check_on_device(self, faults: Sequence[Fault], place: Place) -> None:
        """Add the statements that look for the faults. The first that is found is the one reported."""
        if not faults or self.scope.findings.dormant:
            return
        found: Operand = 0
        for number, fault in reversed(list(enumerate(faults, 1))):
            mask = cast(fault.found, "bool")
            anywhere = mask if mask.shape in ((), (1,)) else self.apply("any", [mask])
            found = elementwise("where", [anywhere, cast(number, "int32"), found])
        # The verdict lasts the whole run, so that a later pass of a loop cannot hide what an earlier one found.
        verdict = self.scope.resolution.draft.temporary("verdict", Numeric("int32"), (1,), place)
        earlier = as_array(self.operand(verdict))
        self.assign(verdict, elementwise("where", [earlier, earlier, found]))
        read_verdict(self.scope.resolution.draft, verdict, faults, self.origin, place)

    def _check(self, value: ArrayValue, target: View | None) -> None:
        if faults := self.faults(value, target):
            checker = _Checker(self.scope, self.origin, self.place, f"check {self.text}")
            checker.check_on_device(faults, self.place)
            self.operations += checker.operations

    def _emit(self, shape: tuple[Size, ...], statement: Statement) -> None:
        compute = op.Compute(self.origin, shape, (statement,))
        for value in host_values(compute):
            self.scope.try_out(value)
        # A result of another type may still pass through float64, as that of `counts > 0.5` does.
        if any(term.scalar == "float64" for part in maps_bottom_up(statement.value) for term in part.operands):
            self.held("float64")
        self.operations.append(compute)

    def assign(self, target: View, bound: Any) -> None:
        if isinstance(bound, View) and self._copied(target, bound):
            return
        is_unknown, target = target.is_unknown, self._scalars(target)
        value = self.operand(bound)
        if not is_float(target.scalar) and target.scalar != "bool" and is_float(_scalar_of(value)):
            given = (
                value.scalar if isinstance(value, ArrayValue) else "float" if isinstance(value, Late) else shown(value)
            )
            raise Problem(
                "compute-cast",
                f'the value is {given}, but "{self.scope.short_name(target.buffer)}" holds {target.scalar}',
                f"write the cast, which truncates and saturates: {target.scalar}(...); round first if you want that",
            )
        term = converted(value, target.scalar)
        if isinstance(value, ArrayValue):
            self._check(value, target)
        shape = target.shape if is_unknown or not isinstance(value, ArrayValue) else _fit(self.scope, value, target)
        if self._redirect_reduction(target, term):
            return
        if not is_unknown and any(view.overlaps(target) and view != target for view in loaded_views(term)):
            # As in NumPy, the whole value is read before any of the target is written.
            spare = self._spare_like(target)
            self._emit(shape, Statement(spare, term, self.text))
            shape, term = target.shape, ViewRead(spare)
        self._emit(shape, Statement(target, term, self.text))

    def _copied(self, target: View, source: View) -> bool:
        """Copy bytes where a kernel cannot: between structs, and to or from an image."""
        buffers = self.scope.resolution.draft.buffers
        if source.is_unknown or target.is_unknown:
            if isinstance(target.element, Struct):
                raise Undetermined
            return False
        images = [buffers[view.buffer] for view in (source, target) if buffers[view.buffer].image]
        if not images and not isinstance(target.element, Struct):
            return False
        if (source.element, source.shape) != (target.element, target.shape) or source.overlaps(target):
            return False
        if not (source.contiguous and target.contiguous) or any(image.view not in (source, target) for image in images):
            return False
        self.operations.append(op.Copy(self.origin, source, target))
        return True

    def _redirect_reduction(self, target: View, term: ArrayExpr) -> bool:
        """Let `total = sum(a)` write its target itself."""
        last = self.operations[-1] if self.operations else None
        # A half is added up as a float, and must be rounded before it is cast.
        if isinstance(term, Map) and term.operation == "cast" and term.operands[0].scalar != "float16":
            term = term.operands[0]
        if not isinstance(last, op.Compute) or target.size != 1 or term != ViewRead(last.statements[0].target):
            return False
        del self.scope.resolution.draft.buffers[last.statements[0].target.buffer]
        self.operations.pop()
        self._emit(last.shape, replace(last.statements[0], target=target))
        return True

    def _spare_like(self, target: View) -> View:
        itemsize = target.element.itemsize
        most = target.size if isinstance(target.size, int) else (target.span[1] - target.span[0]) // itemsize
        spare = self.scope.resolution.draft.temporary("spare", target.element, (most,), self.place)
        return replace(spare, shape=target.shape, strides=dense_strides(target.shape, itemsize))


class _Checker(ArrayBinder):
    """Binds the masks of faults, which hold the very terms that they are about."""

    def faults(self, value: ArrayValue, target: View | None) -> list[Fault]:
        return []


def _scalar_of(value: Operand) -> str:
    return value.scalar if isinstance(value, ArrayValue) else kind_of(value)


def _fit(scope: Scope, value: ArrayValue, target: View) -> tuple[Size, ...]:
    """The target's shape, with a check of each size that is only known during the run."""
    if value.shape is UNKNOWN:
        return target.shape
    extra = len(value.shape) - len(target.shape)
    sizes = (1,) * -extra + value.shape
    wanted = (1,) * extra + target.shape
    try:
        shape = [
            want if size in (1, want) else fold("fitted", size, want) for size, want in zip(sizes, wanted, strict=True)
        ]
    except Problem:
        raise Problem(
            "broadcast",
            f"a value of shape {shape_text(value.shape)} cannot be assigned to "
            f'"{scope.short_name(target.buffer)}" of shape {shape_text(target.shape)}',
            "counted from the right, the value's sizes must equal the target's or be 1",
        ) from None
    return tuple(shape)


def lower_statements(scope: Scope, text: str, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    operations: list[op.Operation] = []
    for assignment in tree.parse_statements(text):
        line = place.on_line(assignment.line)
        binder = ArrayBinder(scope, origin, line, assignment.text)
        if scope.findings.attempt(line, _lower_assignment, binder, assignment) is not UNKNOWN:
            operations += binder.operations
            continue
        name = next(tree.names_in(assignment.target), "")
        if isinstance(assignment.target, tree.Name) and awaits_value(scope, name):
            scope.findings.attempt(line, declare_from_value, scope, name, UNKNOWN, UNKNOWN, line)
        reads = [scope.full_name(read) for read in tree.names_in(assignment.value) if scope.names.is_buffer(read)]
        operations.append(op.Unresolved(origin, tuple(reads), (scope.full_name(name),)))
    return operations


def awaits_value(scope: Scope, name: str) -> bool:
    return scope.names.kind_of(name) is None or (scope.names.is_buffer(name) and is_pending(scope, name))


def _lower_assignment(binder: ArrayBinder, assignment: tree.AssignStatement) -> None:
    scope, target = binder.scope, assignment.target
    scope.names.used.update(tree.names_in(target))
    bound = binder.bind_checked(assignment.value)
    if isinstance(target, tree.Name) and awaits_value(scope, target.name):
        declare_like(binder, target.name, bound)
    view = known(binder.bind_checked(target))
    if not isinstance(view, View):
        kind = scope.names.kind_of(target.name) if isinstance(target, tree.Name) else None
        raise Problem(
            "compute-target",
            f'"{assignment.text.partition("=")[0].strip()}" is {f"a {kind}, " if kind else ""}not a buffer',
            "assign to a buffer, a view or an element; host variables are set with let",
        )
    binder.assign(view, bound)


def declare_like(binder: ArrayBinder, name: str, bound: Any) -> None:
    """Give a buffer the type and shape of the value that is first assigned to it."""
    if isinstance(bound, View):
        element, shape = bound.element, UNKNOWN if bound.is_unknown else bound.shape
    else:
        array = as_array(binder.operand(bound))
        element, shape = Numeric(binder.held(array.scalar)), array.shape
    declare_from_value(binder.scope, name, element, shape if shape != () else (1,), binder.place)
