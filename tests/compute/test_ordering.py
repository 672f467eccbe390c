"""Running sums, sorting, percentiles, counts and products against NumPy, with a CPU's kernels and with a GPU's."""

import warnings

import numpy as np
import pytest
from compute.reference import pretend
from numpy.testing import assert_allclose, assert_array_equal
from support import run_spec, write_spec

import pipeline
from pipeline.frontend.resolve.library.builder import StepBuilder

DEVICES = {
    "cpu": {"compute_units": 8, "vector_width": 4},
    "wide cpu": {"compute_units": 8, "vector_width": 16},
    "gpu": {"is_cpu": False, "compute_units": 4},
    "small gpu": {"is_cpu": False, "compute_units": 1, "max_work_group_size": 8, "local_mem_size": 16 << 10},
}
on_both = pytest.mark.parametrize("device", ["cpu", "gpu"])


@pytest.fixture
def agree(tmp_path, monkeypatch, device):
    """Work out each expression in one spec, and compare it with NumPy's. A pair has NumPy's spelling second."""
    pretend(monkeypatch, **DEVICES[device])
    program = StepBuilder.program

    def quick_program(step, name, files, options="", **defines):
        """Intel's compiler takes seconds to optimise a GPU's kernels, which have many barriers."""
        is_slow = step.target.is_intel_cpu and not step.target.is_cpu
        program(step, name, files, "-cl-opt-disable" if is_slow else options, **defines)

    monkeypatch.setattr(StepBuilder, "program", quick_program)

    def check(expressions, rtol=0, **arrays):
        pairs = [(one, one) if isinstance(one, str) else one for one in expressions]
        text = "[buffers]\n" + "".join(f"{name} = {{ input = true }}\n" for name in arrays)
        text += "".join(f"r{number} = {{ output = true }}\n" for number in range(len(pairs)))
        text += "".join(f'[[tasks]]\ncompute = "r{number} = {ours}"\n' for number, (ours, _) in enumerate(pairs))
        results = run_spec(tmp_path, text, arrays)
        names = vars(np) | arrays | {"argsort": lambda *given, **named: np.argsort(*given, **named, stable=True)}
        for number, (ours, theirs) in enumerate(pairs):
            with warnings.catch_warnings(action="ignore"):
                wanted = np.atleast_1d(eval(theirs, names))
            if rtol:
                assert_allclose(results[f"r{number}"], wanted, rtol, err_msg=ours, strict=True)
            else:
                assert_array_equal(results[f"r{number}"], wanted, ours, strict=True)
        return list(results.values())

    return check


@pytest.fixture
def device():
    return "cpu"


