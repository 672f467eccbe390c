import math
import re

import numpy as np
import pytest

from pipeline.diagnostics import Problem
from pipeline.formats import convert_into
from pipeline.support.dtypes import C_NAMES

EDGES = [0, 1, 2, -1, 0.5, -0.5, math.inf, -math.inf, math.nan, 65520.0, 1e39, 1e-50]
EDGES += [
    sign * 2**bits + step
    for bits in (7, 8, 11, 15, 16, 24, 31, 32, 53, 63, 64)
    for sign in (1, -1)
    for step in (-1, 0, 1)
]


def holds(dtype, value):
    """Whether the type has exactly this value, by Python's exact comparisons."""
    if dtype.kind == "b":
        return value in (0, 1)
    if dtype.kind in "iu":
        return math.isfinite(value) and value == int(value) and np.iinfo(dtype).min <= value <= np.iinfo(dtype).max
    return math.isnan(value) or rounded(dtype, value) == value


def rounded(dtype, value):
    with np.errstate(over="ignore"):
        return dtype.type(float(value)).item()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("source", [np.dtype(name) for name in C_NAMES], ids=str)
def test_every_pair_of_types_at_the_edges(source):
    for target in map(np.dtype, C_NAMES):
        for value in (edge for edge in EDGES if holds(source, edge)):
            data, out = np.array([value], source), np.empty(1, target)
            may_round = source.kind == target.kind == "f" and math.isfinite(rounded(target, value))
            if holds(target, value) or may_round:
                convert_into(data, out, "data")
                expected = rounded(target, value) if may_round else value
                assert out.item() == expected or (math.isnan(value) and math.isnan(out.item()))
            else:
                with pytest.raises(Problem, match="cannot hold"):
                    convert_into(data, out, "data")


def test_the_first_bad_value_is_named_in_a_large_strided_array():
    data = np.zeros((3, 70_000), ">i4", order="F")
    data[1, 69_999], data[2, 0] = 300, 400
    with pytest.raises(Problem, match=re.escape("photo has the value 300 at index [1, 69999]")) as caught:
        convert_into(data, np.empty((3, 70_001), np.uint8)[:, 1:], "photo")
    assert caught.value.code == "input-value"


def test_fields_match_by_name_at_any_depth():
    data = np.array([(9, (2.0, 1.0), [[1, 2, 3]] * 2)], [("id", "i8"), ("at", "f8,f8"), ("path", "i2", (2, 3))])
    out = np.ones(1, [("path", "f4", (2, 4)), ("at", [("f1", "f4"), ("f0", "f4")]), ("id", "u1")])
    convert_into(data, out, "data")
    assert (out["id"][0], out["at"][0].tolist()) == (9, (1.0, 2.0))
    assert out["path"].tolist() == [[[1, 2, 3, 0]] * 2]


@pytest.mark.parametrize(
    ("data", "dtype", "cause"),
    [
        (np.zeros(2, [("x", "f4")]), [("y", "f4")], 'no field "y"'),
        (np.zeros(2, [("x", "f4")]), "f4", "records of x"),
        (np.zeros(2), [("x", "f4")], "plain float64"),
        (np.zeros(2, complex), "f8", "complex128"),
        (np.array(["1", "2"]), "f8", "<U1"),
        (np.zeros(3), "f8", r"shape \[3\], but \[2\]"),
    ],
)
def test_data_of_another_kind_is_refused(data, dtype, cause):
    with pytest.raises(Problem, match=cause):
        convert_into(data, np.empty(2, dtype), "data")
