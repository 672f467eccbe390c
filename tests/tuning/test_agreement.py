import numpy as np
import pytest

from pipeline.tuning.agreement import difference


def how(expected, found, rtol=None):
    differs = difference({"x": np.asarray(expected)}, {"x": np.asarray(found)}, rtol)
    return differs and differs[1]


def test_another_order_of_adding_is_no_change():
    terms = np.random.default_rng(0).normal(size=(512, 4000)).astype(np.float32)
    forward, backward = np.cumsum(terms, axis=0)[-1], np.cumsum(terms[::-1], axis=0)[-1]

    assert how(forward, backward) is None
    assert "differ" in how(forward, backward, rtol=0)


def test_huge_elements_do_not_hide_a_change_in_the_others():
    expected = np.float32([1e30, 1, 1, 1, np.inf])

    assert how(expected, np.float32([1e30, 1, 1.001, 1, np.inf])) == "1 of 5 elements differ; [2] is 1.001, not 1.0"


@pytest.mark.parametrize(
    ("expected", "found", "same"),
    [
        ([np.nan, np.inf], [np.nan, np.inf], True),
        ([np.nan], [0.0], False),
        ([1.0], [np.nan], False),
        ([np.inf], [-np.inf], False),
        ([1.0], [1 + 1e-9], False),
        (1.0, 1 + 1e-15, True),
        ([2**62], [2**62 + 1], False),
        ([True], [False], False),
        ([], [], True),
        ([1, 2], [[1, 2]], False),
        (np.float32([1]), np.float64([1]), False),
    ],
)
def test_what_counts_as_the_same(expected, found, same):
    assert (how(expected, found) is None) == same


def test_structs_are_compared_by_field():
    expected = np.array([(1, 1.0)], [("count", "i4"), ("mass", "f4")])

    assert how(expected, np.array([(1, 1.0000001)], expected.dtype)) is None
    assert "field count" in how(expected, np.array([(2, 1.0)], expected.dtype))
