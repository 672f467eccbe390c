"""std:spmv against SciPy, with a CPU's kernels and with a GPU's."""

import numpy as np
import pytest
from compute.reference import pretend
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

import pipeline

WIDTH = 53


@pytest.fixture(params=[True, False], ids=["cpu", "gpu"])
def kernels(request, monkeypatch):
    pretend(monkeypatch, is_cpu=request.param)


def matrix(lengths):
    """Whole numbers, whose sums are exact. A row's indices are in no order, and repeat."""
    generator, indptr = np.random.default_rng(0), np.cumsum([0, *lengths], dtype="int32")
    data, indices = generator.integers(-4, 5, indptr[-1]), generator.integers(0, WIDTH, indptr[-1], "int32")
    return {"data": data.astype("float32"), "indices": indices, "indptr": indptr}


@pytest.mark.parametrize(
    ("lengths", "others"),
    [
        ([], ()),
        ([0, 0], ()),
        ([3, 0, 1] * 211, ()),
        ([0, 700, 1, *[0] * 900, 1025, 512, 5], (3,)),
        ([9001, 0, 4096], ()),
    ],
    ids=["no rows", "no entries", "short rows", "a few long rows", "long rows"],
)
def test_spmv(library, kernels, lengths, others):
    parts, src = matrix(lengths), np.random.default_rng(1).integers(-4, 5, (WIDTH, *others)).astype("float32")
    wanted = csr_array(tuple(parts.values()), (len(lengths), WIDTH)) @ src
    assert_array_equal(library("spmv", src, **parts), wanted, strict=True)


def test_types_are_promoted(library):
    parts, src = matrix([4, 9]), np.arange(WIDTH)
    parts["indices"] = parts["indices"].astype("uint8")
    assert_array_equal(library("spmv", src, **parts), csr_array(tuple(parts.values()), (2, WIDTH)) @ src, strict=True)


@pytest.mark.parametrize(
    ("name", "at", "value"),
    [("indices", 1000, WIDTH), ("indices", 0, -1), ("indptr", 0, 1), ("indptr", 1, -5), ("indptr", -1, 2**31 - 1)],
)
def test_a_broken_matrix_fails_the_run(library, kernels, name, at, value):
    parts = matrix([2, 2000, *[0] * 900])
    parts[name][at] = value
    with pytest.raises(pipeline.RunError, match=f"std:spmv: {name} must"):
        library("spmv", np.ones(WIDTH, "float32"), **parts)


@pytest.mark.parametrize(
    ("name", "wrong", "words"),
    [
        ("indices", np.ones(4), "must hold integers"),
        ("data", np.ones(3), "of one length"),
        ("indptr", np.int32([]), "1-D"),
    ],
)
def test_mistaken_buffers_are_refused(library, name, wrong, words):
    with pytest.raises(pipeline.SpecError, match=words):
        library("spmv", np.ones(WIDTH, "float32"), **matrix([4]) | {name: wrong})
