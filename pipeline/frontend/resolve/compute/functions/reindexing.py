"""Moves an array's elements with no copy, by moving the places at which its term reads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from pipeline.expr.values import Late, Size, add, fold, multiply
from pipeline.frontend.resolve.compute.functions.arguments import shape_of
from pipeline.frontend.resolve.compute.promotion import ArrayShape, ArrayValue, Operand, cast, converted, elementwise
from pipeline.ir.arrays import ArrayExpr, GatherSource, Map, Position, ViewRead, leaves, loaded_views, maps_bottom_up
from pipeline.ir.views import View

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_NARROW_INDEX = 1 << 29  # leaves room for the sums of a few indices
# A larger term is stored before it is moved, since a function may read it at several places.
_MOST_VIEWS = 6
_MOST_OPERATIONS = 128


class Stepped(NamedTuple):
    """An old axis whose index is `start`, plus `step` times that along the new `axis`, if there is one."""

    axis: int | None
    start: Size = 0
    step: int = 1


OldIndex: TypeAlias = Stepped | ArrayValue  # an array of indices broadcasts to the new shape


def calculated(operation: str, *operands: Operand) -> ArrayValue:
    return elementwise(operation, list(operands))


def index_type(size: int) -> str:
    return "int32" if size < _NARROW_INDEX else "int64"


def position(shape: Sequence[Any], axis: int) -> ArrayValue:
    """Each element's index along an axis, whose size is known."""
    size, later = shape[axis], len(shape) - axis - 1
    if size <= 1:
        return cast(0, "int32")
    return ArrayValue(Position(-1 - later, index_type(size), size), (size, *(1,) * later))


def uniform(value: Operand, scalar: str, shape: ArrayShape) -> ArrayValue:
    return ArrayValue(cast(value, scalar).term, shape)


def unmoved(ndim: int) -> list[OldIndex]:
    return [Stepped(axis) for axis in range(ndim)]


def viewed_anew(binder: ArrayBinder, bound: Any, shape: ArrayShape, indices: Sequence[Stepped]) -> View | ArrayValue:
    """Like `reindexed`, but a view stays a view, and so can be assigned to."""
    array = binder.array(bound)
    if isinstance(bound, View) and isinstance(array.term, ViewRead):
        return _moved(array.term.view, array.shape, shape, indices)[0].narrowed()
    return reindexed(binder, array, shape, indices)