def noise(shape, dtype, seed=0):
    """Every bit pattern is as likely, so floats have NaN of both signs. Half the values are ties."""
    generator, size = np.random.default_rng(seed), int(np.prod(shape))
    if dtype == "bool":
        return generator.random(shape) < 0.3
    values = np.frombuffer(generator.bytes(size * np.dtype(dtype).itemsize), dtype)
    if values.dtype.kind == "f":
        ties = np.array([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1], dtype)
    else:
        ties = np.array([0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    return np.where(generator.random(size) < 0.5, values, generator.choice(ties, size)).reshape(shape)


def small(shape, dtype, seed=0):
    """Whole numbers, whose sums are exact in any order."""
    return np.random.default_rng(seed).integers(-4, 5, shape).astype(dtype)


def along_each_axis(functions, arrays):
    axes = [(name, axis) for name, array in arrays.items() for axis in range(-1, array.ndim - 1)]
    return [f"{function}({name}, axis={axis})" for function in functions for name, axis in axes]


def of_shapes(shapes, make, dtype):
    return {f"a{seed}": make(shape, dtype, seed) for seed, shape in enumerate(shapes)}


@pytest.mark.parametrize("device", ["cpu", "gpu", "small gpu"])
def test_cumsum_of_many_shapes(agree):
    shapes = [(0, 3), (1, 1), (7, 131, 29), (17, 3841), (270001,), (131101, 2), (1031, 15)]
    arrays = of_shapes(shapes, small, "float32")
    agree([*along_each_axis(["cumsum"], arrays), "cumsum(a2)", "a2.cumsum(1)"], **arrays)


def test_cumsum_types(agree):
    arrays = {"mask": noise(4001, "bool"), "wide": noise(4001, "uint64")}
    typed = ["cumsum(halves)", "cumsum(3)"]
    agree([*(f"cumsum({name})" for name in arrays), *typed], halves=small(50, "float16"), **arrays)


@pytest.mark.parametrize("device", ["gpu"])
def test_cumsum_types_in_tiles(agree):
    agree(["cumsum(bytes)", "cumsum(bytes, dtype='bool')"], bytes=noise(4001, "int8"))


@on_both
def test_cumsum_keeps_nan_in_its_line_and_the_sign_of_zero(agree):
    a = np.full((3, 40), -0.0, "float32")
    a[1, 7:9] = np.inf, -np.inf
    for found in agree(["cumsum(a, 0)", "cumsum(a, 1)"], a=a):
        assert np.signbit(found[found == 0]).all()


@on_both
def test_sorting_of_many_shapes(agree, device):
    arrays = of_shapes([(0, 3), (1, 1), (7, 31, 16), (2, 1021)], noise, "float32")
    arrays |= {"columns": noise((2, 8209, 2), "float32"), "long": noise(140009 if device == "cpu" else 7681, "float32")}
    short = along_each_axis(["sort", "argsort"], {name: arrays[name] for name in ("a0", "a1", "a2")})
    long = [f"{function}({given})" for function in ("sort", "argsort") for given in ("a3", "columns, 1", "long")]
    agree([*short, *long, "argsort(a2, None)"], **arrays)


@pytest.mark.parametrize(
    ("device", "short", "long"),
    [
        (
            "cpu",
            "sort:bool argsort:int8 sort:uint32 argsort:float64 sort:float16",
            "argsort:uint8 sort:int16 sort:float64",
        ),
        ("gpu", "sort:uint64 argsort:uint16", "argsort:int64 sort:int8"),
        ("small gpu", "argsort:int32", "argsort:uint16"),
    ],
)
def test_sorting_types(agree, short, long):
    """Each use of a type is a build, so they are shared out."""
    calls = [(*call.split(":"), size) for listed, size in ((short, 37), (long, 8209)) for call in listed.split()]
    arrays = {f"{dtype}_{size}": noise(size, dtype) for _, dtype, size in calls}
    agree([f"{function}({dtype}_{size})" for function, dtype, size in calls], **arrays)


def test_a_cpu_sorts_wide_keys_by_buckets(agree):
    generator = np.random.default_rng(0)
    ladder = (2 ** generator.integers(0, 63, 70001) + generator.integers(0, 3, 70001)).view("float64")  # many levels
    arrays = {"rows": noise((37, 257), "float64"), "columns": noise((2, 66001, 2), "float64"), "ladder": ladder}
    arrays |= {"bell": generator.normal(size=140009), "level": np.ones(66000), "falling": -np.arange(66000.0)}
    given = ["rows", "columns, 1", "columns[:, :999], 1", "ladder", "ladder[:9001]", "bell", "level", "falling"]
    agree([f"{function}({one})" for function in ("sort", "argsort") for one in given], **arrays)


@pytest.mark.parametrize("device", ["wide cpu"])
@pytest.mark.parametrize("dtype", ["float32", "int32", "uint32"])
def test_a_cpu_with_wide_vectors_sorts_by_merging(agree, dtype):
    """The lengths lie around a batch, a block and a work-item's span, and leave runs with no partner."""
    arrays = of_shapes([(3, 64), (5, 97), 8192, 8193, (2, 24577), 140009], noise, dtype)
    arrays |= {"columns": noise((2, 16411, 3), dtype), "falling": np.arange(70001, 0, -1).astype(dtype)}
    given = [name + ", 1" * (name == "columns") for name in arrays]
    rows, *_ = agree([f"sort({one})" for one in given], **arrays)
    assert np.signbit(rows[rows == 0]).sum() == np.signbit(arrays["a0"][arrays["a0"] == 0]).sum()


def test_sort_keeps_both_zeros(agree):
    a = np.float32([0, -0.0, 1, -0.0, 0])
    assert np.signbit(agree(["sort(a)"], a=a)[0]).sum() == 2


def test_medians_and_percentiles(agree):
    a = np.random.default_rng(0).normal(size=(4, 7, 6)).astype("float32")
    spoilt = a.copy()
    spoilt[1, 2, 3], spoilt[2, 0, :4] = np.nan, np.inf
    places = ["", ", axis=-2", ", axis=(2, 0), keepdims=True", ", axis=(0, 1)", ", axis=()"]
    agree(
        [
            *(f"median({name}{place})" for name in ("a", "spoilt") for place in places[:4]),
            *(f"percentile(spoilt, {q}{place})" for q, place in zip((0, 100, 37.5, 80, 5), places, strict=True)),
            *(f"percentile(a, 30, 0, method='{method}')" for method in ("lower", "higher", "nearest", "midpoint")),
            "percentile(a, [1, 50, 99])",
            "percentile(a, [10, 90], axis=1, keepdims=True)",
            "a - median(a, axis=-1, keepdims=True)",
            "median(a[:, :1], axis=1)",
            "median(a[:0], axis=0)",
            "median(a[:0], axis=1)",
            "median(counts, axis=0)",
            "percentile(counts, 99.5)",
            "percentile(counts, 50, method='lower')",
        ],
        a=a,
        spoilt=spoilt,
        counts=noise((10, 9), "uint16"),
    )


@pytest.mark.parametrize(("device", "dtype"), [("cpu", "float64"), ("gpu", "float32"), ("small gpu", "int16")])
def test_medians_and_percentiles_of_long_rows(agree, dtype):
    """Each asks for as many places as the others, so that one build serves."""
    generator = np.random.default_rng(0)
    a = generator.normal(0, 1000, (4, 2, 9001)).astype(dtype)
    a[1], a[2] = 7, generator.choice([-1, 0, 1], (2, 9001))
    spoilt = noise((3, 4100), dtype)
    spoilt[1:] = np.where(np.isnan(spoilt[1:]), 3, spoilt[1:])
    agree(
        [
            "median(a)",
            "median(a, axis=(1, 2), keepdims=True)",
            "median(a, axis=(0, 2))",
            "median(a[0, 0, 1:].reshape(-1, 1), axis=0)",
            "median(a[:0, :, 1:], axis=2)",
            "median(spoilt, axis=1)",
            *(f"percentile(a, {q}, axis=-1)" for q in (0, 0.013, 99.999, 100)),
            "percentile(spoilt, [80, 3], 1, method='nearest')",
        ],
        a=a,
        spoilt=spoilt,
    )


def test_the_most_places_that_are_selected_and_one_more(agree):
    agree(["percentile(a, [50, 0, 99.9, 50.01])", "percentile(a, [1, 2, 3, 4, 5])"], a=noise(140009, "uint8"))


@pytest.mark.parametrize("length", [9, 4099])
def test_a_percentile_may_follow_a_loop(tmp_path, length):
    a = noise((5, length), "uint16")
    text = """
        [buffers]
        a = { input = true }
        levels = { dtype = "float64", shape = [11, 5], output = true }
        [[tasks]]
        for = "t in range(11)"
        body = [{ compute = "levels[t] = percentile(a, 10 * t, axis=1)" }]
    """
    found = run_spec(tmp_path, text, {"a": a})
    assert_array_equal(found["levels"], np.percentile(a, range(0, 101, 10), axis=1))


@on_both
def test_bincount(agree):
    generator = np.random.default_rng(0)
    labels = np.int32(generator.integers(0, 70000, 140009) * (generator.random(140009) < 0.3))
    cases = [("labels", 70001), ("labels", 5), ("labels[:0]", 3), ("labels", 0)]
    counted = [(f"bincount({x}, length={n})", f"bincount({x}, minlength={n})[:{n}]") for x, n in cases]
    weighted = [(f"bincount(labels, w, length={n})", f"bincount(labels, w, {n})[:{n}]") for n in (70001, 5)]
    agree([*counted, *weighted, "bincount(labels > 0, minlength=2)"], labels=labels, w=small(labels.shape, "float32"))


@pytest.mark.parametrize("device", ["gpu"])
def test_weighted_counts_are_the_same_on_every_run(agree):
    generator = np.random.default_rng(0)
    arrays = {"labels": np.int32(generator.integers(0, 5, 9001)), "w": np.exp(generator.normal(0, 9, 9001), dtype="f")}
    first, second = agree(["bincount(labels, w, 5)"] * 2, rtol=1e-12, **arrays)
    assert_array_equal(first, second)


@pytest.mark.parametrize(("x", "words"), [([1, -1], "a negative value"), ([1, 4], "a value of 4 or more")])
def test_bincount_fails_where_numpy_would_or_would_grow(agree, x, words):
    with pytest.raises(pipeline.RunError, match=words):
        agree(["bincount(x, minlength=4)"], x=np.int32(x))


@pytest.mark.parametrize("device", ["cpu", "gpu", "small gpu"])
def test_products_of_many_shapes(agree):
    shapes = [
        ((1, 1), (1, 1)),
        ((131, 37), (37, 257)),
        ((130, 24), (24, 132)),
        ((3, 101), (101, 1029)),
        ((20, 0), (0, 30)),
        ((0, 3), (3, 4)),
        ((41, 97), (97,)),
        ((97,), (97, 41)),
        ((5003,), (5003,)),
        ((2, 40009), (40009, 3)),
        ((3, 17, 5), (5, 19)),
        ((5,), (3, 5, 19)),
        ((2, 1, 17, 5), (3, 5, 19)),
        ((2, 1, 3, 1, 2, 5), (1, 2, 3, 2, 5, 1)),
    ]
    arrays = {
        f"{name}{n}": small(pair[side], "float32", n) for n, pair in enumerate(shapes) for side, name in enumerate("ab")
    }
    agree([f"a{n} @ b{n}" for n in range(len(shapes))], **arrays)


@on_both
def test_product_types(agree):
    arrays = {"mask": noise((17, 17), "bool"), "bytes": noise((17, 17), "int8"), "doubles": small((17, 17), "float64")}
    expressions = ["mask @ mask", "bytes @ bytes", "bytes[0] @ bytes[1]", "bytes @ doubles[::-1]"]
    agree(expressions, **arrays)


def test_a_product_keeps_nan_to_its_row_and_column(agree):
    a = small((19, 21), "float32")
    a[18, 20] = np.nan
    agree(["a @ b", "b @ a"], a=a, b=a.T.copy())


def test_complex_products(agree):
    agree(["z @ z"], z=small((6, 6), "complex64") + 1j * small((6, 6), "float32", 1))


@pytest.mark.parametrize(
    ("expression", "code", "words"),
    [
        ("sort(a, axis=2)", "index-range", "axis 2 of a 2-D array"),
        ("cumsum(a, axis=(0, 1))", "not-integer", "the axis of cumsum"),
        ("argsort(a, kind='fast')", "value-range", "the kind of argsort"),
        ("sort(a * 1j)", "compute-type", "sort"),
        ("median(a, axis=(0, 0))", "index-range", "twice"),
        ("percentile(a, 101)", "value-range", "from 0 to 100"),
        ("percentile(a, a[0])", "wrong-type", "the q of percentile"),
        ("percentile(a, 5, method='hazen')", "value-range", "the method of percentile"),
        ("bincount(a[0])", "not-constant", "depend on the data"),
        ("bincount(a, length=3)", "broadcast", "1-D"),
        ("bincount(a[0] / 2, length=3)", "compute-type", "whole numbers"),
        ("bincount(a[0], a[:, 0], length=3)", "broadcast", "weights of shape [3]"),
        ("bincount(a[0], length=-1)", "value-range", "-1 bins"),
        ("a @ a", "broadcast", "[3, 4] and [3, 4] cannot be multiplied"),
        ("a @ 2", "broadcast", "cannot be multiplied"),
    ],
)
def test_mistakes(tmp_path, expression, code, words):
    text = f"""
        buffers = {{ a = {{ dtype = "int32", shape = [3, 4], fill = 1 }}, b = {{ output = true }} }}
        tasks = [{{ compute = "b = {expression}" }}]
    """
    (found,) = pipeline.check(write_spec(tmp_path, text))
    assert found.code == code
    assert words in found.message
