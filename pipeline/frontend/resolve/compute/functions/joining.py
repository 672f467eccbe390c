"""Functions that shift, extend or join arrays. Each element is read from a place that the kernel works out."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.expr.values import fold, is_list, items_of, kind_of
from pipeline.frontend.resolve.compute.functions import shapes
from pipeline.frontend.resolve.compute.functions.arguments import (
    axis_of,
    checked_shape,
    count,
    fixed_shape,
    integers,
    one_of,
    scalar_type,
)
from pipeline.frontend.resolve.compute.functions.reindexing import (
    OldIndex,
    Stepped,
    calculated,
    index_type,
    position,
    reindexed,
    reshaped,
    uniform,
    unmoved,
)
from pipeline.frontend.resolve.compute.promotion import ArrayValue, Operand, cast, converted
from pipeline.frontend.resolve.values.indexing import Slice, indexed
from pipeline.frontend.resolve.values.shapes import shape_text
from pipeline.ir.arrays import Statement
from pipeline.ir.views import View

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_MOST_FUSED_PIECES = 4  # a fused element works out every piece, so beyond this each is stored by a launch of its own
_HIGHEST_ORDER = 64
_PAD_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def items(binder: ArrayBinder, sequence: Any, function: str) -> list[Any]:
    """The items of a list, or an array's rows."""
    if isinstance(sequence, list) or is_list(sequence):
        return sequence if isinstance(sequence, list) else list(items_of(sequence))
    array = binder.array(sequence)
    if not (shape := fixed_shape(array, function)):
        raise Problem("wrong-type", f"{function} is given one number where a list goes", "write a list, as in [a, b]")
    rest = unmoved(len(shape) - 1)
    return [reindexed(binder, array, shape[1:], [Stepped(None, row), *rest]) for row in range(shape[0])]


def _is_array(value: Any) -> bool:
    return isinstance(value, View | ArrayValue)


def _number(binder: ArrayBinder, value: Any, what: str) -> Operand:
    """A host number, or an array's only element."""
    if not isinstance(operand := binder.operand(value), ArrayValue):
        return operand
    if set(fixed_shape(operand, what)) - {1}:
        raise Problem("broadcast", f"{what} has shape {shape_text(operand.shape)}", "give one number")
    return binder.array(reshaped(binder, operand, ()))


def _with(shape: Sequence[int], axis: int, size: int) -> tuple[int, ...]:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _along(ndim: int, axis: int, index: OldIndex) -> list[OldIndex]:
    return [index if each == axis else Stepped(each) for each in range(ndim)]


def roll(binder: ArrayBinder, a: Any, shift: Any, axis: Any = None) -> Any:
    array = binder.array(a)
    shape = fixed_shape(array, "roll")
    if axis is None:
        return binder.array(reshaped(binder, roll(binder, shapes.ravel(binder, array), shift, 0), shape))
    is_several = isinstance(shift, list) or is_list(shift) or (_is_array(shift) and binder.array(shift).shape != ())
    shifts = items(binder, shift, "roll") if is_several else [shift]
    axes = [axis_of(each, len(shape), "roll") for each in integers(axis, "the axis of roll")]
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        message = f"roll is given {len(shifts)} shifts for {len(axes)} axes"
        raise Problem("broadcast", message, "give one shift, or one for each axis")
    indices = unmoved(len(shape))
    for number in range(len(axes) if len(shifts) == 1 else len(shifts)):
        each = axes[number % len(axes)]
        size, index = shape[each], indices[each]
        by = _reduced_shift(_number(binder, shifts[number % len(shifts)], "a shift of roll"), max(size, 1))
        if size > 1 and by != 0:
            back = calculated("-", position(shape, each) if isinstance(index, Stepped) else index, by)
            indices[each] = calculated("where", calculated("<", back, 0), calculated("+", back, size), back)
    return reindexed(binder, array, shape, indices)


def _reduced_shift(shift: Operand, size: int) -> Operand:
    if not isinstance(shift, ArrayValue):
        return fold("%", fold("whole_number", shift, "a shift of roll"), size)
    if "int" not in shift.scalar:
        raise Problem("compute-type", f"a shift of roll is {shift.scalar}", "cast it: int32(round(x))")
    wide = cast(shift, "uint64" if shift.scalar == "uint64" else "int64")
    return cast(calculated("%", wide, size), index_type(size))