def reindexed(
    binder: ArrayBinder,
    array: ArrayValue,
    shape: ArrayShape,
    indices: Sequence[OldIndex],
    valid: ArrayValue | None = None,
) -> ArrayValue:
    """The array of `shape` whose elements are `array`'s at `indices`, one for each old axis.

    The indices must be in range wherever `valid` holds. Elsewhere the element is arbitrary.
    """
    if 0 in shape:
        return uniform(0, array.scalar, shape)
    if _is_large(array.term) or not _can_move(array, shape, indices):
        array = binder.array(binder.stored(array))
    old = array.shape

    def read(view: View, offsets: list[ArrayExpr], masks: list[ArrayExpr]) -> ArrayExpr:
        moved, shifts = _moved(view, old, shape, indices)
        if valid is not None and (shifts or offsets or moved.size != 1):
            masks = [*masks, valid.term]
        if not (shifts or offsets or masks):
            return ViewRead(moved.narrowed())
        scalar = index_type(view.span[1] // view.element.itemsize)
        offsets = offsets + [_scaled(cast(index, scalar), step).term for index, step in shifts]
        total = reduce(lambda left, right: Map("add", (left, right), scalar), offsets or [converted(0, scalar)])
        mask = [reduce(lambda left, right: Map("bitwise_and", (left, right), "bool"), masks)] if masks else []
        return Map("gather", (ViewRead(GatherSource.of(moved)), total, *mask), view.scalar)

    def index_of(leaf: Position) -> ArrayExpr:
        index = indices[leaf.axis]
        if isinstance(index, Stepped):
            along = cast(0 if index.axis is None else position(shape, index.axis), leaf.scalar)
            along = _scaled(along, index.step)
            index = along if index.start == 0 else calculated("+", along, index.start)
        return converted(index, leaf.scalar)

    return ArrayValue(_rebuilt(array.term, read, index_of), shape)


def _scaled(index: ArrayValue, step: Size) -> ArrayValue:
    return index if step == 1 else calculated("*", index, step)


def _is_large(term: ArrayExpr) -> bool:
    return len(set(loaded_views(term))) > _MOST_VIEWS or any(islice(maps_bottom_up(term), _MOST_OPERATIONS, None))


def _can_move(array: ArrayValue, shape: ArrayShape, indices: Sequence[OldIndex]) -> bool:
    """Not if only the run can tell what is broadcast, or if the check of an index would be lost with its axis."""
    old, views = shape_of(array), loaded_views(array.term)
    is_late = any(isinstance(size, Late) for size in shape)
    if is_late and any(isinstance(leaf, Position) for leaf in leaves(array.term)):
        return False
    for axis, index in enumerate(indices, -len(old)):
        sizes = {view.shape[axis] for view in views if len(view.shape) >= -axis}
        has_check = isinstance(old[axis], Late) or (isinstance(index, Stepped) and isinstance(index.start, Late))
        if not sizes <= {1, old[axis]} or (has_check and old[axis] not in sizes):
            return False
    return True


def _moved(
    view: View, old: ArrayShape, shape: ArrayShape, indices: Sequence[OldIndex]
) -> tuple[View, list[tuple[ArrayValue, Size]]]:
    """The view along the new axes, and each computed index with its step in elements."""
    sizes: list[Size] = [1] * len(shape)
    strides: list[Size] = [0] * len(shape)
    offset, shifts = view.offset, []
    for axis in range(-len(view.shape), 0):
        index, stride = indices[axis], view.strides[axis]
        if view.shape[axis] != old[axis]:
            continue  # it is broadcast
        if not isinstance(index, Stepped):
            shifts += [(index, fold("//", stride, view.element.itemsize))] if old[axis] != 1 else []
            continue
        offset = add(offset, multiply(index.start, stride))
        if index.axis is not None:
            sizes[index.axis], strides[index.axis] = shape[index.axis], multiply(stride, index.step)
    return replace(view, shape=tuple(sizes), strides=tuple(strides), offset=offset), shifts


def _rebuilt(
    term: ArrayExpr,
    read: Callable[[View, list[ArrayExpr], list[ArrayExpr]], ArrayExpr],
    index_of: Callable[[Position], ArrayExpr],
) -> ArrayExpr:
    """`read` is given each view, with the offset and the mask if it is gathered from."""
    done: dict[int, ArrayExpr] = {}

    def new(part: ArrayExpr) -> ArrayExpr:
        if id(part) not in done:
            if isinstance(part, ViewRead):
                done[id(part)] = read(part.view, [], [])
            else:
                done[id(part)] = index_of(part) if isinstance(part, Position) else part
        return done[id(part)]

    for part in maps_bottom_up(term):
        source, *others = part.operands
        if part.operation == "gather" and isinstance(source, ViewRead):
            done[id(part)] = read(source.view, [new(others[0])], list(map(new, others[1:])))
        else:
            done[id(part)] = Map(part.operation, tuple(map(new, part.operands)), part.scalar)
    return new(term)


class _NeedsCopy(Exception):
    pass


def reshaped(binder: ArrayBinder, bound: Any, shape: tuple[int, ...]) -> View | ArrayValue:
    """As many elements in the same order. They are stored only if strides cannot reach them."""
    array = binder.array(bound)
    old: Any = array.shape

    def view_of(view: View) -> View:
        steps = [0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True)]
        strides = _restrided(old, [0] * (len(old) - len(steps)) + steps, shape)
        if 0 in shape or (view.contiguous and view.shape == old):
            return replace(view, shape=shape, strides=View.whole("", view.element, shape).strides)
        sizes = tuple(1 if stride == 0 else size for size, stride in zip(shape, strides, strict=True))
        return replace(view, shape=sizes, strides=tuple(strides))

    def read(view: View, offsets: list[ArrayExpr], masks: list[ArrayExpr]) -> ArrayExpr:
        source = ViewRead(view_of(view))
        return Map("gather", (source, *offsets, *masks), view.scalar) if offsets else source

    def index_of(leaf: Position) -> ArrayExpr:
        steps = _restrided(old, [int(axis == leaf.axis) for axis in range(-len(old), 0)], shape)
        terms = [_scaled(cast(position(shape, axis), leaf.scalar), step) for axis, step in enumerate(steps) if step]
        return reduce(lambda left, right: calculated("+", left, right), terms or [cast(0, leaf.scalar)]).term

    try:
        if isinstance(bound, View) and isinstance(array.term, ViewRead):
            return view_of(array.term.view)
        if 0 in shape:
            return uniform(0, array.scalar, shape)
        return ArrayValue(_rebuilt(array.term, read, index_of), shape)
    except _NeedsCopy:
        return binder.array(view_of(binder.stored(array)))


def _restrided(old: Sequence[int], strides: Sequence[Size], shape: Sequence[int]) -> list[Size]:
    """The strides that visit the same elements in `shape`. Raises _NeedsCopy."""
    runs: list[tuple[int, Size]] = []  # the old axes, merged where one stride serves several
    for size, stride in zip(old, strides, strict=True):
        if runs and runs[-1][1] == multiply(stride, size):
            runs[-1] = (runs[-1][0] * size, stride)
        elif size != 1:
            runs.append((size, stride))
    found: list[Size] = [0] * len(shape)
    for axis in reversed(range(len(shape))) if 0 not in shape else ():
        if shape[axis] != 1:
            size, found[axis] = runs.pop()
            if size % shape[axis]:
                raise _NeedsCopy
            if size > shape[axis]:
                runs.append((size // shape[axis], multiply(found[axis], shape[axis])))
    return found
