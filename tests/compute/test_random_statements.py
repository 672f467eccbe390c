"""Random statements on random windows of a few arrays, against NumPy."""

import os
import random

import numpy as np
import pytest
from compute.reference import check_statements, pretend

COUNT = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "6")) // 3
FIRST = int(os.environ.get("PIPELINE_FIRST_SEED", "0"))
LATE = {"zero": 0, "one": 1, "two": 2}
ARRAYS = {"a": "int64", "b": "uint8", "c": "int16", "d": "int32"}
SHAPE = (5, 6, 44)


def index(rng, size, wanted):
    """An index that leaves `wanted` of an axis's `size` elements; with None, it drops the axis."""

    def number(value):
        name = rng.choice(list(LATE))
        return f"{name} + {value - LATE[name]}" if rng.random() < 0.15 else str(value)

    if wanted is None:
        return number(rng.randrange(-size, size))
    step = rng.choice([1, 1, 1, 1, -1, 2, -2] if 2 * wanted <= size else [1, 1, 1, -1])
    reach = (wanted - 1) * abs(step) + 1
    low = rng.choice([0, rng.randint(0, size - reach)])
    if step > 0:
        return f"{number(low)}:{number(low + reach)}:{step}"
    return f"{number(low + reach - 1)}:{number(low - 1) if low else ''}:{step}"


def window(rng, shape):
    sizes = [None] * (len(SHAPE) - len(shape)) + list(shape)
    indices = [index(rng, size, wanted) for size, wanted in zip(SHAPE, sizes, strict=True)]
    return f"{rng.choice(list(ARRAYS))}[{', '.join(indices)}]"


def value(rng, shape, windows, depth):
    if depth == 0:
        smaller = [rng.choice([size, size, 1]) for size in shape[rng.randint(0, len(shape)) :]]
        return rng.choice([*windows, *windows, window(rng, smaller)])
    left, right = (value(rng, shape, windows, rng.randrange(depth)) for _ in range(2))
    forms = ["({} + {})", "({} * {})", "({} ^ {})", "max({}, {})", "where({0} > {1}, {0}, 3)", "({} - int64(sum({})))"]
    return rng.choice(forms).format(left, right)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + COUNT))
def test_random_statements(tmp_path, monkeypatch, seed):
    rng, statements = random.Random(seed), []
    pretend(monkeypatch, is_cpu=seed % 2 == 0)
    for _ in range(2):
        shape = [rng.choice([size, rng.randint(1, size)]) for size in SHAPE[rng.randrange(3) :]]
        windows = [window(rng, shape) for _ in range(4)]
        statements += [f"{rng.choice(windows)} = {value(rng, shape, windows, 2)}" for _ in range(3)]
    numbers = np.random.default_rng(seed)
    inputs = {name: numbers.integers(0, 100, SHAPE).astype(dtype) for name, dtype in ARRAYS.items()}
    check_statements(tmp_path, statements, inputs, LATE)