def pad(binder: ArrayBinder, array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    value = binder.array(array)
    old, mode = fixed_shape(value, "pad"), one_of(mode, _PAD_MODES, "the mode of pad")
    pairs = _pairs(pad_width, len(old), "pad_width")
    widths = [(count(before, "a width of pad"), count(after, "a width of pad")) for before, after in pairs]
    shape = checked_shape(tuple(size + sum(pair) for size, pair in zip(old, widths, strict=True)), "pad")
    padded = [axis for axis, pair in enumerate(widths) if any(pair)]
    places = {axis: calculated("-", position(shape, axis), widths[axis][0]) for axis in padded}
    indices = unmoved(len(old))
    if mode != "constant":
        if constant_values is not None:
            raise Problem("argument-count", f'pad takes no constant_values in mode "{mode}"', "remove them")
        if any(old[axis] == 0 for axis in padded):
            raise Problem("value-range", f'pad cannot extend an empty axis in mode "{mode}"', 'use mode="constant"')
        for axis, place in places.items():
            indices[axis] = _folded_back(place, old[axis], max(widths[axis]), mode)
        return reindexed(binder, value, shape, indices)

    fills = _pairs(0 if constant_values is None else constant_values, len(old), "constant_values")
    outside = [
        (calculated("<", place, 0) if side == 0 else calculated(">=", place, old[axis]), fills[axis][side])
        for axis, place in places.items()
        for side in (0, 1)
        if widths[axis][side]
    ]
    inside = None
    for mask, _ in outside:
        inside = calculated("~", mask) if inside is None else calculated("&", inside, calculated("~", mask))
    indices = [places.get(axis, index) for axis, index in enumerate(indices)]
    result = uniform(0, value.scalar, shape) if 0 in old else reindexed(binder, value, shape, indices, inside)
    for mask, fill in outside:  # as in NumPy, a later axis takes the corners
        result = calculated("where", mask, _fill_value(binder, fill, value.scalar), result)
    return ArrayValue(result.term, shape)


def _fill_value(binder: ArrayBinder, fill: Any, scalar: str) -> ArrayValue:
    number = _number(binder, fill, "a constant of pad")
    if not isinstance(number, ArrayValue) and kind_of(number) == "float" and "int" in scalar:
        number = fold("int", number)
    return ArrayValue(converted(number, scalar), ())


def _pairs(given: Any, ndim: int, what: str) -> list[list[Any]]:
    """What goes before and after each axis, broadcast from one value, one pair, or a list of pairs."""

    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else list(items_of(value)) if is_list(value) else [value]

    is_nested = any(isinstance(row, list) or is_list(row) for row in listed(given))
    rows = list(map(listed, listed(given))) if is_nested else [listed(given)]
    if len(rows) not in (1, ndim) or any(len(row) not in (1, 2) for row in rows):
        message = f"pad's {what} does not fit a {ndim}-D array"
        raise Problem("broadcast", message, "give a number, (before, after), or such a pair for each axis")
    return [[row[0], row[-1]] for row in (rows * ndim)[:ndim]]


def _folded_back(place: ArrayValue, size: int, reach: int, mode: str) -> ArrayValue:
    """The index within the axis that `mode` gives for one up to `reach` beyond it."""
    if mode == "edge" or size == 1:
        return calculated("clip", place, 0, size - 1)
    period = {"wrap": size, "symmetric": 2 * size, "reflect": 2 * size - 2}[mode]
    if reach >= size:
        place = calculated("%", place, period)
    else:
        place = calculated("where", calculated("<", place, 0), calculated("+", place, period), place)
    if mode == "wrap":
        return calculated("where", calculated(">=", place, size), calculated("-", place, size), place)
    return calculated("min", place, calculated("-", period - (mode == "symmetric"), place))


def concatenate(binder: ArrayBinder, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    pieces = [binder.array(piece) for piece in items(binder, arrays, "concatenate")]
    if axis is None:
        pieces, axis = [binder.array(shapes.ravel(binder, piece)) for piece in pieces], 0
    return _joined(binder, pieces, axis, dtype, "concatenate")


def stack(binder: ArrayBinder, arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    pieces = [binder.array(piece) for piece in items(binder, arrays, "stack")]
    if len(found := list(dict.fromkeys(fixed_shape(piece, "stack") for piece in pieces))) > 1:
        message = f"stack is given shapes {shape_text(found[0])} and {shape_text(found[1])}"
        raise Problem("broadcast", message, "give arrays of one shape")
    axis = axis_of(axis, len(found[0]) + 1, "stack") if found else 0
    return _joined(
        binder, [binder.array(shapes.expand_dims(binder, one, axis)) for one in pieces], axis, dtype, "stack"
    )


def _joined(binder: ArrayBinder, pieces: list[ArrayValue], axis: Any, dtype: Any, function: str) -> ArrayValue:
    if not pieces:
        raise Problem("argument-count", f"{function} is given no arrays", "give at least one")
    found = [fixed_shape(piece, function) for piece in pieces]
    axis = axis_of(axis, len(found[0]), function)
    for other in found:
        if len(other) != len(found[0]) or _with(other, axis, 0) != _with(found[0], axis, 0):
            message = f"shapes {shape_text(found[0])} and {shape_text(other)} cannot be joined along axis {axis}"
            raise Problem("broadcast", message, "their other sizes must be equal")
    common = np.result_type(*{piece.scalar for piece in pieces}).name
    scalar = common if dtype is None else scalar_type(dtype, f"the dtype of {function}")
    if not all(np.can_cast(piece.scalar, scalar, "same_kind") for piece in pieces):
        raise Problem("compute-cast", f"{function} cannot make {scalar} of {common}", f"write {scalar}(...)")
    ends = list(accumulate(each[axis] for each in found))
    shape, scalar = checked_shape(_with(found[0], axis, ends[-1]), function), binder.held(scalar)
    spans = [span for span in zip([0, *ends], ends, pieces, strict=False) if span[0] < span[1]]
    if 0 in shape:
        return uniform(0, scalar, shape)
    if len(spans) > _MOST_FUSED_PIECES:
        joined = binder.temporary(scalar, shape)
        for start, end, piece in spans:
            part = indexed(joined, [*[Slice()] * axis, Slice(start, end)], function)
            binder.check(piece)
            binder.emit(part.shape, Statement(part, converted(piece, scalar), binder.text))
        return binder.array(joined)
    place, result = position(shape, axis), cast(spans[0][2], scalar)
    for number, (start, end, piece) in enumerate(spans if spans[1:] else ()):
        inside = calculated("&", calculated(">=", place, start), calculated("<", place, end))
        moved = reindexed(binder, piece, shape, _along(len(shape), axis, calculated("-", place, start)), inside)
        # Each piece stands under its own mask, so that a fault in it counts only there.
        result = calculated("where", inside, cast(moved, scalar), result if number else cast(0, scalar))
    return ArrayValue(result.term, shape)


def diff(binder: ArrayBinder, a: Any, n: Any = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    array, order = binder.array(a), count(n, "the order of diff")
    if order > _HIGHEST_ORDER:
        raise Problem("limit", f"diff is given the order {order}", f"use {_HIGHEST_ORDER} at most")
    old = fixed_shape(array, "diff")
    axis = axis_of(axis, len(old), "diff")
    if order and (prepend is not None or append is not None):
        pieces = [binder.array(piece) for piece in (prepend, array, append) if piece is not None]
        pieces = [ArrayValue(piece.term, piece.shape or _with(old, axis, 1)) for piece in pieces]
        array = _joined(binder, pieces, axis, None, "diff")
    for _ in range(min(order, fixed_shape(array, "diff")[axis])):
        sizes = fixed_shape(array, "diff")
        shape = _with(sizes, axis, sizes[axis] - 1)
        later, earlier = (reindexed(binder, array, shape, _along(len(old), axis, Stepped(axis, k))) for k in (1, 0))
        array = binder.apply("!=" if array.scalar == "bool" else "-", [later, earlier])
    return array


def tile(binder: ArrayBinder, A: Any, reps: Any) -> Any:
    array = binder.array(A)
    old, times = fixed_shape(array, "tile"), [count(each, "a count of tile") for each in integers(reps, "tile's reps")]
    ndim = max(len(old), len(times))
    sizes, times = (1,) * (ndim - len(old)) + old, [1] * (ndim - len(times)) + times
    shape = checked_shape(tuple(size * each for size, each in zip(sizes, times, strict=True)), "tile")
    indices: list[OldIndex] = [
        Stepped(axis) if times[axis] == 1 else calculated("%", position(shape, axis), max(size, 1))
        for axis, size in enumerate(old, ndim - len(old))
    ]
    return reindexed(binder, array, shape, indices)


def repeat(binder: ArrayBinder, a: Any, repeats: Any, axis: Any = None) -> Any:
    array = binder.array(shapes.ravel(binder, a) if axis is None else a)
    old, times = fixed_shape(array, "repeat"), count(repeats, "the count of repeat")
    axis = axis_of(axis or 0, len(old), "repeat")
    shape = checked_shape(_with(old, axis, old[axis] * times), "repeat")
    index = calculated("//", position(shape, axis), max(times, 1) if old[axis] else 1)
    return reindexed(binder, array, shape, _along(len(old), axis, index))


FUNCTIONS = {function.__name__: function for function in (roll, pad, concatenate, stack, diff, tile, repeat)}
