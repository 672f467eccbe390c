"""Reductions along axes, against NumPy, in each way that their kernels share out the work."""

import re
import warnings

import numpy as np
import pytest
from compute.reference import DTYPES, EXHAUSTIVE, pretend, results
from planner.planning import plan_of, steps_of
from support import run_spec, write_spec

import pipeline
from pipeline.ir.operations import Launch
from pipeline.ir.target import Target

NAMES = ["sum", "prod", "mean", "std", "var", "min", "max", "any", "all", "argmin", "argmax", "count_nonzero"]
NAMES += ["nansum", "nanmean", "nanmin", "nanmax"]
NUMPY = {name: getattr(np, name) for name in [*NAMES, *DTYPES, "roll", "pad", "arange"]}
ROUNDED = re.compile(r"std|var|prod|mean")
TOLERANCES = {"float16": 4e-3, "float32": 2e-6, "float64": 4e-15}


def by_numpy(expression, names):
    with warnings.catch_warnings(action="ignore"):
        return np.atleast_1d(eval(expression, dict(NUMPY), dict(names)))


def check(folder, expressions, inputs, late=None, **options):
    """Sums must be exact, so give small whole numbers."""
    names = inputs | (late or {})
    # NumPy adds halves and floats up one by one along an outer axis, and so is no judge of their rounding.
    wide = {name: array.astype("float64") for name, array in inputs.items() if array.dtype.kind == "f"}
    for text, found in zip(expressions, results(folder, expressions, inputs, late, **options), strict=True):
        wanted = by_numpy(text, names)
        assert (found.dtype, found.shape) == (wanted.dtype, wanted.shape), text
        if wanted.dtype.kind == "f":
            with np.errstate(over="ignore"):
                wanted = by_numpy(text, names | wide).astype(wanted.dtype)
        if wanted.dtype.kind == "f" and ROUNDED.search(text):
            tolerance = TOLERANCES[wanted.dtype.name] * (100 if wanted.dtype == "float64" else 1)
            np.testing.assert_allclose(found, wanted, tolerance, tolerance, err_msg=text)
        else:
            np.testing.assert_array_equal(found, wanted, text)


def sample(rng, shape, dtype="float32", gaps=0.0):
    """Few values, so that there are ties."""
    array = rng.integers(0 if np.dtype(dtype).kind in "bu" else -2, 3, shape).astype(dtype)
    if array.dtype.kind == "f":
        array[rng.random(shape) < gaps] = np.nan
    return array


@pytest.mark.usefixtures("kernel_shape")
@pytest.mark.parametrize("axis", [0, -1])
def test_every_reduction_with_nan_and_infinity(tmp_path, axis):
    a = sample(np.random.default_rng(0), (67, 67 if axis else 68), gaps=0.01)
    lines = a if axis else a.T
    lines[0], lines[1], lines[2], lines[3, 5], lines[4, 1:], lines[5] = np.nan, np.inf, -np.inf, np.inf, np.nan, 2
    check(tmp_path, [f"{name}(a, axis={axis})" for name in NAMES], {"a": a})


@pytest.mark.usefixtures("kernel_shape")
@pytest.mark.parametrize("dtype", DTYPES if EXHAUSTIVE else ["uint8"])
def test_types(tmp_path, dtype):
    a = sample(np.random.default_rng(1), (12, 68), dtype)
    if a.dtype.kind in "iu":
        a[0], a[:, 1] = np.iinfo(dtype).max, np.iinfo(dtype).min
    names = NAMES if EXHAUSTIVE else ["sum", "std", "argmin", "nanmax"]
    check(tmp_path, [f"{name}(a, axis={axis})" for axis in (0, 1) for name in names], {"a": a})


@pytest.mark.parametrize("dtype", DTYPES)
def test_result_types_need_no_device(tmp_path, dtype):
    buffers = {"a": {"dtype": dtype, "shape": [2, 3]}} | {f"r_{name}": {"output": True} for name in NAMES}
    tasks = [{"compute": f"r_{name} = {name}(a, axis=0)"} for name in NAMES]
    found = plan_of(tmp_path, {"buffers": buffers, "tasks": tasks}).graph.buffers
    for name in NAMES:
        assert found[f"r_{name}"].element.scalar == NUMPY[name](np.ones((2, 3), dtype), axis=0).dtype.name, name


@pytest.mark.usefixtures("kernel_shape")
def test_long_reductions_of_few_results_are_split(tmp_path, monkeypatch):
    pretend(monkeypatch, compute_units=8)
    rng = np.random.default_rng(2)
    inputs = {"rows": sample(rng, (3, 40_009), gaps=2e-5), "columns": sample(rng, (5_003, 20), gaps=2e-4)}
    names = ["sum", "var", "argmax", "nanmean"]
    check(tmp_path, [f"{name}({given})" for given in ("rows, axis=1", "columns, axis=0") for name in names], inputs)


