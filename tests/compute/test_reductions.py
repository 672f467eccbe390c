"""Reductions: NumPy's types and values, the same bits on every run, and accurate sums."""

import math

import numpy as np
import pytest
from compute.reference import DTYPES, EXHAUSTIVE, FLOATS, awkward, check_expressions, check_statements, results
from support import write_spec

import pipeline

REDUCTIONS = ["sum", "mean", "min", "max", "any", "all"]
ONE_GROUP = 1 << 14

pytestmark = pytest.mark.usefixtures("kernel_shape")


@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["bool", "float16"])
def test_every_reduction(tmp_path, dtype):
    """The sums of these small whole numbers are exact in any order."""
    a = np.random.default_rng(0).integers(0, 3, 2 * ONE_GROUP + 5).astype(dtype)
    check_expressions(tmp_path, [f"{name}(a)" for name in REDUCTIONS], {"a": a})


def test_sizes_around_one_group(tmp_path):
    sizes = [1, 17, 257, 1025, ONE_GROUP - 1, ONE_GROUP + 1, 40 * ONE_GROUP + 3]
    a = np.random.default_rng(0).integers(-(2**31), 2**31, sizes[-1]).astype("int32")
    check_expressions(tmp_path, [f"{name}(a[:{size}])" for size in sizes for name in ("sum", "max")], {"a": a})


def test_awkward_values(tmp_path):
    size = len(awkward("float32"))
    inputs = {"odd": awkward("float32"), "q": awkward("uint64"), "n": awkward("int64")}
    inputs["endless"] = np.where(np.arange(size) == 2, np.inf, 1).astype("float32")
    expressions = [f"{name}({array})" for array in ("odd", "endless") for name in REDUCTIONS]
    expressions += [f"{name}({array})" for array in "qn" for name in ("sum", "min", "max")]
    check_expressions(tmp_path, expressions, inputs)


def test_reductions_inside_expressions_and_into_elements(tmp_path):
    m = np.random.default_rng(0).integers(0, 9, (16, 32)).astype("float32")
    inputs = {"m": m, "centred": m * 0, "totals": np.zeros(3), "h": np.full(5, 30000, "float16")}
    statements = ["centred = m - mean(m)", "totals[0] = sum(m[1::2, 3:] * 2)", "totals[2] = sum(h)"]
    check_statements(tmp_path, statements, inputs)


def test_mean_of_nothing_is_nan(tmp_path):
    assert np.isnan(results(tmp_path, ["mean(a)"], {"a": np.zeros(0, "float32")})).all()


@pytest.mark.parametrize("dtype", FLOATS[1:] if EXHAUSTIVE else ["float32"])
def test_sums_are_accurate_and_the_same_on_every_run(tmp_path, dtype):
    spec = write_spec(
        tmp_path, '[buffers]\na = { input = true }\nr = { output = true }\n[[tasks]]\ncompute = "r = sum(a)"'
    )
    rng, size = np.random.default_rng(0), 1_000_003
    with pipeline.load(spec) as loaded:
        for values in (np.full(size, 0.1), rng.uniform(0, 1, size), rng.lognormal(0, 4, size)):
            a = values.astype(dtype)
            sums = {loaded.run({"a": a})["r"].item() for _ in range(4)}
            exact = math.fsum(a.tolist())
            assert len(sums) == 1
            assert abs(sums.pop() - exact) <= max(abs(float(a.sum()) - exact), 2 * np.spacing(a.sum()))
