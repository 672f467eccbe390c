import itertools

import numpy as np
import pytest
from support import write_spec

import pipeline

SPEC = """
    [buffers]
    x = { input = true, dtype = "float32" }
    offset = { values = [5], dtype = "float32" }
    y = { output = true }
    [[tasks]]
    compute = "y = x * 2 + offset"
"""


@pytest.fixture
def loaded(tmp_path):
    with pipeline.load(write_spec(tmp_path, SPEC)) as opened:
        yield opened


def test_results_come_in_order_whatever_their_shape_and_source(loaded, tmp_path):
    arrays = [np.arange(size, dtype=np.uint16) + n for n, size in enumerate([3, 600_000, 3, 600_000, 40, 3] * 2)]
    for number, array in enumerate(arrays[:6]):
        np.save(tmp_path / f"{number}.npy", array)
    inputs = [{"x": tmp_path / f"{number}.npy"} for number in range(6)] + [{"x": array} for array in arrays[6:]]
    for array, result in zip(arrays, list(loaded.stream(inputs)), strict=True):
        np.testing.assert_array_equal(result["y"], array * 2.0 + 5)


def test_look_ahead_is_bounded_and_a_refilled_array_is_safe(loaded):
    room, taken = np.empty(400_000, np.float32), []

    def endless():
        for number in itertools.count():
            room[:] = number
            taken.append(number)
            yield {"x": room}

    for number, result in enumerate(itertools.islice(loaded.stream(endless()), 60)):
        assert (result["y"] == 2 * number + 5).all()
        assert len(taken) <= number + 24


def test_a_bad_item_raises_in_its_turn(loaded):
    results = loaded.stream([{"x": [1]}, {"x": [2]}, {"z": [3]}, {"x": [4]}])
    assert [next(results)["y"][0] for _ in range(2)] == [7, 9]
    with pytest.raises(pipeline.SpecError, match='no input "z"'):
        next(results)
    assert loaded.run({"x": [0]})["y"] == [5]
