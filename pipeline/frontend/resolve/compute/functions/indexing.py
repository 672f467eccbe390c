"""NumPy's indexing of any value, with arrays among the indices."""

from __future__ import annotations

from math import prod
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import Late, Size, fold
from pipeline.frontend.resolve.compute.checks import Fault
from pipeline.frontend.resolve.compute.functions.arguments import axis_of, checked_shape, one_of, shape_of
from pipeline.frontend.resolve.compute.functions.reindexing import (
    OldIndex,
    Stepped,
    calculated,
    index_type,
    reindexed,
    uniform,
)
from pipeline.frontend.resolve.compute.promotion import ArrayValue, broadcast, cast
from pipeline.frontend.resolve.compute.wrapping import Interval, Intervals
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.evaluation import known_now
from pipeline.frontend.resolve.values.indexing import Slice, cut, spelled_out
from pipeline.frontend.resolve.values.shapes import numbers_array
from pipeline.ir.arrays import Map
from pipeline.ir.views import View

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def is_index_array(index: Any) -> bool:
    return isinstance(index, View | ArrayValue | tuple) and not isinstance(index, Slice)


def subscript(binder: ArrayBinder, base: Any, given: list[Any], name: str) -> ArrayValue:
    """`base[given]`. `name` is for messages."""
    array = binder.array(base)
    old = shape_of(array)
    for index in given:
        for part in index if isinstance(index, Slice) else (index,):
            if isinstance(known(part), str):
                raise Problem("index-kind", f'"{name}" has no fields', "name the field first: a['field'][indices]")
    indices = spelled_out(given, len(old), name)
    picks = {number: _index_array(binder, index) for number, index in enumerate(indices) if is_index_array(index)}
    picked = known(broadcast(list(picks.values())))
    # The axes of the index arrays stand where the first of those does, unless a slice, None or ... parts them.
    picking = [number for number, index in enumerate(given) if not _is_axis(index) and index is not ...]
    are_adjacent = bool(picking) and picking[-1] - picking[0] < len(picking)
    first = next((number for number, index in enumerate(indices) if not _is_axis(index)), 0) if are_adjacent else 0
    later = sum(map(_is_axis, indices[first:]))

    shape: list[Size] = []
    sources: list[OldIndex] = []
    for number, index in enumerate(indices):
        shape += picked if number == first else ()
        if index is None:
            shape.append(1)
            continue
        size = old[len(sources)]
        if isinstance(index, Slice):
            start, length, step = cut(index, size)
            sources.append(Stepped(len(shape), start, step))
            shape.append(length)
        elif number in picks:
            size = known_now(size, f'the size of "{name}" along an axis that an array indexes')
            inside = _in_range(binder, index, picks[number], size, name, 0 in picked)
            own = [Stepped(axis) for axis in range(len(inside.shape))]
            sources.append(reindexed(binder, inside, (*inside.shape, *(1,) * later), own))
        else:
            sources.append(Stepped(None, fold("checked_index", index, size, name)))
    result = checked_shape(tuple(shape), "an index")
    if 0 in old:
        return uniform(0, array.scalar, result)
    if picks and isinstance(array.term, Map) and _is_larger(result, old):
        array = binder.array(binder.stored(array))  # a table's entries are worked out once
    return reindexed(binder, array, result, sources)


def _is_axis(index: Any) -> bool:
    return index is None or isinstance(index, Slice)


def _is_larger(first: Any, second: Any) -> bool:
    return any(isinstance(size, Late) for size in (*first, *second)) or prod(first) > prod(second)


def _index_array(binder: ArrayBinder, index: Any) -> ArrayValue:
    if isinstance(index, tuple) and not (values := numbers_array(index)).size:
        return uniform(0, "int64", values.shape)
    array = binder.array(index)
    if array.scalar == "bool":
        raise Problem(
            "index-kind",
            "a mask cannot be an index, since the shape of the result would depend on the data",
            "write where(mask, x, y): a = where(mask, 0, a) for a[mask] = 0, or sum(where(mask, a, 0))",
        )
    if "int" not in array.scalar:
        raise Problem("index-kind", f"an array of {array.scalar} cannot be an index", "cast it, as in int32(x)")
    shape_of(array)
    return array


def _in_range(binder: ArrayBinder, given: Any, index: ArrayValue, size: int, name: str, is_unused: bool) -> ArrayValue:
    """The index, counted from the front. One that is out of range fails the run, and meanwhile reads an end."""
    allowed = Interval(-size, size - 1)
    if isinstance(given, tuple) and not is_unused:
        for extreme in ((values := numbers_array(given)).min(), values.max()):
            fold("checked_index", int(extreme), size, name)
    elif not is_unused and not allowed.holds(Intervals(index.term).of(index.term)):
        problem = Problem(
            "index-range",
            f'an index is outside "{name}", which has {size} along that axis, in "{binder.text}"',
            f"keep the indices from {-size} to {size - 1}, as clip(x, 0, {size - 1}) does"
            if size
            else "give it elements",
        )
        outside = calculated("|", calculated("<", index, -size), calculated(">=", index, size))
        binder.refuse([Fault(outside, problem)])
    scalar, last = index_type(size), max(size - 1, 0)
    wide = "int64" if "64" in index.scalar else scalar
    if index.scalar.startswith("u"):
        return cast(calculated("min", cast(index, f"u{wide}"), last), scalar)
    index = cast(index, wide)
    forwards = calculated("where", calculated("<", index, 0), calculated("+", index, size), index)
    return cast(calculated("clip", forwards, 0, last), scalar)


def take(binder: ArrayBinder, a: Any, indices: Any, axis: Any = None, *, mode: Any = "raise") -> ArrayValue:
    array = binder.array(binder.call("ravel", a) if axis is None else a)
    axis = axis_of(axis or 0, len(shape_of(array)), "take")
    size, mode = array.shape[axis], one_of(mode, ("raise", "wrap", "clip"), "the mode of take")
    if isinstance(indices, list):
        indices = binder.call("array", indices)
    if mode != "raise" and known_now(size, "the size of take's axis"):
        index = _index_array(binder, indices)
        index = cast(index, "uint64" if index.scalar == "uint64" else "int64")
        indices = calculated("%", index, size) if mode == "wrap" else calculated("clip", index, 0, fold("-", size, 1))
    return subscript(binder, array, [*[Slice()] * axis, indices], "take's array")


FUNCTIONS = {"take": take}
