"""Compare what a buffer holds with what is expected of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from pipeline.support.dtypes import Array, Shape

DEFAULT_RTOL, DEFAULT_ATOL = 1e-5, 1e-8
_CHUNK = 1 << 20  # elements at a time, so that a large buffer needs no large temporaries


@dataclass(frozen=True, slots=True)
class Tolerance:
    rtol: float | None = None
    atol: float | None = None
    ulp: float | None = None

    def for_type(self, dtype: np.dtype[Any]) -> Tolerance:
        """With the defaults filled in. An integer's last place is 1."""
        if dtype.kind not in "fc":
            return Tolerance(self.rtol or 0, self.atol or self.ulp or 0)
        if self.ulp is not None:
            return self
        return Tolerance(
            DEFAULT_RTOL if self.rtol is None else self.rtol, DEFAULT_ATOL if self.atol is None else self.atol
        )

    def __str__(self) -> str:
        if self.ulp is not None:
            return f"ulp = {self.ulp:g}"
        return f"rtol = {self.rtol:g}, atol = {self.atol:g}" if self.rtol or self.atol else "no tolerance"


@dataclass(frozen=True, slots=True)
class Mismatch:
    """`count` of `size` elements differ; the rest tells of the one that is furthest beyond the tolerance."""

    count: int
    size: int
    index: Shape
    actual: Any
    expected: Any
    tolerance: Tolerance


def compare(actual: Array, expected: Array, tolerance: Tolerance) -> Mismatch | None:
    """Both hold plain numbers, and have one shape."""
    tolerance = tolerance.for_type(actual.dtype)
    count, worst, worst_excess = 0, 0, 0.0
    ours, theirs = actual.reshape(-1), expected.reshape(-1)
    for start in range(0, actual.size, _CHUNK):
        with np.errstate(all="ignore"):
            excess = _excess(ours[start : start + _CHUNK], theirs[start : start + _CHUNK], tolerance)
        count += int(np.count_nonzero(excess > 0))
        if excess.max() > worst_excess:
            worst, worst_excess = start + int(excess.argmax()), excess.max()
    if not count:
        return None
    index = tuple(map(int, np.unravel_index(worst, actual.shape)))
    return Mismatch(count, actual.size, index, ours[worst], theirs[worst], tolerance)


def _excess(actual: Array, expected: Array, tolerance: Tolerance) -> Array:
    """By how much each element is beyond the tolerance. Never NaN."""
    if "c" in (actual.dtype.kind, expected.dtype.kind):
        # Each part may be off by a share of the whole number's size, or by some of its own last places.
        size = np.abs(expected.astype(np.complex128))
        parts = ((actual.real, expected.real), (actual.imag, expected.imag))
        return np.maximum(*(_real_excess(*pair, np.where(np.isfinite(size), size, 0), tolerance) for pair in parts))
    return _real_excess(actual, expected, None, tolerance)


def _real_excess(actual: Array, expected: Array, size: Array | None, tolerance: Tolerance) -> Array:
    was_finite = np.isfinite(expected)
    if actual.dtype.kind == "f":
        # The nearest value that the buffer can hold is as right as it can be, unless that is an overflow.
        expected = expected.astype(actual.dtype)
    if tolerance.ulp is not None:
        excess = _distance(_in_order(actual), _in_order(expected)) - tolerance.ulp
    else:
        size = np.abs(expected.astype(np.float64)) if size is None else size
        allowed = (tolerance.atol or 0) + (tolerance.rtol or 0) * size
        excess = _distance(actual, expected) - allowed
    alike = ((actual == expected) & ~was_finite) | (np.isnan(actual) & np.isnan(expected))
    beyond_measure = np.where(alike, 0, np.inf)
    return np.where(np.isfinite(actual) & np.isfinite(expected) & ~np.isnan(excess), excess, beyond_measure)


def _distance(first: Array, second: Array) -> Array:
    """float64 cannot tell large integers apart, so their two halves are subtracted apart."""
    (high, low), (other_high, other_low) = _halves(first), _halves(second)
    return np.abs((high - other_high) + (low - other_low))  # type: ignore[no-any-return]


def _halves(array: Array) -> tuple[Array, Array | float]:
    if array.dtype.kind == "f" or array.dtype.itemsize < 8:
        return array.astype(np.float64), 0.0
    return (array >> 32).astype(np.float64) * 2.0**32, (array & 0xFFFFFFFF).astype(np.float64)


def _in_order(floats: Array) -> Array:
    """Integers in which neighbouring floats are 1 apart, and both zeros are 0."""
    magnitude = np.abs(floats).view(f"i{floats.dtype.itemsize}")
    return np.where(np.signbit(floats), -magnitude, magnitude)