def random_case(rng, name):
    """An array, and a reduction of some view of it."""
    shape = rng.choice([1, 2, 3, 4, 5, 8, 13, 32, 67, 257, 1031, 4100, 20_011], rng.integers(1, 7))
    while np.prod(shape, dtype=float) > 300_000:
        shape[rng.integers(len(shape))] = rng.integers(1, 5)
    cuts = rng.choice([":", ":", ":", ":", "::-1", "::2", "-3:"], len(shape))
    value = rng.choice(["{}", "{}", "{} * 2 + 1", "{0} - {0}[..., :1]"]).format(f"{name}[{', '.join(cuts)}]")
    function = rng.choice([each for each in NAMES if each != "prod"])
    count = 1 if function.startswith("arg") else rng.integers(1, len(shape) + 1)
    axes = [int(axis - len(shape) * rng.integers(2)) for axis in rng.permutation(len(shape))[:count]]
    axis = None if rng.random() < 0.1 else axes[0] if count == 1 else tuple(axes)
    array = sample(rng, shape, rng.choice(["float32", "float32", "float64", "int32", "int64"]), rng.choice([0, 0.01]))
    text = f"{function}({value}, axis={axis}, keepdims={(keeps := rng.random() < 0.5)})"
    return array, f"{text} - ({value})" if keeps and not ROUNDED.search(function) else text


@pytest.mark.usefixtures("kernel_shape")
@pytest.mark.parametrize("seed", range(20 if EXHAUSTIVE else 1))
def test_random_shapes_views_and_axes(tmp_path, monkeypatch, seed):
    rng = np.random.default_rng(seed)
    pretend(monkeypatch, compute_units=int(rng.choice([1, 4, 132])))
    cases = {f"a{number}": random_case(rng, f"a{number}") for number in range(12)}
    check(tmp_path, [text for _, text in cases.values()], {name: array for name, (array, _) in cases.items()})


@pytest.mark.usefixtures("kernel_shape")
def test_empty_and_single_axes(tmp_path):
    inputs = {"e": np.zeros((0, 4), "float32"), "one": sample(np.random.default_rng(3), (1, 4, 1))}
    expressions = [f"{name}(e, axis={axis})" for name in ("sum", "prod", "mean", "std", "all") for axis in (0, 1)]
    expressions += ["max(e, axis=1)", "argmin(e, 1)", "std(one, axis=(0, 2), ddof=1)", "argmax(one, 0)"]
    check(tmp_path, [*expressions, "sum(one, axis=())"], inputs)


@pytest.mark.parametrize("limits", [{"max_work_group_size": 1}, {"local_mem_size": 1024, "max_work_group_size": 48}])
def test_a_gpu_with_small_limits(tmp_path, monkeypatch, limits):
    pretend(monkeypatch, is_cpu=False, **limits)
    check(tmp_path, ["std(a, axis=0)", "argmin(a, axis=1)"], {"a": sample(np.random.default_rng(9), (300, 68))})


def test_arguments_and_methods(tmp_path):
    inputs = {"a": sample(np.random.default_rng(4), (5, 7), "int32")}
    expressions = ["a.max(0)", "a.std(0, ddof=1)", "var(a, 0, ddof=9)", "sum(a * 100, 0, int8)", "a.argmin()"]
    check(tmp_path, [*expressions, "mean(a, 0, dtype='float32')", "sum(a, keepdims=True)"], inputs)


@pytest.mark.parametrize("is_cpu", [False, True])
@pytest.mark.parametrize(
    ("shape", "statements", "count"),
    [
        ([512, 512], "r = a - mean(a, axis=-1, keepdims=True)", 1),
        ([2, 1 << 22], "r = a - mean(a, axis=-1, keepdims=True)", 2),
        ([1 << 22], "r = a - mean(a, axis=-1, keepdims=True)", 2),
        ([8, 1 << 20], "r = (a - mean(a, axis=0)) / std(a, axis=0)", 1),
        ([512, 512], "r = max(a * a + 1, axis=1)", 1),
        ([512, 512], "e = exp(a - max(a, axis=1, keepdims=True))\nr = e / sum(e, 1, keepdims=True)", 2),
        ([512, 512], "r = a - mean(a, axis=1)", 2),
    ],
)
def test_launches(tmp_path, shape, statements, count, is_cpu):
    buffers = {"a": {"dtype": "float32", "shape": shape, "random": {"seed": 1}}, "r": {"output": True}}
    plan = plan_of(
        tmp_path, {"buffers": buffers, "tasks": [{"name": "t", "compute": statements}]}, Target(is_cpu=is_cpu)
    )
    assert sum("t" in step.operation.origin.tasks for step in steps_of(plan, Launch)) == count


@pytest.mark.usefixtures("kernel_shape")
def test_statements_that_use_a_reduction(tmp_path, monkeypatch):
    pretend(monkeypatch, compute_units=8)
    rng = np.random.default_rng(8)
    inputs = {"a": sample(rng, (37, 69)), "b": sample(rng, (37, 69)), "square": sample(rng, (16, 16))}
    inputs |= {
        "rows": sample(rng, (3, 40_009)),
        "columns": sample(rng, (5_003, 20)),
        "h": sample(rng, (5, 7), "float16"),
    }
    expressions = [f"{name} - sum({name}, axis=-1, keepdims=True)" for name in ("a", "rows")]
    expressions += [f"{name} * argmax({name}, axis=0) - sum({name}, axis=0)" for name in ("b", "columns")]
    expressions += ["square - sum(square, axis=1) + sum(square, axis=1, keepdims=True)"]
    check(tmp_path, expressions, inputs)
    half = "float32(h) + mean(h, axis=0)"
    assert results(tmp_path, [half], inputs)[0].tolist() == by_numpy(half, inputs).tolist()


