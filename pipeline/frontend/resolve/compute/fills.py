"""A `fill` expression gives each element what Python would give for its indices, or else an error."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from math import isfinite
from typing import Any

from pipeline.diagnostics import Problem, listing
from pipeline.expr import syntax as tree
from pipeline.expr.functions import whole_number
from pipeline.expr.values import UNKNOWN, fold
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.integer_faults import INDEX_TYPE, Cause, as_faults, is_sign, wrong_elements
from pipeline.frontend.resolve.compute.promotion import (
    ArrayValue,
    as_array,
    cast,
    chosen_operand,
    elementwise,
    is_float,
)
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.compute.wrapping import Interval, Intervals, range_of
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.values.shapes import largest
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.arrays import ArrayExpr, Position
from pipeline.ir.usage import uses
from pipeline.ir.views import View
from pipeline.support.dtypes import COMPLEX_PARTS, Numeric

_INDICES = ("i", "j", "k")
_HOLD_ANY_INTEGER = ("bool", "float32", "float64", *COMPLEX_PARTS)
_FLOAT16_RANGE = Interval(-65519, 65519)  # of the integers that do not round to infinity


def lower_fill(scope: Scope, view: View, raw: Any, origin: op.Origin, place: SpecPlace) -> list[op.Operation]:
    syntax = tree.parse_expression(raw) if isinstance(raw, str) else tree.Literal(raw)
    scope.names.used.update(tree.names_in(syntax))
    name = scope.short_name(view.buffer)
    binder = _FillBinder(scope, origin, place, f"{name} = {raw}", _positions(scope, view, set(tree.names_in(syntax))))
    binder.target = view
    value = binder.bind_checked(syntax)
    if isinstance(value, int | float):
        if value == 0 and str(value) != "-0.0":
            return []
        if isinstance(view.element, Numeric):
            value = _number_for(view, value)
    binder.assign(view, value)
    for use in (use for operation in binder.operations for use in uses(operation)):
        read = scope.resolution.draft.buffers.get(use.buffer)
        if use.reads and (read is None or read.role == "declared"):
            message = f'fill reads the contents of "{scope.short_name(use.buffer)}"'
            raise Problem("not-constant", message, f'assign it in a task instead: compute = "{name} = ..."')
    return binder.operations


def _number_for(view: View, number: float) -> float:
    if not is_float(view.scalar):
        return whole_number(number, f"the fill of a buffer of {view.scalar}")
    part = COMPLEX_PARTS.get(view.scalar, view.scalar)
    if (isinstance(number, int) or isfinite(number)) and not isfinite(fold(part, number)):
        raise Problem("compute-type", f"{number} does not fit in {view.scalar}", "use a wider type, or write inf")
    return number


def _positions(scope: Scope, view: View, names: set[str]) -> dict[str, Any]:
    positions: dict[str, Any] = {}
    for axis, index in enumerate(_INDICES):
        if index not in names:
            continue
        if index in scope.spec.params or index in scope.spec.buffers:
            message = f'inside fill, "{index}" is the element\'s index, but the spec also declares it'
            raise Problem("name-clash", message, f'rename the {scope.names.kind_of(index)} "{index}"')
        if view.is_unknown:
            positions[index] = ArrayValue(Position(axis), UNKNOWN)
        elif axis >= len(view.shape):
            message = f'"{index}" is the index along axis {axis}, but the buffer is {len(view.shape)}-D'
            remedy = f"use {listing(_INDICES[: len(view.shape)])}" if view.shape else "use no index"
            raise Problem("unknown-name", message, remedy)
        else:
            shape = view.as_scalars().shape
            along = tuple(size if other == axis else 1 for other, size in enumerate(shape))
            positions[index] = ArrayValue(Position(axis - len(shape), INDEX_TYPE, largest(shape[axis]), axis), along)
    return positions


class _FillBinder(ArrayBinder):
    target: View

    def apply(self, operation: str, operands: list[Any]) -> Any:
        if not any(isinstance(operand, ArrayValue) for operand in operands) or any(one is UNKNOWN for one in operands):
            return super().apply(operation, operands)
        if operation in ("and", "or"):
            return chosen_operand(operation, [self.operand(operand) for operand in operands])
        if operation in ("+", "-", "negative", "positive"):
            # NumPy would add truths as truths.
            operands = [cast(one, INDEX_TYPE) if _is_mask(one) and _are_truths(operands) else one for one in operands]
        if operation in ("**", "pow") and self._holds_floats():
            base, exponent = (self.operand(operand) for operand in operands)
            if self._has_fractions(as_array(base), as_array(exponent)):
                operands = [cast(base, "float64"), exponent]
        return super().apply(operation, operands)

    def on_host(self, node: tree.Syntax) -> Any:
        if any(name in _INDICES for name in tree.names_in(node) if name in self.extra):
            raise Problem(
                "index-kind", "a fill's i, j and k cannot stand where one number goes", "index a list with them instead"
            )
        return super().on_host(node)

    def _holds_floats(self) -> bool:
        return isinstance(self.target.element, Numeric) and is_float(self.target.scalar)

    def _has_fractions(self, base: ArrayValue, exponent: ArrayValue) -> bool:
        """Whether an integer is surely raised to a negative power, which in Python gives a float."""
        if is_float(base.scalar) or is_float(exponent.scalar) or is_sign(base.term, Intervals(base.term)):
            return False
        return any(found.high < 0 for _, found in self._at_corners(exponent.term))

    def _indices(self) -> list[Interval]:
        """The range of each index. There are none if the shape is unknown or empty."""
        if self.target.is_unknown or self.target.size == 0:
            return []
        return [Interval(0, int(size) - 1) for size in self.target.shape[: len(_INDICES)]]  # type: ignore[arg-type]

    def _at_corners(self, term: ArrayExpr) -> Iterator[tuple[tuple[int, ...], Interval]]:
        for corner in product(*self._indices()) if self._indices() else ():
            yield corner, Intervals(term, [Interval(index, index) for index in corner], INDEX_TYPE).of(term)

    def faults(self, value: ArrayValue, target: View | None) -> list[Fault]:
        if not self._indices():
            return []
        intervals = Intervals(value.term, self._indices(), INDEX_TYPE)
        masks, found = wrong_elements(value, intervals, as_python=True), intervals.of(value.term)
        if target is None or is_float(value.scalar) or target.scalar in _HOLD_ANY_INTEGER:
            return as_faults(masks, self.text)
        room = _FLOAT16_RANGE if target.scalar == "float16" else range_of(target.scalar)
        if room.holds(found):
            if target.scalar == "uint64":
                masks.pop(Cause.HIGH_BITS, None)
            return as_faults(masks, self.text)

        cause = f'does not fit in the {target.scalar} of "{self.scope.short_name(target.buffer)}"'
        remedy = f"use a wider dtype, or write the cast if that is meant: {target.scalar}(...)"
        for corner, there in self._at_corners(value.term):
            if room.misses(there):
                number = f"is {there.low}, which " if there.low == there.high else ""
                raise Problem("value-range", f"the fill at {list(corner)} {number}{cause}", remedy)
        outside = elementwise("|", [elementwise("<", [value, room.low]), elementwise(">", [value, room.high])])
        return [
            *as_faults(masks, self.text),
            Fault(outside, Problem("value-range", f"a value of the fill {cause}", remedy)),
        ]


def _is_mask(operand: Any) -> bool:
    return isinstance(operand, ArrayValue) and operand.scalar == "bool"


def _are_truths(operands: list[Any]) -> bool:
    return all(_is_mask(operand) or isinstance(operand, bool) for operand in operands)
