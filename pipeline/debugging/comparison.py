"""Whether two devices' results differ by more than their rounding can explain."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pipeline.debugging.statistics import element_text, float_arrays, plain_arrays
from pipeline.support.dtypes import Array

# By the bytes in a float. It leaves room for sums in another order, and for the native_ functions.
_RTOL = {2: 1e-2, 4: 1e-3, 8: 1e-9}
_CANCELLED_ULPS = 32  # of the data that was read, which remain where a sum or a difference cancels
_ROUNDED_SHARE = 0.01  # of the integers made from floats may fall on the other side of a step
_SAMPLE = 1 << 16


class Scale(NamedTuple):
    """Of an array of floats that a task reads."""

    magnitude: float
    size: int
    itemsize: int


class Difference(NamedTuple):
    unequal: int
    size: int
    element: str  # the first that differs
    values: tuple[str, str]
    is_rounding: bool  # beyond the relative tolerance, but of a kind that rounding gives


def scales_of(read: Sequence[Array]) -> list[Scale]:
    return [Scale(_typical(part), part.size, part.itemsize) for array in read for _, part in float_arrays(array)]


def differences(
    name: str, ours: Array, theirs: Array, scales: Sequence[Scale], computes_in_floats: Callable[[], bool]
) -> Iterator[Difference]:
    for (path, first), (_, second) in zip(plain_arrays(ours), plain_arrays(theirs), strict=True):
        unequal = np.asarray(first != second)
        if not unequal.any():
            continue
        marks, unexplained = unequal.copy(), unequal.copy()
        if first.dtype.kind == "f":
            marks[unequal], unexplained[unequal] = _beyond_rounding(first, second, unequal, scales)
        elif _is_rarely_off_by_one(first, second, unequal) and computes_in_floats():
            unexplained[...] = False
        marks = unexplained if unexplained.any() else marks
        if count := int(np.count_nonzero(marks)):
            element, index = element_text(name, path, marks)
            values = str(first[index]), str(second[index])
            yield Difference(count, marks.size, element, values, is_rounding=not unexplained.any())


def _beyond_rounding(first: Array, second: Array, unequal: Array, scales: Sequence[Scale]) -> tuple[Array, Array]:
    """For the unequal elements: which are not close, and which are not even if their terms have cancelled."""
    rtol = _RTOL[min([first.itemsize, *(scale.itemsize for scale in scales)])]
    atol = rtol * min(_typical(first), _typical(second))
    left_over = [
        _CANCELLED_ULPS
        * float(np.finfo(f"f{max(scale.itemsize, 4)}").eps)
        * scale.magnitude
        * math.sqrt(max(scale.size / first.size, 1))
        for scale in scales
    ]
    atol += float(np.finfo(first.dtype).tiny)  # a device may flush denormals to zero
    ours, theirs = (each[unequal].astype(np.float64) for each in (first, second))
    with np.errstate(all="ignore"):
        return (
            ~np.isclose(ours, theirs, rtol, atol, equal_nan=True),
            ~np.isclose(ours, theirs, rtol, atol + max(left_over, default=0), equal_nan=True),
        )


def _is_rarely_off_by_one(first: Array, second: Array, unequal: Array) -> bool:
    ours, theirs = first[unequal], second[unequal]
    is_rare = ours.size <= _ROUNDED_SHARE * first.size
    return is_rare and bool((np.maximum(ours, theirs) - np.minimum(ours, theirs) == 1).all())


def _typical(array: Array) -> float:
    """The median magnitude, which a few huge elements do not raise. Zeros and the largest floats are only markers."""
    sample = np.abs(array.flat[:: array.size // _SAMPLE | 1].astype(np.float64))
    sample = sample[sample < float(np.finfo(array.dtype).max) ** 0.75] if array.itemsize > 2 else sample
    sample = sample[np.isfinite(sample) & (sample > 0)]
    return float(np.median(sample)) if sample.size else 0.0
