"""A transform along one axis, as passes."""

from __future__ import annotations

from dataclasses import replace
from math import prod
from typing import Literal, NamedTuple, TypeAlias

from pipeline.frontend.resolve.compute.fourier import tables
from pipeline.frontend.resolve.compute.fourier.passes import (
    Loads,
    PassEmitter,
    Stores,
    Stretch,
    as_pairs,
    is_strided,
    shape_of,
)
from pipeline.frontend.resolve.compute.fourier.sizing import fast_length, has_small_primes
from pipeline.ir.views import View
from pipeline.support.dtypes import Shape

Kind: TypeAlias = Literal["fft", "ifft", "rfft", "irfft"]


class AxisTransform(NamedTuple):
    kind: Kind
    axis: int
    length: int  # of the line, and not of half its spectrum

    def result_shape(self, shape: Shape) -> Shape:
        return _resized(shape, self.axis, self.length // 2 + 1 if self.kind == "rfft" else self.length)


def _resized(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def transform_axis(emitter: PassEmitter, loads: Loads, transform: AxisTransform, scale: float) -> View:
    """Gives a new buffer. The source is cut, or padded with zeros, to fit."""
    kind, axis, length = transform
    sign = -1 if kind in ("ifft", "irfft") else 1
    target = emitter.temporary(transform.result_shape(shape_of(loads.source)), is_real=kind == "irfft")
    loads = replace(loads, sign=sign, reads="real" if loads.source.scalar == emitter.scalar else "complex")
    stores = Stores(target, scale=scale, sign=sign)
    if kind in ("rfft", "irfft") and _fits_in_pairs(emitter, loads.source, transform):
        _in_pairs(emitter, loads, stores, transform)
        return target
    if kind == "irfft":
        loads, stores = replace(loads, reads="mirrored", mirror=length), replace(stores, writes="real")
    (_in_passes if has_small_primes(length) else _by_convolution)(emitter, loads, stores, axis, length)
    return target


def _fits_in_pairs(emitter: PassEmitter, source: View, transform: AxisTransform) -> bool:
    _, axis, length = transform
    if length % 2 or length < 4 or not has_small_primes(length):
        return False
    return len(emitter.tiling.passes(length // 2, _has_strides(source, axis))) == 1


def _has_strides(source: View, axis: int) -> bool:
    """Whether the source or the result is strided along the axis."""
    return is_strided(source, axis) or prod(shape_of(source)[axis + 1 :]) > 1


def _in_pairs(emitter: PassEmitter, loads: Loads, stores: Stores, transform: AxisTransform) -> None:
    kind, axis, length = transform
    if kind == "rfft":
        pairs = as_pairs(loads.source, axis)
        loads = replace(loads, source=pairs or loads.source, reads="complex" if pairs else "pairs")
        stores = replace(stores, writes="untangled", scale=stores.scale / 2)
    else:
        pairs = as_pairs(stores.target, axis)
        loads = replace(loads, reads="tangled")
        stores = replace(stores, target=pairs or stores.target, writes="complex" if pairs else "pairs")
    emitter.emit(loads, stores, axis, Stretch(length // 2, 1, length // 2))


def _in_passes(emitter: PassEmitter, loads: Loads, stores: Stores, axis: int, whole: int) -> None:
    """Stockham's method again, with a whole pass for each butterfly."""
    *earlier, last = emitter.tiling.passes(whole, _has_strides(loads.source, axis))
    done = 1
    for length in earlier:
        between = emitter.temporary(_resized(shape_of(loads.source), axis, whole))
        emitter.emit(loads, Stores(between), axis, Stretch(length, done, whole))
        loads, done = Loads(between), done * length
    emitter.emit(loads, stores, axis, Stretch(last, done, whole))


def _by_convolution(emitter: PassEmitter, loads: Loads, stores: Stores, axis: int, length: int) -> None:
    """Bluestein's method, for a length with a large prime factor."""
    padded, shape = fast_length(2 * length - 1), shape_of(loads.source)
    chirp = emitter.table(padded, tables.chirp, length, padded)
    spectrum = emitter.temporary(_resized(shape, axis, padded))
    cut = replace(loads.source, shape=_resized(shape, axis, min(shape[axis], length)))
    _in_passes(emitter, replace(loads, source=cut, weights=chirp), Stores(spectrum), axis, padded)
    back = Loads(spectrum, sign=-1, weights=emitter.table(padded, tables.chirp_spectrum, length, padded))
    _in_passes(emitter, back, replace(stores, sign=-stores.sign, weights=chirp), axis, padded)
