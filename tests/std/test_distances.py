"""std:distance_transform and expand_labels against SciPy and scikit-image."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.segmentation import expand_labels
from std.samples import assert_each_matches, awkward_shape
from support import run_spec

import pipeline


def reference(step, src, arguments):
    return (expand_labels if step == "expand_labels" else ndimage.distance_transform_edt)(src, **arguments)


def features(seed):
    """From none to most. The longer lines have three and four levels of anchors."""
    generator = np.random.default_rng(seed)
    shapes = [awkward_shape(generator, 1 + number % 3) for number in range(6)] + [(131, 523), (67, 9, 71)]
    for number, shape in enumerate(shapes):
        yield generator, generator.random(shape) < [0.5, 0.05, 0.1, 0.02, 0.9, 0.02, 0.0005, 0.001][number]
    for shape in [(3,), (3, 4), (2, 3, 4)]:
        yield generator, np.zeros(shape, bool)


def test_distances_are_exact(library_calls):
    calls = []
    for generator, found in features(0):
        sampling = generator.choice([0.1, 0.3, 1.5, 7], found.ndim).tolist()
        calls += [("distance_transform", ~found, {}), ("distance_transform", ~found, {"sampling": sampling})]
    calls.append(("distance_transform", np.hypot(*np.indices((201, 201)) - 100) < 99, {"sampling": 2}))
    for (step, src, arguments), found in zip(calls, library_calls(calls), strict=True):
        exactly = 1e-15 if arguments else 0
        assert_allclose(
            found, reference(step, src, arguments), exactly, strict=True, err_msg=f"{src.shape} {arguments}"
        )


def test_squares_beyond_32_bits(library):
    src = np.ones((2, 70001), "uint8")
    src[1, 3] = 0
    assert_array_equal(library("distance_transform", src), ndimage.distance_transform_edt(src))


def test_float32_and_nan(library):
    src = np.float32([[np.nan, 1, -0.0, np.inf], [-2, 1e-30, 5, 1]])
    wanted = ndimage.distance_transform_edt(src).astype("float32")
    assert_array_equal(library("distance_transform", src, dtype="float32"), wanted, strict=True)


def test_labels_expand_with_scikit_images_ties(library_calls):
    calls = []
    for number, (generator, found) in enumerate(features(1)):
        labels = found * generator.integers(-5, 2**40, found.shape)
        distance = [1, 0, 2**0.5, 3, 5, 13**0.5, 1e30, 9][number % 8]
        calls.append(("expand_labels", labels, {"distance": distance}))
        if number % 2:
            calls.append(("expand_labels", labels, {"distance": 4.5, "spacing": [2, 0.5, 0.5][-found.ndim :]}))
    assert_each_matches(calls, library_calls(calls), reference)


def test_params_may_follow_a_loop(tmp_path):
    text = """
        buffers.a = { dtype = "int64", values = [0, 0, 0, 7, 0, 0, 0, 0] }
        buffers.b = { like = "a", shape = [3, 8], output = true }
        [[tasks]]
        for = "t in range(3)"
        body = [{ use = "std:expand_labels", args = { src = "a", dst = "b[t]", distance = "t", spacing = "1 / (t + 1)" } }]
    """  # noqa: E501
    assert (run_spec(tmp_path, text)["b"] == 7).sum(axis=1).tolist() == [1, 5, 8]


def test_empty_arrays(library_calls):
    calls = [("distance_transform", np.zeros(shape, bool), {}) for shape in [(0,), (3, 0), (0, 3, 2)]]
    calls.append(("expand_labels", np.zeros((2, 0, 3), "int64"), {}))
    assert [found.shape for found in library_calls(calls)] == [src.shape for _, src, _ in calls]


@pytest.mark.parametrize(
    ("step", "arguments", "words"),
    [
        ("distance_transform", {"sampling": [1, 2, 3]}, "sampling must be one number, or 2 of them"),
        ("distance_transform", {"sampling": [1, 0]}, "sampling must be from"),
        ("distance_transform", {"dtype": "int32"}, "dst must hold float32 or float64, not int32"),
        ("expand_labels", {"distance": -1}, "distance must be 0 or more"),
    ],
)
def test_mistakes(library, step, arguments, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library(step, np.ones((4, 5), "uint8"), **arguments)
