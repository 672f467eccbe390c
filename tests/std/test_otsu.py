"""std:otsu against scikit-image."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from skimage.filters import threshold_otsu

import pipeline

INTEGERS = [f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u")]


def two_humps(seed, size=4000):
    """Values from 0 to 1."""
    generator = np.random.default_rng(seed)
    values = generator.normal(size=size) + generator.uniform(1, 6) * (generator.random(size) < 0.3)
    return (values - values.min()) / np.ptp(values)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_integers(library, dtype):
    bounds = np.iinfo(dtype)
    for seed, span in enumerate([2, 40, 255, 5000, 65535, 2**20 - 1]):
        if span <= bounds.max - bounds.min:
            src = (np.round(two_humps(seed) * span) + max(bounds.min, -span // 3)).astype(dtype)
            assert_array_equal(library("otsu", src), [float(threshold_otsu(src))], strict=True)


@pytest.mark.parametrize("span", [2**20, 3_000_000])
def test_integers_that_span_more_than_the_table(library, span):
    src = np.round(two_humps(0, 3000) * span).astype("int64").repeat(2).reshape(2, 3, 10, 100) - 1000
    assert library("otsu", src) == [threshold_otsu(src)]


@pytest.mark.parametrize("values", [[0, 1, 2], [5, 6, 7, 8, 9], [-3, 0, 3], [1, 1, 4, 7, 7], [0, 1]], ids=str)
@pytest.mark.parametrize("dtype", ["int64", "float32", "float64"])
def test_ties(library, values, dtype):
    src = np.array(values, dtype)
    assert library("otsu", src) == [threshold_otsu(src)]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("bins", [2, 256, 5003])
def test_floats(library, dtype, bins):
    for seed, (scale, shift) in enumerate([(1, 0), (300, -100), (1e-3, 0), (50, 1000)]):
        src = (two_humps(seed) * scale + shift).astype(dtype)
        assert_array_equal(library("otsu", src, bins=bins), [threshold_otsu(src, bins)], strict=True)


@pytest.mark.filterwarnings("ignore:Converting input from bool")
def test_bool(library):
    src = two_humps(0) > 0.5
    assert library("otsu", src) == [threshold_otsu(src)]


@pytest.mark.parametrize("scale", [2.0**100, 2.0**-100])
def test_floats_whose_squares_are_out_of_range(library, scale):
    src = two_humps(0).astype("float32")
    assert library("otsu", src * np.float32(scale)) == [threshold_otsu(src) * np.float32(scale)]


@pytest.mark.parametrize(("dtype", "value"), [("float32", 7), ("float32", 1e20), ("uint8", 7), ("int64", -(2**40))])
def test_constant_data_has_no_foreground(library, dtype, value):
    src = np.full((3, 5), value, dtype)
    assert library("otsu", src) == src[0, 0]


@pytest.mark.parametrize(("dtype", "shift"), [("int64", -(2**63)), ("int64", 2**62 + 1), ("uint64", 2**64 - 101)])
def test_a_threshold_that_no_float_holds(library, dtype, shift):
    small = np.round(two_humps(0) * 100).astype(dtype)
    src = small + np.array(shift, dtype)
    assert library("otsu", src, dtype=dtype).tolist() == [int(threshold_otsu(small)) + shift]
    with pytest.raises(pipeline.RunError, match="std:otsu: the threshold does not fit"):
        library("otsu", src)


def test_the_whole_range_of_a_type(library):
    src = np.int64([-(2**63), -(2**63) + 5, -(2**62), 2**63 - 9, 2**63 - 1])
    assert library("otsu", src, dtype="int64").tolist() == [-(2**62)]
