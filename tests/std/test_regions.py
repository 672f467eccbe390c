"""std:fill_holes, local_maxima, clear_border and find_boundaries against SciPy and scikit-image."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.morphology import local_maxima
from skimage.segmentation import clear_border, find_boundaries
from std.samples import DTYPES, assert_each_matches, awkward_shape, patches, serpentine

import pipeline

STEPS = ["fill_holes", "local_maxima", "clear_border", "find_boundaries"]


def reference(step, src, arguments):
    if step == "fill_holes":
        structure = ndimage.generate_binary_structure(src.ndim, arguments.get("connectivity", 1))
        return ndimage.binary_fill_holes(src, structure)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "maxima can't exist")
        return {"local_maxima": local_maxima, "clear_border": clear_border, "find_boundaries": find_boundaries}[step](
            src, **arguments
        )


def pictures(seed, count=9):
    generator = np.random.default_rng(seed)
    shapes = [awkward_shape(generator, 1 + number % 3) for number in range(count)] + [(31, 67), (11, 13, 19)]
    for shape in shapes:
        yield generator, patches(generator, shape, generator.integers(2, 5))


def test_fill_holes(library_calls):
    calls = [
        ("fill_holes", generator.random(src.shape) < (0.9 if connectivity > 1 else 0.6), {"connectivity": connectivity})
        for generator, src in pictures(0, 6)
        for connectivity in range(1, src.ndim + 1)
    ]
    sealed = np.pad(~serpentine(61, 67), 1, constant_values=True)
    leaking = sealed.copy()
    leaking[0, 1] = False
    calls += [("fill_holes", src, {}) for src in (sealed, leaking, leaking.T.copy(), sealed & False, sealed | True)]
    assert_each_matches(calls, library_calls(calls), reference)


def test_local_maxima(library_calls):
    calls = [
        ("local_maxima", src, {"connectivity": connectivity, "allow_borders": bool(generator.integers(2))})
        for generator, src in pictures(1, 6)
        for connectivity in range(1, src.ndim + 1)
    ]
    ridge = serpentine(61, 67).astype("int32")
    spoilt = ridge.copy()
    spoilt[-1, -1] = 2
    calls += [("local_maxima", src, {}) for src in (ridge, spoilt, spoilt.T.copy(), ridge * 0 + 5)]
    assert_each_matches(calls, library_calls(calls), reference)


def test_clear_border(library_calls):
    calls = []
    for generator, src in pictures(2, 6):
        layers = int(generator.integers(min(*src.shape, 3)))
        calls.append(("clear_border", src, {"buffer_size": layers, "bgval": int(generator.choice([0, -7]))}))
    calls.append(("clear_border", src, {"mask": generator.random(src.shape) < 0.99}))
    ring = np.pad(np.pad(np.int32([[3]]), 1), 1, constant_values=2)  # its zeros do not reach the border
    many = np.arange(301 * 307, dtype="int32").reshape(301, 307) * 3
    calls += [("clear_border", src, {"bgval": 9}) for src in (ring, ring * 0, many)]
    assert_each_matches(calls, library_calls(calls), reference)


def test_find_boundaries(library_calls):
    calls = []
    for generator, src in pictures(3, 3):
        for mode in ("thick", "inner", "outer", "subpixel"):
            connectivity, background = int(generator.integers(src.ndim)) + 1, int(generator.integers(3))
            part = src[(slice(9),) * src.ndim].copy() if mode == "subpixel" else src
            calls.append(
                ("find_boundaries", part, {"mode": mode, "connectivity": connectivity, "background": background})
            )
    assert_each_matches(calls, library_calls(calls), reference)


def test_every_dtype(library_calls):
    """The steps take turns, since each pair of a step and a type is a build."""
    src = patches(np.random.default_rng(4), (23, 29), 3)
    calls = [(STEPS[number % 4], src.astype(dtype), {}) for number, dtype in enumerate(DTYPES)]
    assert_each_matches(calls, library_calls(calls), reference)


def test_nan_is_no_maximum_and_hides_none(library):
    src = np.float32([0, 2, np.nan, 1, 0, np.nan, np.nan, -np.inf, np.inf, np.inf, -0.0, 0.0])
    assert np.flatnonzero(library("local_maxima", src)).tolist() == [1, 3, 8, 9]


def test_empty_arrays(library_calls):
    calls = [(step, np.zeros(shape, "int32"), {}) for step in STEPS for shape in [(0,), (3, 0, 2)]]
    for (step, src, _), found in zip(calls, library_calls(calls), strict=True):
        assert_array_equal(found, src if step == "clear_border" else src != 0, strict=True)


@pytest.mark.parametrize(
    ("step", "arguments", "words"),
    [
        ("fill_holes", {"connectivity": 3}, "connectivity must be from 1 to 2"),
        ("local_maxima", {"connectivity": 1.5}, "connectivity must be 1, 2 or 3"),
        ("clear_border", {"buffer_size": 4}, "less than the shortest side of src, which is 4"),
        ("clear_border", {"bgval": 2}, "bgval must be 0 or 1"),
        ("clear_border", {"mask": np.ones((5, 4), bool)}, "mask must have the shape of src"),
        ("find_boundaries", {"mode": "thin"}, "mode must be thick, inner, outer or subpixel"),
    ],
)
def test_mistakes(library, step, arguments, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library(step, np.ones((4, 5), bool), **arguments)
