"""Gathers whose indices follow from positions alone, as in `roll`, `pad` and `concatenate`. The host can do those."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from pipeline.expr.values import Late, Size
from pipeline.ir.arrays import ArrayExpr, GatherSource, Host, Map, Position, ViewRead, leaves, maps_bottom_up
from pipeline.ir.views import View
from pipeline.support.dtypes import Array, Shape

# On integers, NumPy gives just what a device does.
_EXACT = {
    *("cast", "where", "add", "subtract", "multiply", "floor_divide", "remainder", "negative", "absolute"),
    *("minimum", "maximum", "bitwise_and", "bitwise_or", "bitwise_xor", "invert"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
}


class Bundle(NamedTuple):
    """Axes whose indices are worked out together, and the terms that depend on them. Mostly it is one axis."""

    axes: tuple[int, ...]
    offsets: tuple[ArrayExpr, ...]  # in elements, to be added up
    masks: tuple[ArrayExpr, ...]  # where any is false, the element is arbitrary


@dataclass(frozen=True, slots=True)
class GatheredView(GatherSource):
    """Each element lies further on than the strides say, by the offsets of all the bundles."""

    bundles: tuple[Bundle, ...]


def with_gathers_replaced(
    term: ArrayExpr, shape: tuple[Size, ...], change: Callable[[GatheredView], View | None]
) -> ArrayExpr:
    """For a statement of that shape. `change` gives a view of the same elements, or None to keep the gather."""
    done: dict[int, ArrayExpr] = {}
    for part in maps_bottom_up(term):
        gathered = _gathered_view(part, shape) if part.operation == "gather" else None
        if gathered and (view := change(gathered)):
            done[id(part)] = ViewRead(view)
        else:
            done[id(part)] = Map(part.operation, tuple(done.get(id(one), one) for one in part.operands), part.scalar)
    return done.get(id(term), term)


def _gathered_view(gather: Map, shape: tuple[Size, ...]) -> GatheredView | None:
    read, offset, *mask = gather.operands
    source, ndim = cast(ViewRead, read).view, len(shape)
    if not source.fixed or any(isinstance(size, Late) for size in shape) or not 0 < ndim >= len(source.shape):
        return None
    if not all(map(_is_positional, (offset, *mask))):
        return None
    bundles = [Bundle((axis,), (), ()) for axis in range(ndim)]
    terms = [Bundle((), (each,), ()) for each in _operands(offset, "add")]
    terms += [Bundle((), (), (each,)) for whole in mask for each in _operands(whole, "bitwise_and")]
    for term in terms:
        axes = _axes_of(*term.offsets, *term.masks, ndim=ndim) or {0}
        joined = [term, *(each for each in bundles if not axes.isdisjoint(each.axes))]
        bundles = [each for each in bundles if axes.isdisjoint(each.axes)]
        own, offsets, masks = (sum(fields, ()) for fields in zip(*joined, strict=True))
        bundles.append(Bundle(tuple(sorted(own)), offsets, masks))
    steps = [0 if size == 1 else step for size, step in zip(source.shape, source.strides, strict=True)]
    strides, moving = (*[0] * (ndim - len(steps)), *steps), _axes_of(offset, *mask, ndim=ndim)
    sizes = tuple(size if strides[axis] or axis in moving else 1 for axis, size in enumerate(shape))
    bundles.sort(key=lambda bundle: bundle.axes)
    return GatheredView(source.buffer, source.element, sizes, strides, source.offset, source.span, tuple(bundles))


def _is_positional(term: ArrayExpr) -> bool:
    if any(
        isinstance(one, ViewRead) or (isinstance(one, Host) and isinstance(one.value, Late)) for one in leaves(term)
    ):
        return False
    maps = list(maps_bottom_up(term))
    is_whole = all(np.dtype(part.scalar).kind in "biu" for part in (*maps, *leaves(term)))
    return is_whole and all(part.operation in _EXACT for part in maps)


def _operands(term: ArrayExpr, operation: str) -> Iterator[ArrayExpr]:
    """What depends on one axis stays in one piece."""
    if isinstance(term, Map) and term.operation == operation and len(_axes_of(term, ndim=0)) > 1:
        for operand in term.operands:
            yield from _operands(operand, operation)
    else:
        yield term


def _axes_of(*terms: ArrayExpr, ndim: int) -> set[int]:
    positions = (leaf for term in terms for leaf in leaves(term) if isinstance(leaf, Position))
    return {ndim + position.axis for position in positions if position.size != 1}


def places_in(view: GatheredView, bundle: Bundle, box: Mapping[int, slice]) -> tuple[Array, Array]:
    """For the bundle's part of a box, in C order: what it adds to each element's offset in bytes, and the mask."""
    grids = np.ix_(*(np.arange(box[axis].start, box[axis].stop) for axis in bundle.axes))
    positions = {axis - len(view.shape): grid for axis, grid in zip(bundle.axes, grids, strict=True)}
    strides = cast(Shape, view.strides)
    offsets = np.asarray(sum(grid * strides[axis] for axis, grid in zip(bundle.axes, grids, strict=True)))
    is_valid = np.ones(offsets.shape, bool)
    with np.errstate(all="ignore"):
        for term in bundle.offsets:
            offsets += _evaluated(term, positions).astype("int64") * view.element.itemsize
        for term in bundle.masks:
            is_valid &= _evaluated(term, positions)
    return offsets.ravel(), is_valid.ravel()


def _evaluated(term: ArrayExpr, positions: Mapping[int, Array]) -> Array:
    done: dict[int, Array] = {}

    def value(part: ArrayExpr) -> Array:
        if isinstance(part, Position):
            return np.asarray(0 if part.size == 1 else positions[part.axis]).astype(part.scalar)
        return np.array(part.value, part.scalar) if isinstance(part, Host) else done[id(part)]

    for part in maps_bottom_up(term):
        function = getattr(np, "asarray" if part.operation == "cast" else part.operation)
        done[id(part)] = np.asarray(function(*map(value, part.operands))).astype(part.scalar, copy=False)
    return value(term)
