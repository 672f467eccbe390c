"""What an array holds, in a few numbers. A struct's fields and a vector's lanes count alike."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipeline.support.dtypes import Array


class Statistics(NamedTuple):
    """The first three are of the finite values, and None if there are none."""

    min: float | None
    max: float | None
    mean: float | None
    nan: int
    inf: int


def plain_arrays(array: Array, path: str = "") -> Iterator[tuple[str, Array]]:
    """Views of real numbers that together are the array, each with a path such as ".mass"."""
    if array.dtype.names:
        for name in array.dtype.names:
            yield from plain_arrays(array[name], f"{path}.{name}")
    elif array.dtype.kind == "c":
        yield from ((f"{path}.real", array.real), (f"{path}.imag", array.imag))
    elif array.size:
        yield path, array.view(np.uint8) if array.dtype.kind == "b" else array


def float_arrays(array: Array) -> Iterator[tuple[str, Array]]:
    return ((path, part) for path, part in plain_arrays(array) if part.dtype.kind == "f")


def is_finite(array: Array) -> bool:
    return all(np.isfinite(part).all() for _, part in float_arrays(array))


def element_text(buffer: str, path: str, marks: Array) -> tuple[str, tuple[int, ...]]:
    """The first marked element as a spec would name it, and its index."""
    index = tuple(map(int, np.unravel_index(marks.argmax(), marks.shape)))
    return f"{buffer}{path}{list(index) if index else ''}", index


def statistics_of(array: Array) -> Statistics:
    parts, nan, inf = [], 0, 0
    for _, part in plain_arrays(array):
        finite = part if is_finite(part) else part[np.isfinite(part)]
        if finite.size < part.size:
            nans = int(np.count_nonzero(np.isnan(part)))
            nan, inf = nan + nans, inf + part.size - finite.size - nans
        parts += [finite] if finite.size else []
    if not parts:
        return Statistics(None, None, None, nan, inf)
    least, most = min(part.min().item() for part in parts), max(part.max().item() for part in parts)
    count = sum(part.size for part in parts)
    with np.errstate(all="ignore"):
        mean = sum(float(part.sum(dtype=np.float64)) for part in parts) / count
        if not math.isfinite(mean):  # the sum of large doubles overflows
            mean = sum(float((part / count).sum(dtype=np.float64)) for part in parts)
    return Statistics(least, most, float(min(max(mean, least), most)), nan, inf)
