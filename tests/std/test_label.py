"""std:label against scipy.ndimage.label."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import cli, write_spec

ndimage = pytest.importorskip("scipy.ndimage")


def assert_labels(library, src, connectivity=1):
    labels, count = library("label", src, outputs=("dst", "count"), connectivity=connectivity)
    wanted, wanted_count = ndimage.label(src, ndimage.generate_binary_structure(src.ndim, connectivity))
    assert_array_equal(labels, wanted, strict=True)
    assert count == [wanted_count]


@pytest.mark.parametrize("density", [0.15, 0.45, 0.62, 0.97])
@pytest.mark.parametrize(
    "shape", [(1,), (101,), (1, 1), (67, 1), (31, 64), (211, 397), (3, 1, 33), (13, 17, 71)], ids=str
)
def test_noise(library, shape, density):
    src = np.random.default_rng(0).random(shape) < density
    for connectivity in range(1, src.ndim + 1):
        assert_labels(library, src, connectivity)


def test_empty_full_and_chequered(library):
    assert_labels(library, np.zeros((40, 70), bool))
    assert_labels(library, np.ones((40, 70), bool))
    for connectivity in (1, 2):
        assert_labels(library, np.indices((1501, 1499)).sum(axis=0) % 2 == 0, connectivity)


def test_one_long_winding_path(library):
    src = np.zeros((301, 303), bool)
    src[:, ::2] = src[0, 1::4] = src[-1, 3::4] = True
    assert_labels(library, src)
    assert_labels(library, src.T)


def test_any_non_zero_value_is_foreground(library):
    assert_labels(library, np.array([[0.5, -2, 0, np.nan], [0, 0, -0.0, 7]], "float32"))


def test_the_sanitizer_finds_no_race(tmp_path):
    if "Oclgrind" not in cli("devices").stdout:
        pytest.skip("Oclgrind is not installed")
    text = """
        buffers.mask = { dtype = "bool", shape = [3, 19, 70], random = {} }
        buffers.count = { output = true }
        tasks = [{ use = "std:label", args = { src = "mask", count = "count", connectivity = 3 } }]
    """
    done = cli("run", write_spec(tmp_path, text), "--sanitize")
    assert done.returncode == 0, done.stderr
