"""Seeded arrays for the library's property tests, and their comparison with a reference."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64", "float32", "float64"]


def noise(generator, shape, dtype="float32"):
    """SciPy works in double, so integers stay within its digits."""
    if np.dtype(dtype).kind in "iu":
        bounds = np.iinfo(dtype)
        return generator.integers(max(bounds.min, -(2**40)), min(bounds.max, 2**40), shape, dtype, endpoint=True)
    return generator.random(shape) > 0.4 if dtype == "bool" else generator.normal(size=shape).astype(dtype)


def awkward_shape(generator, ndim):
    """Of primes and ones, with a few thousand elements at most."""
    lengths = [[1, 2, 13, 331], [1, 2, 3, 11, 37, 67], [1, 2, 5, 11, 19], [1, 2, 3, 7], [1, 2, 3, 5]][ndim - 1]
    return tuple(generator.choice(lengths, ndim).tolist())


def assert_each_matches(calls, results, reference, atol=1e-5):
    """`reference` takes a call. Only a float result may differ, by its roundings."""
    for (step, src, arguments), found in zip(calls, results, strict=True):
        wanted, about = reference(step, src, arguments), f"{step} of {src.dtype} {src.shape} with {arguments}"
        if wanted.dtype.kind == "f":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1) * (1 if wanted.dtype == "float32" else 1e-8)
            assert_allclose(found, wanted, rtol=0, atol=atol * scale, err_msg=about, strict=True)
        else:
            assert_array_equal(found, wanted, err_msg=about, strict=True)


def patches(generator, shape, values):
    """Whole numbers from 0, in ragged patches of a few elements."""
    coarse = generator.integers(values, size=[length // 2 + 1 for length in shape], dtype="int32")
    blocks = coarse[np.ix_(*(np.arange(length) // 2 for length in shape))]
    return np.where(generator.random(shape) < 0.2, generator.integers(values, size=shape, dtype="int32"), blocks)


def serpentine(height, width):
    """One path from the first element that winds through every other row."""
    path = np.zeros((height, width), bool)
    path[::2] = path[1::4, -1] = path[3::4, 0] = True
    return path


def random_window(generator, ndim, longest):
    """The params `size` and `origin`."""
    size = generator.integers(1, longest, ndim, endpoint=True)
    return {"size": size.tolist(), "origin": (generator.integers(0, size) - size // 2).tolist()}
