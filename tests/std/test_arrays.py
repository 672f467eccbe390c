"""The library's array steps against NumPy."""

from itertools import permutations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal


def noise(shape, dtype="float32", seed=0):
    generator = np.random.default_rng(seed)
    if np.dtype(dtype).kind in "iu":
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return generator.random(shape) > 0.5 if dtype == "bool" else generator.normal(size=shape).astype(dtype)


@pytest.mark.parametrize(
    "shape", [(1,), (13,), (1, 1), (1, 37), (37, 67), (64, 32), (3, 5, 7), (11, 2, 41), (0, 9)], ids=str
)
def test_transpose_reverses_the_axes(library, shape):
    src = noise(shape)
    assert_array_equal(library("transpose", src), src.T, strict=True)


@pytest.mark.parametrize("axes", [*permutations(range(3)), (-1, 0, -2)], ids=str)
def test_transpose_with_axes(library, axes):
    src = noise((37, 11, 43), "uint8")
    assert_array_equal(library("transpose", src, axes=axes), src.transpose(axes), strict=True)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((1, 1), (1, 1)),
        ((131, 37), (37, 257)),
        ((17, 1), (1, 19)),
        ((3, 101), (101, 5)),
        ((20, 0), (0, 30)),
        ((41, 97), (97,)),
        ((97,), (97, 41)),
        ((5003,), (5003,)),
        ((3, 17, 5), (3, 5, 19)),
        ((17, 5), (3, 5, 19)),
        ((3, 2, 5), (5,)),
    ],
    ids=str,
)
def test_matmul(library, left, right):
    src, other = noise(left), noise(right, seed=1)
    assert_allclose(library("matmul", src, other=other), np.atleast_1d(src @ other), 1e-5, 1e-4, strict=True)


@pytest.mark.parametrize("dtypes", [("int32", "int32"), ("uint8", "float64")], ids=str)
def test_matmul_promotes_as_numpy_does(library, dtypes):
    src, other = noise((19, 23), "uint8").astype(dtypes[0]), noise((23, 17), "int8").astype(dtypes[1])
    assert_array_equal(library("matmul", src, other=other), src @ other, strict=True)


@pytest.mark.parametrize("shape", [0, 1, 2, (31, 37), 300007], ids=str)
def test_cumsum_flattens_and_widens_integers(library, shape):
    src = noise(shape, "uint32")
    assert_array_equal(library("cumsum", src), np.cumsum(src), strict=True)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "bool"])
def test_cumsum_in_a_narrow_type(library, dtype):
    src = np.int32([0, 0, 256, -256, *range(-300, 900)])
    assert_array_equal(library("cumsum", src, dtype=dtype), np.cumsum(src, dtype=dtype), strict=True)


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_cumsum_along_an_axis(library, axis):
    src = noise((7, 131, 29))
    assert_allclose(library("cumsum", src, axis=axis), np.cumsum(src, axis), atol=1e-4, strict=True)


@pytest.mark.parametrize("size", [0, 1, 2, 10007])
def test_sort_puts_nan_last(library, size):
    src = noise(size)
    src[5:10] = [np.nan, -np.inf, -np.nan, np.inf, -0.0][: len(src[5:10])]
    assert_array_equal(library("sort", src), np.sort(src), strict=True)


def test_sort_flattened(library):
    src = noise((31, 37))
    assert_array_equal(library("sort", src, axis=[]), np.sort(src, None), strict=True)


def test_sort_along_each_axis(library):
    src = noise((7, 13, 29), "int64")
    assert_array_equal(library("sort", src), np.sort(src), strict=True)
    for axis in (0, 1):
        assert_array_equal(library("sort", src, axis=axis), np.sort(src, axis), strict=True)


@pytest.mark.parametrize("options", [{}, {"bins": 1}, {"bins": 5003}, {"bins": 30, "range": [-1, 0.5]}], ids=str)
@pytest.mark.parametrize("size", [0, 1, 70001])
def test_histogram(library, size, options):
    src = np.round(noise(size), 2)  # many values lie on an edge
    counts, edges = library("histogram", src, outputs=("dst", "edges"), **options)
    wanted_counts, wanted_edges = np.histogram(src, **options)
    assert_array_equal(counts, wanted_counts, strict=True)
    assert_array_equal(edges, wanted_edges, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float64"])
def test_histogram_of_other_types(library, dtype):
    src = noise((3, 41, 43), dtype)
    assert_array_equal(library("histogram", src, bins=51), np.histogram(src, 51)[0], strict=True)
