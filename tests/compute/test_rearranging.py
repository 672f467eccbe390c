"""Reshaping, joining, making and indexing arrays, against NumPy."""

import numpy as np
import pytest
from compute.rearranging import compare, random_case
from compute.reference import DTYPES, EXHAUSTIVE, awkward, check_expressions, check_statements, results
from compute.test_calls import errors_of
from planner.planning import plan_of
from scipy import special
from support import run_spec, write_spec

import pipeline
from pipeline.ir import operations as op

A = np.arange(5 * 19, dtype=np.float32).reshape(5, 19)


@pytest.mark.parametrize("seed", range(200) if EXHAUSTIVE else [0])
def test_random_expressions(tmp_path, kernel_shape, seed):
    compare(tmp_path, *random_case(seed, [*DTYPES, "complex64"], depth=2 + seed % 3))


def test_transposes_of_several_ragged_tiles(tmp_path, kernel_shape):
    shapes = {"a": (67, 131), "b": (131, 67), "c": (9, 3, 41)}
    inputs = {name: np.arange(np.prod(shape), dtype=np.float32).reshape(shape) for name, shape in shapes.items()}
    expressions = ["a.T[::-1] + roll(b, 1, 1) * arange(67)", "uint8(c > 99).T", "c.view('int16').transpose(2, 1, 0)"]
    compare(tmp_path, expressions, inputs)
    check_statements(tmp_path, ["a.T[...] = b + 1"], inputs)


def test_arrays_out_of_numbers(tmp_path):
    expressions = [
        "arange(7) + arange(1) + arange(3)[:, None]",
        "arange(24).reshape(2, 3, 4).T[::-1, 1]",
        "arange(5, -9, -3, dtype='int8')",
        "arange(0.1, 2, 0.3)",
        "arange(3, 3)",
        "linspace(-1, 0.7, 19) * 2",
        "linspace(0, 9, 5, endpoint=False, dtype='int32')",
        "linspace(t, 7, 1) + zeros((2, 3)) + ones(3, a.dtype) + full((2, 1), 2.5)",
        "geomspace(1, 8, 4) * 2",
        "array([[t, a[0, 1]], [3, 4]])",
        "nan_to_num(b, nan=-1, neginf=-2) + zeros_like(b)",
        "nan_to_num(pad(z, 1, constant_values=2j)) * isfinite(z[1]) + isinf(z)[2] + zeros(5, 'complex64')",
    ]
    z = np.complex64([np.nan, 1 + 2j, complex(3, -np.inf)])
    compare(tmp_path, expressions, {"a": A, "z": z, "b": awkward("float32")}, late={"t": 2})


def test_the_other_arguments(tmp_path):
    expressions = [
        "roll(a, (t, at[1]), axis=(0, 1))",
        "roll(a, at, (1, 0))",
        "pad(a[t], (3, 50), mode='reflect')",
        "pad(a[:0], 1, constant_values=(a[1, 1], 2))",
        "concatenate((a, at), axis=None)",
        "diff(a, axis=0, prepend=0, append=a[:2])",
        "moveaxis(squeeze(expand_dims(a, (0, -1)), 0), 0, -1).swapaxes(0, 1).ravel()",
        "(a + 1).reshape(19, 5, order='F').astype('int16')",
        "a[[0, -1], [[2], [at[0]]]]",
        "take(a, at * 50, mode='wrap') + take(a, at, 1)[t]",
        "(a * a[:, :1])[t, (a + 1).shape[0] :]",
        "a[None, 1, ..., at]",
    ]
    compare(tmp_path, expressions, {"a": A, "at": np.int32([3, -7])}, late={"t": 2})


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"] if EXHAUSTIVE else ["float32"])
def test_functions_of_each_element(tmp_path, dtype):
    names = ["log10", "log1p", "expm1", "arcsin", "arccos", "arctan", "sinh", "cosh", "sign", "isinf", "isfinite"]
    a = awkward(dtype)
    expressions = [*(f"{name}(a)" for name in names), "minimum(a, a[::-1])", "maximum(1, a)", "sign(n) * isfinite(n)"]
    check_expressions(tmp_path, expressions, {"a": a, "n": awkward("int16")})
    (found,) = results(tmp_path, ["erf(a)"], {"a": a})
    np.testing.assert_allclose(found, special.erf(a.astype(float)), rtol=2e-6, atol=1e-37)


def test_a_gather_sees_the_statements_before_it_and_none_after(tmp_path):
    """Each of these would be wrong if a gather counted as a read of the work-item's own element."""
    inputs = {"a": np.arange(3001, dtype=np.int32), "b": np.zeros(3001, np.int32), "c": np.zeros(3001, np.int32)}
    inputs["order"] = np.random.default_rng(0).permutation(3001)
    statements = ["b = a * 2", "c = b[order]", "b = a + 1", "a = a[order]", "b = roll(b, 1000) + c", "c = flip(c)"]
    check_statements(tmp_path, statements, inputs)


