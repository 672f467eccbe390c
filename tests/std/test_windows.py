"""The filters in up to 5 dimensions, with origins, derivatives and a mode for each axis, against scipy.ndimage."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from std.samples import assert_each_matches, awkward_shape, noise, random_window
from support import run_spec, write_spec

import pipeline

MODES = ["reflect", "constant", "nearest", "mirror", "wrap", "grid-wrap"]


def scipy(step, src, arguments):
    return getattr(ndimage, f"{step}_filter" if hasattr(ndimage, f"{step}_filter") else step)(src, **arguments)


def check(library_calls, calls):
    assert_each_matches(calls, library_calls(calls), scipy)


def random_calls(generator, ndim, dtype):
    def some(choices, *shape):
        return generator.choice(choices, shape).tolist()

    box = random_window(generator, ndim, 3)
    each_axis = {
        "uniform": random_window(generator, ndim, 9),
        "laplace": {},
        "minimum": random_window(generator, ndim, 9),
        "gaussian": {"sigma": some([0, 0.8, 2], ndim), "order": some([0, 1, 2, 3], ndim)},
        "sobel": {"axis": some(range(ndim))},
    }
    all_axes = {
        "convolve": {"weights": noise(generator, box["size"]), "origin": box["origin"]},
        "median": random_window(generator, ndim, 2),
    }
    for step, arguments in (each_axis | all_axes).items():
        mode = some(MODES, ndim) if step in each_axis else some(MODES)
        yield step, noise(generator, awkward_shape(generator, ndim), dtype), {**arguments, "mode": mode, "cval": 1}


@pytest.mark.parametrize("ndim", [2, 5])
def test_random_windows(library_calls, ndim):
    check(library_calls, list(random_calls(np.random.default_rng(ndim), ndim, "float32")))


def test_wide_windows_and_empty_arrays(library_calls):
    generator = np.random.default_rng(0)
    picture, series = noise(generator, (37, 401)), noise(generator, (3, 5, 7, 11))
    calls = [
        ("uniform", picture, {"size": [6, 31], "origin": [2, -15]}),
        ("uniform", picture, {"size": [70, 129], "origin": [-35, 9], "mode": "constant", "cval": 2}),
        ("uniform", picture[:3, :2], {"size": 40, "mode": "mirror"}),
        ("maximum", picture, {"size": [6, 31], "origin": [-3, 15]}),
        ("gaussian", picture, {"sigma": 3, "order": [2, 1], "radius": [4, 20]}),
        ("gaussian", picture, {"sigma": 0, "order": 1}),
        ("median", series, {"size": [2, 3, 3, 4], "origin": [-1, 1, 0, 1], "mode": "constant"}),
        ("laplace", series, {"axes": [-1, 1], "mode": ["wrap", "mirror"]}),
        ("laplace", picture[0], {}),
        ("laplace", picture[:0], {}),
        ("uniform", picture[:, :0], {}),
    ]
    check(library_calls, calls)


def test_integers_are_truncated_and_wrap_as_in_scipy(library_calls):
    generator = np.random.default_rng(0)
    calls = [("laplace", noise(generator, (5, 13), dtype), {}) for dtype in ("uint8", "float64")]
    calls += [("uniform", noise(generator, (5, 13), "int16"), {"size": 3})]
    check(library_calls, calls)


def test_a_nan_stays_within_its_window(library_calls):
    """SciPy's running sum carries it to the end of the line, so a correlation stands in for its uniform filter."""
    src = noise(np.random.default_rng(0), (9, 70))
    src[4, 30] = np.nan
    mean, curvature, least = library_calls([(step, src, {}) for step in ("uniform", "laplace", "minimum")])
    assert_allclose(mean, ndimage.correlate(src, np.full((3, 3), 1 / 9)), atol=1e-6)
    assert_allclose(curvature, ndimage.laplace(src), atol=1e-5)
    assert_array_equal(least, ndimage.minimum_filter(np.nan_to_num(src, nan=np.inf), 3))


def test_windows_that_only_the_run_knows(tmp_path):
    src = noise(np.random.default_rng(0), (9, 11))
    text = """
        buffers = { a = { input = true }, b = { output = true }, c = { output = true } }
        [[tasks]]
        for = "n in range(1, 3)"
        body = [
          { use = "std:uniform", args = { src = "a", dst = "b", size = "2 * n", origin = "-n" } },
          { use = "std:gaussian", args = { src = "a", dst = "c", sigma = ["n", "2 - n"], order = "n" } },
        ]
    """
    found = run_spec(tmp_path, text, {"a": src})
    assert_allclose(found["b"], ndimage.uniform_filter(src, 4, origin=-2), atol=1e-6)
    assert_allclose(found["c"], ndimage.gaussian_filter(src, [2, 0], 2), atol=1e-6)


@pytest.mark.parametrize(
    ("step", "argument", "words"),
    [
        ("uniform", "size = 4, origin = 2", "origin must be"),
        ("median", "size = 2.5", "size must be whole"),
        ("median", 'mode = ["wrap", "mirror"]', "mode must be the same for all axes"),
        ("sobel", 'mode = ["wrap"]', "mode must be one name, or 2 of them"),
        ("gaussian", "order = -1", "order must be 0 or more"),
        ("gaussian", "radius = 9000", "radius must be less than 8192"),
        ("laplace", "axes = [1, -1]", "axes must be different axes"),
        ("erosion", "size = 3, radius = 2", "give only one of size and radius"),
        ("erosion", "radius = 1.5", "radius must be whole"),
        ("opening", "radius = 100000", "radius is too large"),
        ("dilation", 'footprint = "a[0]"', "footprint must be 2-D"),
    ],
)
def test_mistakes(tmp_path, step, argument, words):
    text = f"""
        buffers = {{ a = {{ dtype = "float32", shape = [4, 5], fill = 1 }}, b = {{ output = true }} }}
        tasks = [{{ use = "std:{step}", args = {{ src = "a", dst = "b", {argument} }} }}]
    """
    (error,) = pipeline.check(write_spec(tmp_path, text))
    assert words in error.message
