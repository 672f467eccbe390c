"""The library's steps that work through Fourier transforms."""

import numpy as np
import pytest
from scipy import ndimage, signal
from skimage.registration import phase_cross_correlation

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
    ("shift", "factor", "normalization", "dtype"),
    [((2, -5), 1, "phase", "float32"), ((-1.3, 3.45), 20, "phase", "float32"), ((0, 0, -2.4), 5, "none", "float64")],
)
def test_phase_correlation(library, shift, factor, normalization, dtype):
    reference = noise(dtype, *((6, 12) if len(shift) == 2 else (1, 1, 15)))
    src = np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(reference), shift)).real.astype(dtype)
    found = library("phase_correlation", src, reference=reference, upsample_factor=factor, normalization=normalization)
    named = None if normalization == "none" else normalization
    expected, *_ = phase_cross_correlation(reference, src, upsample_factor=factor, normalization=named)
    assert found.dtype == expected.dtype
    np.testing.assert_allclose(found, expected, atol=1e-5)
    np.testing.assert_allclose(found, np.negative(shift), atol=0.15)


def test_phase_correlation_fails_on_nan(library):
    src = noise("float32", 6, 12)
    with pytest.raises(pipeline.RunError, match="holds NaN"):
        library("phase_correlation", src, reference=np.where(src > 90, np.nan, src))


@pytest.mark.parametrize(
    ("step", "arguments", "words"),
    [
        ("fftconvolve", {"weights": np.ones(3)}, "weights must be 2-D"),
        ("fftconvolve", {"weights": np.ones((0, 3))}, "must not be empty"),
        ("fftconvolve", {"weights": np.ones((3, 3)), "dtype": "int32"}, "dst must be float32 or float64"),
        ("phase_correlation", {"reference": np.ones((3, 4))}, r"src is \[4, 3\], but reference is \[3, 4\]"),
        ("phase_correlation", {"reference": np.ones((4, 3)), "upsample_factor": 0.5}, "a whole number"),
        ("phase_correlation", {"reference": np.ones((4, 3)), "normalization": "unit"}, "phase or none"),
    ],
)
def test_wrong_arguments_are_explained(library, step, arguments, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library(step, np.ones((4, 3)), **arguments)
