"""The library's steps that work through Fourier transforms."""

import numpy as np
import pytest
from scipy import signal

import pipeline


def noise(dtype, *shape):
    return (np.random.default_rng(sum(shape)).random(shape) * 100).astype(dtype)


@pytest.mark.parametrize(
    ("shape", "box", "dtype"),
    [
        ((5, 11), (3, 2), "float32"),
        ((4, 10), (4, 5), "float32"),
        ((2, 3), (9, 19), "float32"),
        ((2, 1, 9), (1, 10, 6), "float32"),
        ((3,), (1,), "float32"),
        ((10,), (4,), "uint8"),
    ],
)
def test_fftconvolve(library, shape, box, dtype):
    src, weights = noise(dtype, *shape), noise("float32", *box)
    found, expected = library("fftconvolve", src, weights=weights), signal.fftconvolve(src, weights, "same")
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    np.testing.assert_allclose(found, expected, atol=1e-6 * expected.max())


@pytest.mark.parametrize(
    ("step", "arguments", "words"),
    [
        ("fftconvolve", {"weights": np.ones(3)}, "weights must be 2-D"),
        ("fftconvolve", {"weights": np.ones((0, 3))}, "must not be empty"),
        ("fftconvolve", {"weights": np.ones((3, 3)), "dtype": "int32"}, "dst must be float32 or float64"),
    ],
)
def test_wrong_arguments_are_explained(library, step, arguments, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library(step, np.ones((4, 3)), **arguments)