@pytest.mark.parametrize("options", [{}, {"fold": False}])
def test_a_loop_of_rolls_beside_a_kernel(tmp_path, options):
    spec = """
    kernels.k.source = "kernel void bump(global int *new) { new[get_global_id(0)] += get_global_id(0); }"
    buffers = { old = { input = true, output = true }, new = { like = "old" } }
    [[tasks]]
    for = "t in range(9)"
    body = [{ compute = "new = roll(old, 1) - roll(old, -2)" }, { kernel = "bump", global = 67 },
            { compute = "old = pad(new, (1, 0), 'edge')[:-1]" }]
    """
    found, old = run_spec(tmp_path, spec, {"old": np.arange(67, dtype=np.int32)}, **options), np.arange(67)
    for _ in range(9):
        old = np.pad(np.roll(old, 1) - np.roll(old, -2) + np.arange(67), (1, 0), "edge")[:-1]
    np.testing.assert_array_equal(found["old"], old)


@pytest.mark.parametrize(
    "statements",
    [
        "b = a.T.reshape(4, 4, 2, 8)[..., None, ::-1] * 2",
        "c = roll(a + 1, 3, 0) - pad(a, 1, 'edge')[2:, :-2]; b = c * c",
        "b = sqrt(concatenate([a * 2, stack([a[0], arange(16)])]))",
        "b = a.ravel()[uint8(a)] + 1",
    ],
)
def test_it_takes_one_launch_and_no_copy(tmp_path, statements):
    buffers = {"a": {"input": True, "dtype": "float32", "shape": [16, 16]}, "b": {"output": True}}
    plan = plan_of(tmp_path, {"buffers": buffers, "tasks": [{"compute": statements}]})
    assert [type(step.operation) for step in plan.steps] == [op.Upload, op.Launch, op.Download]


def test_a_view_of_another_shape_can_be_assigned_to(tmp_path):
    spec = "buffers.a = { input = true, output = true }\ntasks = [{ compute = 'a.T[1] = 0; a.reshape(-1)[::7] = -1' }]"
    wanted = A.copy()
    wanted.T[1], wanted.reshape(-1)[::7] = 0, -1
    np.testing.assert_array_equal(run_spec(tmp_path, spec, {"a": A})["a"], wanted)


@pytest.mark.parametrize("wrong", [19, -20, 2**40 + 1, -(2**63)])
def test_an_index_out_of_range_fails_the_run_on_its_line(tmp_path, wrong):
    spec = "[buffers]\na.input = true\nat.input = true\nb.output = true\n"
    spec += "[[tasks]]\ncompute = '''\nc = a\nb = c[:, at]\n'''"
    with pytest.raises(pipeline.PipelineError, match=r'(?s)toml:8:.*outside "c", which has 19 .* "b = c\[:, at\]"'):
        run_spec(tmp_path, spec, {"a": A, "at": np.int64([0, -19, wrong, 18])})


def test_an_absent_input_is_no_mistake(tmp_path):
    statements = "b = a[x]; c = b + a[:, :2]; d = pad(x.T, 1)[a]; e = stack([x, a]) + roll(a, x[0]).reshape(x.shape)"
    spec = f"tasks = [{{ compute = '{statements}' }}]\n[buffers]\na.values = [[1, 2, 3]]\n"
    spec += "x = { input = 'absent.npy', dtype = 'int32' }"
    assert [found for found in pipeline.check(write_spec(tmp_path, spec)) if found.severity == "error"] == []


@pytest.mark.parametrize(
    ("statement", "code", "words"),
    [
        ("b = a[a > 0]", "index-kind", "where(mask"),
        ("a[a > 0] = 0", "index-kind", "where(mask"),
        ("b = a[a / 2]", "index-kind", "int32(x)"),
        ("b = a[: argmax(a)]", "index-kind", "bound of a slice"),
        ("b = a[[0, 2]]", "index-range", "index 2 is outside"),
        ("b = a[[0, 1], [0, 1, 2]]", "broadcast", "do not broadcast"),
        ("a[a[0]] = 1", "compute-target", "bincount"),
        ("a.T.reshape(6)[0] = 1", "compute-target", "not a view"),
        ("b = a.reshape(4, -1)", "broadcast", "product is 6"),
        ("b = a.transpose(0, 0)", "index-range", "twice"),
        ("b = flip(a, 2)", "index-range", "from -2 to 1"),
        ("b = pad(a, 1, 'mean')", "value-range", "reflect"),
        ("b = pad(a, -1)", "value-range", "0 or more"),
        ("b = pad(a, (1, 2, 3))", "broadcast", "(before, after)"),
        ("b = roll(a, 0.5)", "not-integer", "whole number"),
        ("b = concatenate([a, a.T])", "broadcast", "cannot be joined"),
        ("b = concatenate(a, a)", "not-constant", "axis"),
        ("b = stack([])", "argument-count", "no arrays"),
        ("b = zeros(2, 3)", "value-range", "dtype"),
        ("b = arange(10**15)", "limit", "smaller"),
        ("b = np.max(a, 0)", "unknown-name", "axis="),
        ("b = einsum('ij->j', a)", "unknown-function", "sum"),
        ("b = a.nonzero()", "unknown-attribute", "where"),
    ],
)
def test_a_mistake_names_the_nearest_way(tmp_path, statement, code, words):
    (found,) = errors_of(tmp_path, statement)
    assert found.code == code
    assert words in f"{found.message} {found.help}"
