"""Windows: slices such as `a[t:t+8]`, which move but keep their length."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

from pipeline.expr.values import Apply, Late, Size, Value, walk
from pipeline.ir.views import View


def with_fixed_lengths(view: View) -> View:
    """The view with each window's length as a number. Its offset then fails on a pass where an end cuts one short."""
    shape, offset = list(view.shape), view.offset
    for axis, size in enumerate(view.shape):
        match size:
            case Apply("slice_length", (start, stop, int(step), int()) as bounds):
                terms = _terms(Apply("-", (stop, start)))
                distance = terms.pop(1, 0)
                if not any(terms.values()) and Apply("slice_start", bounds) in walk(view.offset):
                    shape[axis] = length = len(range(0, distance, step))
                    offset = _replaced(offset, Apply("slice_start", bounds), Apply("window_start", (*bounds, length)))
    return replace(view, shape=tuple(shape), offset=offset)


def _terms(value: Value, factor: int = 1) -> Counter[Value]:
    """A sum as the factor of each of its terms. That of 1 is the constant."""
    match value:
        case int():
            return Counter({1: factor * value})
        case Apply("+" | "-" as sign, (left, right)):
            terms = _terms(left, factor)
            terms.update(_terms(right, factor if sign == "+" else -factor))
            return terms
        case Apply("negative", (operand,)):
            return _terms(operand, -factor)
        case Apply("*", (int(multiple), operand)) | Apply("*", (operand, int(multiple))):
            return _terms(operand, factor * multiple)
    return Counter({(value,): factor})


def _replaced(size: Size, old: Late, new: Late) -> Size:
    if isinstance(size, Apply) and size.operation in ("+", "*"):
        return Apply(size.operation, tuple(_replaced(operand, old, new) for operand in size.operands))
    return new if size == old else size