@pytest.mark.usefixtures("kernel_shape")
def test_gathered_and_transposed_values(tmp_path):
    rng = np.random.default_rng(10)
    inputs = {"a": sample(rng, (20, 68)), "lut": sample(rng, 9), "labels": rng.integers(0, 9, (20, 68), "int32")}
    expressions = ["sum(lut[labels], axis=0)", "argmax(pad(a, 1), axis=1)", "argmin(a.T)", "sum(a.T * arange(20), 1)"]
    check(tmp_path, [*expressions, "a - roll(sum(a, axis=0), 1)", "a.T - max(a.T, axis=0)"], inputs)


@pytest.mark.usefixtures("kernel_shape")
def test_targets_that_are_views_or_are_read(tmp_path):
    a = sample(np.random.default_rng(5), (8, 8))
    spec = """
        buffers = { a = { input = true, output = true }, r = { dtype = "float64", shape = [8, 8], output = true } }
        [[tasks]]
        compute = '''
        r[:, :] = sum(a, axis=1, keepdims=True)
        r[::-1, 2] = max(a, axis=0)
        a[1] = sum(a, axis=1)
        a = a[::-1] - min(a, axis=0)
        a -= max(a, axis=0)
        '''
    """
    found, r = run_spec(tmp_path, spec, {"a": a}), np.repeat(a.sum(1, keepdims=True), 8, 1)
    r[::-1, 2], a[1] = a.max(0), a.sum(1)
    a = a[::-1] - a.min(0)
    a -= a.max(0)
    np.testing.assert_array_equal(found["r"], r)
    np.testing.assert_array_equal(found["a"], a)


@pytest.mark.usefixtures("kernel_shape")
@pytest.mark.parametrize("fold", [False, True])
def test_ranges_that_change_in_a_loop(tmp_path, fold):
    a = sample(np.random.default_rng(6), (70, 36))
    spec = """
        [buffers]
        a = { input = true }
        down = { dtype = "float32", shape = 36, output = true }
        along = { dtype = "int64", shape = 70, output = true }
        [[tasks]]
        for = "t in range(70)"
        body = [{ compute = '''
        down += var(a[:t + 3], axis=0, ddof=t % 2)
        a[:t + 1] -= min(a[:t + 1], axis=1, keepdims=True)
        along[:t] += argmax(a[:t, t // 2:], axis=1)
        ''' }]
    """
    found, down, along = run_spec(tmp_path, spec, {"a": a.copy()}, fold=fold), np.zeros(36), np.zeros(70, int)
    for t in range(70):
        down += a[: t + 3].var(0, "float64", ddof=t % 2)
        a[: t + 1] -= a[: t + 1].min(1, keepdims=True)
        along[:t] += a[:t, t // 2 :].argmax(1)
    np.testing.assert_allclose(found["down"], down, 1e-5)
    np.testing.assert_array_equal(found["along"], along)


@pytest.mark.usefixtures("kernel_shape")
def test_floats_are_accurate_about_a_large_mean_and_the_same_on_every_run(tmp_path):
    a = np.random.default_rng(7).normal(1e6, 1, (100_000, 8)).astype("float32")
    a[0, 0] = 0  # a variance that leaned on the first element would lose the rest
    expressions = [f"{name}({given})" for given in ("a, axis=0", "a[:, 1:]") for name in ("sum", "var")]
    first, second = (results(tmp_path, expressions, {"a": a}) for _ in range(2))
    for text, found, again in zip(expressions, first, second, strict=True):
        np.testing.assert_allclose(found, by_numpy(text, {"a": a.astype("float64")}), 5e-7, err_msg=text)
        assert found.tobytes() == again.tobytes()


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("sum(a, axis=2)", "index-range"),
        ("sum(a, axis=(0, -2))", "index-range"),
        ("sum(a, axis=0.5)", "not-integer"),
        ("argmax(a, axis=(0, 1))", "not-integer"),
        ("sum(a, axis=a)", "not-constant"),
        ("sum(a, keepdims=2)", "wrong-type"),
        ("std(a, ddof=a)", "wrong-type"),
        ("sum(a, ddof=1)", "argument-count"),
        ("mean(a, dtype=int32)", "compute-type"),
        ("nanmax(a[:0], axis=0)", "empty-reduction"),
        ("argmin(a[:0])", "empty-reduction"),
    ],
)
def test_mistakes(tmp_path, value, code):
    buffers = 'buffers = { a = { dtype = "float32", shape = [2, 3], fill = 1 }, r = { output = true } }'
    found = pipeline.check(write_spec(tmp_path, f'{buffers}\ntasks = [{{ compute = "r = {value}" }}]'))
    assert [each.code for each in found if each.severity == "error"] == [code]
