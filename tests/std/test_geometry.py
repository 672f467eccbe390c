"""shift, zoom, rotate and affine_transform against scipy.ndimage."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from std.samples import assert_each_matches, awkward_shape, noise
from support import run_spec, write_spec

import pipeline

MODES = ["constant", "grid-constant", "nearest", "reflect", "grid-mirror", "mirror", "wrap", "grid-wrap"]
# Halves make ties, tenths come within a rounding of them, and the large ones go several times round a short axis.
STEPS = [0, 0.5, -0.5, 1, -1, -1.5, 0.1, -0.3, 0.7, 2.25, 1e-17, -1e-17, 7.5, -12, 29.3, -40.5]
SLOPES = [0, 1, -1, 0.5, -0.5, 0.1, 0.3, -0.7, 1.1, 2]


def scipy(step, src, arguments):
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # its advice on modes
        return getattr(ndimage, step)(src, **{"order": 1} | arguments)


def check(library_calls, calls):
    assert_each_matches(calls, library_calls(calls), scipy)


@pytest.mark.parametrize("order", [0, 1])
def test_every_mode_far_beyond_both_ends(library_calls, order):
    """The coordinates go in tenths, through ties and near-ties, several times round an axis of 4 and one of 1."""
    src = noise(np.random.default_rng(0), (4, 1), "float32" if order else "int32")
    motion = {"matrix": [[0.1, 0], [0, 0.5]], "offset": [-20, -1.5], "output_shape": [401, 7], "order": order}
    check(library_calls, [("affine_transform", src, {**motion, "mode": mode, "cval": 3}) for mode in MODES])


@pytest.mark.parametrize(
    ("ndim", "dtype", "order"), [(1, "float64", 1), (2, "int32", 0), (3, "uint8", 1), (5, "int16", 1)]
)
def test_random_motions(library_calls, ndim, dtype, order):
    generator = np.random.default_rng(ndim)

    def some(choices, *shape):
        return generator.choice(choices, shape).tolist()

    motions = [
        ("shift", {"shift": some(STEPS, ndim)}),
        ("zoom", {"zoom": some([0.6, 1, 1.5, 2.3], ndim), "grid_mode": ndim == 3}),
        ("affine_transform", {"matrix": some(SLOPES[1:], ndim), "offset": some(STEPS, ndim)}),
        ("affine_transform", {"matrix": some(SLOPES, ndim, ndim), "offset": some(STEPS, ndim)}),
        *[("rotate", {"angle": angle, "reshape": angle > 0}) for angle in (45, -135, 750) if ndim == 2],
    ]
    calls = [
        (step, noise(generator, awkward_shape(generator, ndim), dtype), {**motion, "order": order, "mode": mode})
        for (step, motion), mode in zip(motions, generator.permutation(MODES[2:] * 2).tolist(), strict=False)
    ]
    check(library_calls, calls)


def test_other_dtypes_round_and_saturate(library_calls):
    generator = np.random.default_rng(0)
    calls = [
        ("shift", noise(generator, 31, "bool"), {"shift": -2.5, "cval": 1}),
        ("shift", noise(generator, 31, "uint64"), {"shift": -2.5, "cval": -1}),
        ("zoom", noise(generator, 31) * 200, {"zoom": 2, "output": "int8", "order": 0}),
        ("zoom", noise(generator, 31, "uint32"), {"zoom": 2, "output": "float32"}),
    ]
    check(library_calls, calls)


def test_nearest_keeps_every_bit_of_a_label(library):
    src = 2**62 + np.arange(5)
    assert_array_equal(library("shift", src, shift=1, order=0, mode="grid-wrap"), np.roll(src, 1), strict=True)


def test_nan_spreads_as_in_scipy(library_calls):
    src = noise(np.random.default_rng(0), (11, 13))
    src[4, 5], src[9, 12] = np.nan, np.inf
    calls = [("shift", src, {"shift": [1, 0.5]}), ("zoom", src, {"zoom": 1.5}), ("rotate", src, {"angle": 90})]
    check(library_calls, calls)


def test_planes_forms_and_empty_arrays(library_calls):
    generator = np.random.default_rng(0)
    volume, picture = noise(generator, (7, 11, 3), "uint8"), noise(generator, (70, 131))
    rows = [[0.9, 0.2, 3], [-0.1, 1.2, -4.5]]
    calls = [
        ("rotate", volume, {"angle": 33, "axes": [-1, 0]}),
        ("affine_transform", volume, {"matrix": [[0.5, 0], [0.2, 1], [0, 0.1]], "output_shape": [9, 13]}),
        ("affine_transform", picture, {"matrix": rows, "output_shape": [41, 200]}),
        ("affine_transform", picture, {"matrix": [*rows, [0, 0, 1]], "offset": 5}),
        ("shift", picture, {"shift": [-1e12, 3e9 + 0.25], "mode": "reflect"}),
        ("zoom", picture, {"zoom": [0, 2]}),
        ("zoom", picture[:0], {"zoom": 2}),
        ("shift", picture[:, :0], {"shift": 2}),
    ]
    check(library_calls, calls)


@pytest.mark.parametrize(
    ("step", "loop", "args", "arguments"),
    [
        ("shift", "range(3)", 'shift = ["moves[t, 0]", "moves[t, 1]"]', lambda moves: {"shift": moves[2]}),
        ("shift", "range(3)", 'shift = "moves[t]"', lambda moves: {"shift": moves[2]}),
        ("affine_transform", "[1]", 'matrix = "moves[1:]"', lambda moves: {"matrix": moves[1:]}),
        ("rotate", "[10, -135]", 'angle = "t", reshape = false', lambda moves: {"angle": -135, "reshape": False}),
        (
            "affine_transform",
            "range(2)",
            'matrix = [[1, "moves[t, 0]"], ["moves[t, 1]", 1]], offset = "t"',
            lambda moves: {"matrix": [[1, moves[1, 0]], [moves[1, 1], 1]], "offset": 1},
        ),
        ("affine_transform", "[[[1, 0, 2], [0, 1, 3]], [2, 0.5]]", 'matrix = "t"', lambda moves: {"matrix": [2, 0.5]}),
    ],
)
def test_a_motion_that_only_the_run_knows(tmp_path, step, loop, args, arguments):
    generator = np.random.default_rng(0)
    src, moves = noise(generator, (19, 23)), generator.normal(size=(3, 2))
    text = f"""
        buffers = {{ a = {{ input = true }}, moves = {{ input = true }}, b = {{ like = "a", output = true }} }}
        [[tasks]]
        for = "t in {loop}"
        body = [{{ use = "std:{step}", args = {{ src = "a", dst = "b", {args} }} }}]
    """
    with warnings.catch_warnings(action="ignore"):  # moves may be unused
        found = run_spec(tmp_path, text, {"a": src, "moves": moves})["b"]
    assert_allclose(found, scipy(step, src, arguments(moves)), atol=1e-5)


def test_a_shift_that_turns_out_nan_fails_the_run(tmp_path):
    text = """
        buffers = { a = { input = true }, b = { output = true } }
        tasks = [{ use = "std:shift", args = { src = "a", dst = "b", shift = "a[0, 0]" } }]
    """
    with pytest.raises(pipeline.RunError, match="shift must be finite"):
        run_spec(tmp_path, text, {"a": np.full((2, 2), np.nan, "float32")})


@pytest.mark.parametrize(
    ("step", "argument", "words"),
    [
        ("shift", "order = 3", "order must be 0 (nearest) or 1 (linear), not 3"),
        ("shift", 'mode = "edge"', "mode must be"),
        ("shift", "shift = [1, 2, 3]", "shift must be one number, or 2 of them"),
        ("zoom", "zoom = -1", "zoom must be from 0"),
        ("zoom", "zoom = nan", "zoom must be finite"),
        ("zoom", "zoom = 1e5", "dst would have the shape [400000, 500000]"),
        ("rotate", "axes = [0, -2]", "axes must name two"),
        ("rotate", "angle = [1, 2]", "angle must be one number"),
        ("rotate", 'angle = "a[0, 0]"', "needs reshape = false"),
        ("affine_transform", "matrix = 2", "matrix must be a list"),
        ("affine_transform", "matrix = [1, 2, 3]", "matrix must be 2 x 2, 2 x 3, 3 x 3, or a diagonal of 2"),
        ("affine_transform", "matrix = [[1, 2], [3]]", "rows of matrix must have one length"),
        ("affine_transform", "matrix = [[1, 2], [3, [4]]]", "matrix must hold numbers"),
        ("affine_transform", "matrix = [1, 0]", "a diagonal must hold no 0"),
        ("affine_transform", "matrix = [[1, 0, 0], [0, 1, 0], [0, 1, 1]]", "last row of matrix must be [0, 0, 1]"),
        ("affine_transform", "output_shape = [2.5, 2]", "output_shape must be"),
    ],
)
def test_mistakes(tmp_path, step, argument, words):
    text = f"""
        buffers = {{ a = {{ dtype = "float32", shape = [4, 5], fill = 1 }}, b = {{ output = true }} }}
        tasks = [{{ use = "std:{step}", args = {{ src = "a", dst = "b", {argument} }} }}]
    """
    (error,) = pipeline.check(write_spec(tmp_path, text))
    assert words in error.message
