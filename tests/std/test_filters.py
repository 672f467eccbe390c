"""The library's filters against scipy.ndimage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

ndimage = pytest.importorskip("scipy.ndimage")

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
SHAPES = [(1,), (13,), (1, 1), (1, 7), (7, 1), (2, 3), (37, 401), (1, 1, 1), (3, 2, 5), (23, 19, 29), (0, 4)]
EXTREMES = {"minimum": ndimage.minimum_filter, "maximum": ndimage.maximum_filter}
PAD_MODES = {"reflect": "symmetric", "constant": "constant", "nearest": "edge", "mirror": "reflect", "wrap": "wrap"}


def noise(shape, dtype="float32"):
    generator = np.random.default_rng(0)
    if np.dtype(dtype).kind in "iu":
        return generator.integers(max(np.iinfo(dtype).min, -(2**30)), min(np.iinfo(dtype).max, 2**30), shape, dtype)
    return generator.random(shape) > 0.8 if dtype == "bool" else generator.normal(size=shape).astype(dtype)


def boxes(src, box, mode="reflect", cval=0):
    """Every window of src. SciPy's own N-D filters misplace a reflection that is several array lengths away."""
    options = {"constant_values": cval} if mode == "constant" else {}
    padded = np.pad(src, [(size // 2, (size - 1) // 2) for size in box], PAD_MODES[mode], **options)
    return np.lib.stride_tricks.sliding_window_view(padded, box).reshape(*src.shape, -1)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_defaults_at_awkward_sizes(library, shape):
    src, weights = noise(shape), noise((4, 3, 2)[: len(shape)])
    assert_allclose(library("gaussian", src, sigma=2), ndimage.gaussian_filter(src, 2), atol=1e-6, strict=True)
    assert_allclose(library("sobel", src), ndimage.sobel(src), atol=1e-5, strict=True)
    assert_allclose(library("convolve", src, weights=weights), ndimage.convolve(src, weights), atol=1e-5, strict=True)
    assert_array_equal(library("median", src), ndimage.median_filter(src, 3), strict=True)
    for step, reference in EXTREMES.items():
        assert_array_equal(library(step, src, size=5), reference(src, 5), strict=True)


@pytest.mark.parametrize("shape", [(2, 3), (1, 5), (19, 67), (3, 5, 2)], ids=str)
@pytest.mark.parametrize("mode", MODES)
def test_edge_modes(library, mode, shape):
    src, weights, edge = noise(shape), noise((4, 5, 3)[: len(shape)]), {"mode": mode, "cval": 0.5}
    assert_allclose(library("gaussian", src, sigma=3, **edge), ndimage.gaussian_filter(src, 3, **edge), atol=1e-6)
    assert_allclose(library("sobel", src, axis=1, **edge), ndimage.sobel(src, 1, **edge), atol=1e-5)
    found = library("convolve", src, weights=weights, **edge)
    assert_allclose(found, ndimage.convolve(src, weights, **edge), atol=1e-5)
    assert_array_equal(library("minimum", src, size=8, **edge), ndimage.minimum_filter(src, 8, **edge))
    for size in (3, 8):
        assert_array_equal(library("median", src, size=size, **edge), ndimage.median_filter(src, size, **edge))


def test_gaussian_takes_a_sigma_for_each_axis(library):
    src = noise((11, 50, 3))
    found = library("gaussian", src, sigma=[0.7, 30, 0], truncate=2.5)
    assert_allclose(found, ndimage.gaussian_filter(src, [0.7, 30, 0], truncate=2.5), atol=1e-6)


def test_a_nan_spreads_no_further_than_the_window(library):
    src = noise((40, 300))
    src[20, 150] = np.nan
    assert_allclose(library("gaussian", src), ndimage.gaussian_filter(src, 1), atol=1e-6)
    cross = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]], "float32")
    assert_allclose(library("convolve", src, weights=cross), ndimage.convolve(src, cross), atol=1e-5)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_sobel_along_each_axis(library, axis):
    src = noise((5, 6, 7))
    assert_allclose(library("sobel", src, axis=axis), ndimage.sobel(src, axis), atol=1e-5)


@pytest.mark.parametrize("dtype", ["uint8", "float64"])
def test_results_keep_the_dtype(library, dtype):
    src, weights = noise((17, 70), dtype), np.full((3, 3), 1 / 9)
    assert_allclose(library("gaussian", src), ndimage.gaussian_filter(src, 1), atol=1e-14, strict=True)
    assert_allclose(library("sobel", src), ndimage.sobel(src), atol=1e-14, strict=True)
    assert_allclose(library("convolve", src, weights=weights), ndimage.convolve(src, weights), atol=1e-14, strict=True)
    assert_array_equal(library("maximum", src), ndimage.maximum_filter(src, 3), strict=True)
    assert_array_equal(library("median", src, size=9), ndimage.median_filter(src, 9), strict=True)


def test_a_float_dst_keeps_fractions_and_signs(library):
    src = noise((17, 70), "uint8")
    assert_allclose(
        library("gaussian", src, "float32"), ndimage.gaussian_filter(src, 1, output="f4"), 1e-6, strict=True
    )
    assert_array_equal(library("sobel", src, "float32"), ndimage.sobel(src, output="f4"), strict=True)


def test_masks_can_be_eroded_and_dilated(library):
    src = noise((17, 70), "bool")
    assert_array_equal(library("maximum", src), ndimage.maximum_filter(src, 3), strict=True)


@pytest.mark.parametrize("size", [1, 2, 81, 128, 1024, 1025, [4, 1]], ids=str)
def test_extremes_of_wide_windows(library, size):
    src = noise((5, 4099))
    for step, reference in EXTREMES.items():
        assert_array_equal(library(step, src, size=size), reference(src, size))


@pytest.mark.parametrize("size", [1, 2, 5, [1, 4], [6, 11]], ids=str)
def test_medians_of_other_boxes(library, size):
    src = np.round(noise((21, 34)), 1)  # with ties
    assert_array_equal(library("median", src, size=size), ndimage.median_filter(src, size))


def test_median_of_a_box_many_times_the_array(library):
    src = noise((2, 3))
    assert_array_equal(library("median", src, size=[21, 33]), np.median(boxes(src, (21, 33)), axis=-1))


def test_unsigned_results_above_the_signed_range(library):
    src, weights = np.full(3, 2**62, "uint64"), np.array([3.0])
    assert_array_equal(library("convolve", src, weights=weights), 3 * src, strict=True)
