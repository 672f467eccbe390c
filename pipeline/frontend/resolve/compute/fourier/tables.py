"""The roots of unity that the kernels look up. All are worked out in double precision, and rounded once."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from pipeline.frontend.resolve.compute.fourier.templates import FINE_TURNS
from pipeline.support.dtypes import Array


def roots(powers: ArrayLike, order: int) -> Array:
    """exp(-2j * pi * powers / order). Whole quarter turns are taken off in integers, and so are exact."""
    reduced = np.asarray(powers, np.int64) % order
    quarters = (8 * reduced + order) // (2 * order)
    angles = (4 * reduced - quarters * order) / order * (np.pi / 2)
    return np.asarray((np.cos(angles) - 1j * np.sin(angles)) * np.array([1, -1j, -1, 1j, 1])[quarters])


def twiddles(radices: tuple[int, ...], with_halves: bool) -> Array:
    """Where `done` is the product of the earlier radices, input q of butterfly k has its root at q * done + k.

    The roots of twice the order follow, for a real line.
    """
    parts, done = [np.ones(1, complex)], 1
    for radix in radices:
        parts.append(roots(np.outer(range(1, radix), range(done)), done * radix).ravel())
        done *= radix
    return np.concatenate([*parts, roots(np.arange(done + 1 if with_halves else 0), 2 * done)])


def turns(order: int) -> Array:
    return roots(np.concatenate([np.arange(FINE_TURNS), np.arange(0, order, FINE_TURNS)]), order)


def chirp(length: int, padded: int) -> Array:
    """Bluestein's weights, and then zeros."""
    return np.pad(roots(np.arange(length, dtype=np.int64) ** 2, 2 * length), (0, padded - length))


def chirp_spectrum(length: int, padded: int) -> Array:
    """The conjugate of the spectrum that Bluestein's convolution multiplies by, with its inverse's scale."""
    wrapped = chirp(length, padded)
    wrapped[: padded - length : -1] = wrapped[1:length]
    return np.fft.ifft(wrapped)
