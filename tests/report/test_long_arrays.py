import ast
import sys

import numpy as np
import pytest

from pipeline.report.runs import array_text


@pytest.mark.parametrize("shape", [(1001,), (40, 30), (1200, 1), (1, 1200), (3, 20, 20), (2, 3, 10, 19)])
@pytest.mark.parametrize(("dtype", "top"), [("bool", 2), ("uint8", 10), ("int32", 1000), ("int64", 2**62)])
@pytest.mark.parametrize("name", ["x", "yy", "a_long_name" * 7])
def test_whole_numbers_look_as_numpy_prints_them(shape, dtype, top, name):
    array = np.random.default_rng(0).integers(-top if dtype[0] == "i" else 0, top, shape).astype(dtype)
    expected = np.array2string(array, separator=", ", prefix=f"{name} = ", threshold=sys.maxsize)
    assert array_text(name, array, whole=True) == f"{name} = {expected}"


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", [("a", "f4")], [("id", "u8"), ("at", [("xy", "f4", (2, 2))])]])
def test_every_value_reads_back_exactly(dtype):
    # Without their sixth bit, the bytes make no NaN and no infinity.
    data = np.random.default_rng(0).integers(0, 256, 1500 * np.dtype(dtype).itemsize, np.uint8) & 0xDF
    array = data.view(dtype)
    printed = ast.literal_eval(array_text("x", array, whole=True).removeprefix("x = "))
    assert np.array(printed, dtype).tobytes() == array.tobytes()


def test_a_terminal_gets_an_abridged_array():
    assert "...," in array_text("x", np.arange(5000), whole=False)
