"""Erosion, dilation and what is made of them, against scipy.ndimage."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from skimage.morphology import ball, disk
from std.samples import assert_each_matches, awkward_shape, noise, random_window
from support import run_spec

import pipeline

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
STEPS = ["erosion", "dilation", "opening", "closing", "white_tophat"]


def ellipsoid(radii):
    offsets = np.ogrid[tuple(slice(-radius, radius + 1) for radius in radii)]
    return sum((offset / max(radius, 1)) ** 2 for offset, radius in zip(offsets, radii, strict=True)) <= 1 + 1e-12


def scipy(step, src, arguments):
    options = dict(arguments)
    if "radius" in options:
        options["footprint"] = ellipsoid(np.broadcast_to(options.pop("radius"), src.ndim))
    return getattr(ndimage, step if step == "white_tophat" else f"grey_{step}")(src, **options)


def check(library_calls, calls):
    assert_each_matches(calls, library_calls(calls), scipy, atol=0)


def random_calls(generator, ndim, dtype, steps):
    """A footprint with holes, a box and a ball for each step."""
    longest = [12, 12, 5, 3, 3][ndim - 1]
    for step in steps:
        window = random_window(generator, ndim, longest)
        footprint = generator.random(window["size"]) < 0.8
        footprint.flat[generator.integers(footprint.size)] = True
        shapes = [
            {"footprint": footprint, "origin": window["origin"]},
            random_window(generator, ndim, longest),
            {"radius": generator.integers(0, longest // 2, ndim, endpoint=True).tolist()},
        ]
        for shape in shapes:
            src = noise(generator, awkward_shape(generator, ndim), dtype)
            yield step, src, {**shape, "mode": str(generator.choice(MODES)), "cval": 1}


@pytest.mark.parametrize(
    ("ndim", "dtype", "steps"),
    [(1, "int64", ["dilation"]), (2, "float32", STEPS), (3, "float32", ["opening"]), (5, "uint16", ["erosion"])],
)
def test_random_footprints(library_calls, ndim, dtype, steps):
    check(library_calls, list(random_calls(np.random.default_rng(ndim), ndim, dtype, steps)))


@pytest.mark.parametrize("width", [13, 101], ids=["one element wide, as on a GPU", "in vectors"])
def test_runs_of_every_length(library_calls, width):
    """Each column of a triangle is one run. Noise would hide a wrong end of a long one, so src has lone spikes."""
    src = np.zeros((211, width), "float32")
    src[[3, 60, 137, 209], [-1, 5, width // 2, 0]] = [1, 2, 3, 4]
    columns = [slice(None)] if width > 40 else [slice(start, None, 5) for start in (1, 3)]
    shapes = [{"footprint": np.tri(height, dtype=bool)[:, some]} for height in (18, 37) for some in columns]
    calls = [call for shape in shapes for call in (("dilation", src, shape), ("erosion", -src, shape))]
    calls.append(("dilation", src, {"radius": [21, 6], "mode": "constant", "cval": 0.5}))
    check(library_calls, calls)


def test_a_ball_is_that_of_scikit_image(library_calls):
    dots = [np.pad(np.ones((1,) * ndim, "float32"), 5) for ndim in (2, 3)]
    flat, solid = library_calls([("dilation", dot, {"radius": 5}) for dot in dots])
    assert_array_equal(flat, disk(5))
    assert_array_equal(solid, ball(5))


def test_edge_cases(library_calls):
    generator = np.random.default_rng(0)
    src, signed = noise(generator, (2, 3)), noise(generator, (9, 11), "int8")
    calls = [
        ("erosion", src, {"radius": 13, "mode": "wrap"}),
        ("closing", src, {"size": [2, 4], "mode": ["wrap", "constant"]}),
        ("dilation", src[:0], {"radius": 1}),
        ("white_tophat", signed, {"size": [1, 3], "output": "int16"}),
        ("white_tophat", signed > 0, {"size": [1, 3], "mode": "constant", "cval": 1}),
    ]
    check(library_calls, calls)


def test_nan_is_passed_over(library_calls):
    src = noise(np.random.default_rng(0), (31, 70))
    src[5:25, 5:25] = src[28, 40] = np.nan
    shapes = [{"radius": 2}, {"size": 11}]
    for shape, found in zip(shapes, library_calls([("erosion", src, shape) for shape in shapes]), strict=True):
        wanted = scipy("erosion", np.nan_to_num(src, nan=np.inf), shape)
        assert_array_equal(found, np.where(np.isinf(wanted), np.nan, wanted))


def test_a_radius_that_only_the_run_knows(tmp_path):
    src = noise(np.random.default_rng(0), (53, 41))
    text = """
        buffers = { a = { input = true }, b = { dtype = "float32", shape = [3, 53, 41], output = true } }
        [[tasks]]
        for = "n in range(3)"
        body = [{ use = "std:opening", args = { src = "a", dst = "b[n]", radius = "[13, 0, 2][n]" } }]
    """
    wanted = [scipy("opening", src, {"radius": radius}) for radius in (13, 0, 2)]
    assert_array_equal(run_spec(tmp_path, text, {"a": src})["b"], wanted)


def test_an_empty_footprint_fails_the_run(library):
    with pytest.raises(pipeline.RunError, match="footprint is all zeros"):
        library("erosion", np.ones((4, 4), "float32"), footprint=np.zeros((3, 3), bool))
