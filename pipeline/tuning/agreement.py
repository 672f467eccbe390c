"""Whether a candidate's outputs are those of the spec as it is written."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from pipeline.support.dtypes import Array

# Another tile or group size adds in another order, so floats may differ by rounding. By bytes in a float:
_RTOL = {2: 4e-3, 4: 1e-5, 8: 1e-12}


def difference(expected: Mapping[str, Array], found: Mapping[str, Array], rtol: float | None) -> tuple[str, str] | None:
    """The first output that differs, and how."""
    for name, array in expected.items():
        if how := _how_differs(array, found[name], rtol):
            return name, how
    return None


def _how_differs(expected: Array, found: Array, rtol: float | None) -> str | None:
    if (expected.dtype, expected.shape) != (found.dtype, found.shape):
        return f"it is {found.dtype} {list(found.shape)}, not {expected.dtype} {list(expected.shape)}"
    if expected.dtype.names:
        fields = ((name, _how_differs(expected[name], found[name], rtol)) for name in expected.dtype.names)
        return next((f"in the field {name}, {how}" for name, how in fields if how), None)
    wrong = np.atleast_1d(expected != found)
    expected, found = np.atleast_1d(expected, found)
    if expected.dtype.kind in "fc" and wrong.any():
        wrong[wrong] = ~_close(expected[wrong], found[wrong], _typical(expected), rtol)
    if not wrong.any():
        return None
    first = np.unravel_index(wrong.argmax(), wrong.shape)
    return (
        f"{np.count_nonzero(wrong):,} of {wrong.size:,} elements differ; "
        f"{[int(index) for index in first]} is {found[first]!s}, not {expected[first]!s}"
    )


def _close(expected: Array, found: Array, typical: float, rtol: float | None) -> Array:
    """A sum that cancels to nearly zero still has the rounding error of its neighbours, hence `typical`."""
    rtol = _RTOL[expected.real.itemsize] if rtol is None else rtol
    with np.errstate(all="ignore"):
        return np.isclose(found.astype(np.float64), expected.astype(np.float64), rtol, rtol * typical, equal_nan=True)


def _typical(array: Array) -> float:
    """The median magnitude, which a few huge elements do not raise. A sample is enough."""
    sample = array.flat[:: array.size // 65536 | 1]
    magnitudes = np.abs(sample[np.isfinite(sample)].astype(np.float64))
    return float(np.median(magnitudes)) if magnitudes.size else 0.0
