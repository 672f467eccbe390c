"""The functions of numpy.fft."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import permutations
from math import prod, sqrt
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.fourier.axes import AxisTransform, Kind, transform_axis
from pipeline.frontend.resolve.compute.fourier.passes import Loads, PassEmitter
from pipeline.frontend.resolve.compute.functions.arguments import axis_of, fixed_shape, integer, integers, one_of
from pipeline.frontend.resolve.compute.promotion import ArrayValue, elementwise, holds_complex
from pipeline.ir.arrays import ViewRead, loaded_views, maps_bottom_up
from pipeline.ir.views import View
from pipeline.support.dtypes import COMPLEX_PARTS, Shape

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder

_LONGEST = 1 << 31
_MOST_TERMS_OF_A_PRODUCT = 16


def _along_one(kind: Kind, binder: ArrayBinder, a: Any, n: Any = None, axis: Any = -1, norm: Any = None) -> Any:
    lengths = None if n is None else (integer(n, f"the n of {kind}"),)
    if lengths == (-1,):
        raise _bad_length(kind, -1)
    return _along_many(kind, kind, binder, a, lengths, (integer(axis, f"the axis of {kind}"),), norm)


def _along_two(kind: Kind, binder: ArrayBinder, a: Any, s: Any = None, axes: Any = (-2, -1), norm: Any = None) -> Any:
    return _along_many(kind, f"{kind}2", binder, a, s, axes, norm)


def _along_many(
    kind: Kind, name: str, binder: ArrayBinder, a: Any, s: Any = None, axes: Any = None, norm: Any = None
) -> Any:
    array = binder.array(a)
    shape = fixed_shape(array, name)
    if kind == "rfft" and holds_complex(array):
        raise Problem("compute-type", f"{name} takes real numbers, not {array.scalar}", f"use {name[1:]}, or real(z)")
    transforms = _axis_transforms(kind, name, shape, s, axes)
    if not transforms:
        return array
    way = one_of("backward" if norm is None else norm, ("backward", "ortho", "forward"), f"the norm of {name}")
    is_scaled = (way == "backward") == (kind in ("ifft", "irfft"))
    is_single = array.scalar in ("float16", "float32", "complex64")
    emitter = PassEmitter(binder, "float32" if is_single else binder.held("float64"))
    final = shape
    for transform in transforms:
        final = transform.result_shape(final)
    if prod(shape) == 0:
        zero = elementwise(emitter.scalar, [0]) if kind == "irfft" else binder.call(emitter.element.scalar, 0)
        return ArrayValue(zero.term, final)
    loads = _loads(binder, array, emitter, needs_complex=kind == "irfft")
    for transform in transforms:
        scale = 1 / sqrt(transform.length) if way == "ortho" else 1 / transform.length if is_scaled else 1.0
        loads = Loads(transform_axis(emitter, loads, transform, scale))
    return loads.source


def _axis_transforms(kind: Kind, name: str, shape: Shape, s: Any, axes: Any) -> list[AxisTransform]:
    """In the order in which they run. Only the last of the axes is real."""
    lengths = None if s is None else integers(s, f"the s of {name}")
    if axes is None:
        axes = tuple(range(-len(shape if lengths is None else lengths), 0))
    chosen = [axis_of(axis, len(shape), name) for axis in integers(axes, f"the axes of {name}")]
    if lengths is not None and len(lengths) != len(chosen):
        message = f"{name} is given {len(lengths)} lengths for {len(chosen)} axes"
        raise Problem("argument-count", message, "give s one length for each of the axes")
    if not chosen and kind in ("rfft", "irfft"):
        raise Problem("index-range", f"{name} is given no axis", "give it an array, and at least one of its axes")
    if len(set(chosen)) < len(chosen):
        raise Problem("index-range", f"{name} is given an axis twice", "name each axis once")
    transforms = []
    for place, axis in enumerate(chosen):
        own: Kind = kind if place == len(chosen) - 1 else "ifft" if kind in ("ifft", "irfft") else "fft"
        whole = 2 * (shape[axis] - 1) if own == "irfft" and lengths is None else shape[axis]
        length = whole if lengths is None or lengths[place] == -1 else lengths[place]
        if not 1 <= length <= _LONGEST:
            raise _bad_length(name, length)
        transforms.append(AxisTransform(own, axis, length))
    return transforms if kind == "irfft" else transforms[::-1]


def _bad_length(name: str, length: int) -> Problem:
    return Problem("value-range", f"{name} cannot transform {length} points", f"give n or s, from 1 to {_LONGEST:,}")


def _loads(binder: ArrayBinder, array: ArrayValue, emitter: PassEmitter, needs_complex: bool) -> Loads:
    """The first pass reads a view where it lies, and works out a product of two spectra as it goes."""
    wanted = emitter.element.scalar if needs_complex or holds_complex(array) else emitter.scalar
    views = list(dict.fromkeys(loaded_views(array.term)))
    if array.scalar == wanted and all(_is_plain(binder, view, array, wanted) for view in views):
        if isinstance(array.term, ViewRead):
            return Loads(_broadcast(views[0], array))
        is_short = len(list(maps_bottom_up(array.term))) <= _MOST_TERMS_OF_A_PRODUCT
        for first, second in permutations(views) if len(views) == 2 and is_short and wanted in COMPLEX_PARTS else ():
            for sign, factor in ((1, binder.array(second)), (-1, binder.call("conj", second))):
                sides = [binder.array(first), factor]
                if array.term in (elementwise("*", sides).term, elementwise("*", sides[::-1]).term):
                    return Loads(_broadcast(first, array), factor=_broadcast(second, array), factor_sign=sign)
    return Loads(binder.stored(array, wanted))


def _is_plain(binder: ArrayBinder, view: View, array: ArrayValue, scalar: str) -> bool:
    is_fixed = not view.is_unknown and all(isinstance(size, int) for size in (*view.shape, *view.strides))
    return is_fixed and view.scalar == scalar and not binder.scope.resolution.draft.buffers[view.buffer].image


def _broadcast(view: View, array: ArrayValue) -> View:
    strides = [0 if size == 1 else stride for size, stride in zip(view.shape, view.strides, strict=True)]
    return replace(view, shape=array.shape, strides=(*[0] * (len(array.shape) - len(strides)), *strides))


_KINDS: tuple[Kind, ...] = ("fft", "ifft", "rfft", "irfft")
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{kind: partial(_along_one, kind) for kind in _KINDS},
    **{f"{kind}2": partial(_along_two, kind) for kind in _KINDS},
    **{f"{kind}n": partial(_along_many, kind, f"{kind}n") for kind in _KINDS},
}
