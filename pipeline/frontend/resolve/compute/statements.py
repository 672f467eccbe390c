"""Lower the value of a compute statement, or a fill expression, and its assignment, to operations."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import dropwhile
from typing import Any

from pipeline.diagnostics import Place, Problem
from pipeline.expr.functions import OF_NUMBERS, REDUCTIONS, shown
from pipeline.expr.values import UNKNOWN, Late, Size, fold, is_list, kind_of
from pipeline.frontend.resolve.compute.calls import CallBinder
from pipeline.frontend.resolve.compute.checks import Fault, read_verdict
from pipeline.frontend.resolve.compute.integer_faults import as_faults, wrong_elements
from pipeline.frontend.resolve.compute.promotion import (
    ArrayValue,
    Operand,
    as_array,
    cast,
    converted,
    elementwise,
    holds_complex,
    is_float,
)
from pipeline.frontend.resolve.compute.targets import place_of_result
from pipeline.frontend.resolve.compute.wrapping import Intervals, can_wrap
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import Undetermined, known
from pipeline.frontend.resolve.values.shapes import largest, numbers_array, shape_text
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Map, Statement, ViewRead, loaded_views, maps_bottom_up
from pipeline.ir.graph import BufferRole, Values
from pipeline.ir.rewrite import renamed
from pipeline.ir.usage import host_values, uses
from pipeline.ir.views import View, dense_strides, known_factor
from pipeline.support.dtypes import C_NAMES, Numeric, Struct, is_double


class ArrayBinder(CallBinder):
    """Binds one statement. Its functions, and the assignment itself, add to `operations`."""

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
            return self.call(operation, operands[0])
        result = elementwise(operation, [self.operand(operand) for operand in operands])
        self._warn_of_wrapping(operation, result)
        self.held(result.scalar)
        return result

    @staticmethod
    def _mixes_lists(operation: str, operands: list[Any]) -> bool:
        return operation in ("where", *OF_NUMBERS) and any(map(is_list, operands))

    def operand(self, bound: Any) -> Operand:
        if bound is UNKNOWN:
            raise Undetermined
        if isinstance(bound, View):
            view = self._scalars(bound)
            return ArrayValue(ViewRead(view), UNKNOWN if bound.is_unknown else view.shape)
        if isinstance(bound, tuple):
            return self.operand(self._constant(bound))
        if bound is None or isinstance(bound, str | list) or is_list(bound):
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
        if is_double(view.scalar) and (device := self._device_without_double()):
            remedy = f'use dtype = "{_in_single_precision(view.scalar)}"'
            raise Problem("no-double", f'"{name}" holds {view.scalar}, but {device} has no double', remedy)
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
        if not is_double(scalar) or not (device := self._device_without_double()):
            return scalar
        message = f"{device} has no double, so float32 stands in for float64"
        self.scope.findings.report(Problem("no-double", message, "cast with float32(x)"), self.place, "warning")
        return _in_single_precision(scalar)

    def array(self, bound: Any) -> ArrayValue:
        """Any argument as an array. A number is one with no axes."""
        return as_array(self.operand(bound))

    def temporary(self, scalar: str, shape: tuple[Size, ...], role: BufferRole = "value") -> View:
        """A contiguous buffer for this statement alone, with no defined contents."""
        element, most = Numeric(scalar), tuple(map(largest, shape))
        view = self.scope.resolution.draft.temporary(role, element, most, self.place)
        return replace(view, shape=shape, strides=dense_strides(shape, element.itemsize))

    def viewed(self, bound: Any) -> View:
        """The value as a view of scalars, with any strides. Only a value that is no view yet is stored."""
        array = self.array(bound)
        if isinstance(array.term, ViewRead) and array.term.view.shape == known(array.shape):
            return array.term.view
        return self.stored(array)

    def contiguous(self, bound: Any, scalar: str | None = None) -> View:
        """The value as a contiguous view from the start of a buffer, to be read only. It is stored if it must be."""
        array = self.array(bound)
        if isinstance(array.term, ViewRead) and scalar in (None, array.scalar):
            view = array.term.view
            is_image = view.shape == known(array.shape) and self.scope.resolution.draft.buffers[view.buffer].image
            if view.shape == array.shape and view.contiguous and view.offset == 0 and not is_image:
                return view
        return self.stored(array, scalar)

    def stored(self, bound: Any, scalar: str | None = None) -> View:
        """The value, cast to `scalar`, in a new temporary."""
        array = self.array(bound)
        view = self.temporary(self.held(scalar or array.scalar), known(array.shape))
        self.check(array)
        self.emit(view.shape, Statement(view, converted(array, view.scalar), self.text))
        return view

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

    def check(self, value: ArrayValue, target: View | None = None) -> None:
        """Look for the faults of a value. Call it for each value that an emitted statement works out."""
        self.refuse(self.faults(value, target))

    def refuse(self, faults: Sequence[Fault]) -> None:
        """Fail the run, naming this statement, if the device finds any of the faults."""
        if faults:
            checker = _Checker(self.scope, self.origin, self.place, f"check {self.text}")
            checker.check_on_device(faults, self.place)
            self.operations += checker.operations

    def emit(self, shape: tuple[Size, ...], statement: Statement) -> None:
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
        if holds_complex(value) and not holds_complex(target):
            message = f'the value is complex, but "{self.scope.short_name(target.buffer)}" holds {target.scalar}'
            raise Problem("compute-cast", message, "take real(...) or abs(...), or give the buffer a complex dtype")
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
            self.check(value, target)
        shape = target.shape if is_unknown or not isinstance(value, ArrayValue) else _fit(self.scope, value, target)
        if self._redirect_reduction(target, term) or self._redirect_value(target, term):
            return
        if not is_unknown and any(view.overlaps(target) and view != target for view in loaded_views(term)):
            # As in NumPy, the whole value is read before any of the target is written.
            spare = self._spare_like(target)
            self.emit(shape, Statement(spare, term, self.text))
            shape, term = target.shape, ViewRead(spare)
        self.emit(shape, Statement(target, term, self.text))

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
        if not isinstance(last, op.Compute) or (place := place_of_result(last, term, target)) is None:
            return False
        del self.scope.resolution.draft.buffers[last.statements[0].target.buffer]
        self.operations.pop()
        self.emit(last.shape, replace(last.statements[0], target=place))
        return True

    def _redirect_value(self, target: View, term: ArrayExpr) -> bool:
        """Let the function in `b = f(a)` write b itself, if its result is laid out as b and it has done with b."""
        buffers = self.scope.resolution.draft.buffers
        if not isinstance(term, ViewRead) or target.is_unknown or term.view.is_unknown or not self.operations:
            return False
        made, wanted = buffers[term.view.buffer], buffers[target.buffer]
        if made.role != "value" or wanted.image or (made.element, made.nbytes) != (wanted.element, wanted.nbytes):
            return False
        if replace(term.view, buffer=target.buffer) != target or target != wanted.view:
            return False
        touched = ({use.buffer for use in uses(operation)} for operation in self.operations)
        if any(target.buffer in names for names in dropwhile(lambda names: made.name not in names, touched)):
            return False
        self.operations[:] = [renamed(operation, {made.name: wanted.name}) for operation in self.operations]
        del buffers[made.name]
        return True

    def _spare_like(self, target: View) -> View:
        fixed = tuple(size for size in target.shape if isinstance(size, int))
        if fixed and fixed == target.shape:
            return self.scope.resolution.draft.temporary("spare", target.element, fixed, self.place)
        itemsize = target.element.itemsize
        most = target.size if isinstance(target.size, int) else (target.span[1] - target.span[0]) // itemsize
        spare = self.scope.resolution.draft.temporary("spare", target.element, (most,), self.place)
        return replace(spare, shape=target.shape, strides=dense_strides(target.shape, itemsize))


class _Checker(ArrayBinder):
    """Binds the masks of faults, which hold the very terms that they are about."""

    def faults(self, value: ArrayValue, target: View | None) -> list[Fault]:
        return []


def _in_single_precision(scalar: str) -> str:
    return "float32" if scalar == "float64" else "complex64"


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
