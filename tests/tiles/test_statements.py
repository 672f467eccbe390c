"""`compute` on tiles, against NumPy."""

import numpy as np
import pytest

import pipeline

A = np.random.default_rng(0).integers(-50, 50, (23, 31, 37)).astype("float32")
FLAT = np.random.default_rng(1).integers(1, 9, (31, 37)).astype("float32")


def spec(statements, outputs, inputs="a"):
    buffers = [f"{name}.input = true" for name in inputs.split()] + [f"{name}.output = true" for name in outputs]
    return "[buffers]\n" + "\n".join(buffers) + f'\n[[tasks]]\ncompute = """\n{statements}\n"""'


def check(tiled, expressions, inputs, limit):
    names = [f"r{number}" for number in range(len(expressions))]
    statements = "\n".join(f"{name} = {text}" for name, text in zip(names, expressions, strict=True))
    result = tiled(spec(statements, names, " ".join(inputs)), inputs, limit)
    for name, text in zip(names, expressions, strict=True):
        expected = np.atleast_1d(eval(text, vars(np), inputs))
        assert (result[name].dtype, result[name].shape) == (expected.dtype, expected.shape), text
        np.testing.assert_allclose(result[name], expected, rtol=1e-6, atol=1e-6, err_msg=text)
    return result


def test_elementwise_work_takes_one_sweep(tiled):
    expressions = ["a * flat + 1", "a[1:, :, 2:] - a[:-1, :, :-2]", "transpose(a, (2, 0, 1)) > 0"]
    result = check(tiled, expressions, {"a": A, "flat": FLAT}, "200KiB")
    assert result.sweeps == 1


def test_a_slab_that_is_too_large_is_cut_along_more_axes(tiled):
    result = check(tiled, ["a[2:, 1:, 1:] - a[:-2, :-1, :-1]"], {"a": A}, "6KiB")
    assert "axis 0 in" in result.plan and "axis 1 in" in result.plan


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_reductions_join_their_parts(tiled):
    a = A.copy()
    a[7, 3, 5] = a[20, 3, 5] = np.nan
    whole = ["sum(int64(b))", "argmax(b)", "argmin(a)", "max(a)", "nanmin(a)", "nanmean(a)", "std(b, ddof=1)"]
    along = ["mean(b, axis=0)", "argmin(b, axis=1)", "any(b > 48, axis=(0, 2))", "sum(b[2:] * b[:-2], axis=(0, 1))"]
    result = check(tiled, whole + along, {"a": a, "b": A}, "40KiB")
    assert "joined" in result.plan


def test_a_result_of_the_whole_array_takes_a_second_sweep_which_recomputes(tiled):
    result = tiled(spec("b = float64(a) * 2\nc = b - max(b)", "c"), {"a": A}, "100KiB")
    np.testing.assert_array_equal(result["c"], A.astype("float64") * 2 - 2 * A.max())
    assert result.sweeps == 2


def test_a_reduction_along_an_axis_that_stays_whole_needs_no_second_sweep(tiled):
    assert check(tiled, ["a - max(a, axis=-1, keepdims=True)"], {"a": A}, "60KiB").sweeps == 1


def test_steps_flips_and_reshapings_are_read_from_where_the_buffer_is_stored(tiled):
    expressions = ["(a * 2)[::2, ::-3, 1::2]", "a + a[::-1, ::-1, ::-1]", "ravel(a)[5:-5] + 1", "a - a[3, 4, 5]"]
    check(tiled, expressions, {"a": A}, "60KiB")


def test_the_host_rolls_pads_joins_and_repeats_along_axes_that_are_cut(tiled):
    expressions = [
        "roll(a * 2, (3, -4, 5), (0, 1, 2)) + roll(a, 1000)",
        "pad(a, 3, constant_values=7) + pad(a[::-1], 3, 'reflect') + pad(a, 3, 'edge')",
        "concatenate([repeat(a, 2, axis=2), pad(a, ((30, 0), (0, 0), (0, 37)), 'wrap')])",
    ]
    check(tiled, expressions, {"a": A}, "100KiB")


def test_an_index_that_comes_from_data_is_refused_along_a_cut():
    loaded = pipeline.loads(spec("b = ravel(a)[int32(a)]", "b"), memory_limit="60KiB")
    with loaded, pytest.raises(pipeline.SpecError, match="takes elements from far away"):
        loaded.plan({"a": A})


def test_positions_are_true_and_edge_layers_are_set_once(tiled):
    text = """
    buffers.u = { dtype = "int32", shape = [40, 50], fill = "i * 100 + j", output = true }
    tasks = [{ compute = "u[0] = u[1]; u[-1] = -1; u[:, 0] = u[:, 2] + u[:, 1]; u[20, 25] += 7; u[1:] += u[:-1]" }]
    """
    u = np.add.outer(np.arange(40) * 100, np.arange(50))
    u[0], u[-1] = u[1], -1
    u[:, 0] = u[:, 2] + u[:, 1]
    u[20, 25] += 7
    u[1:] += u[:-1].copy()
    np.testing.assert_array_equal(tiled(text, {}, "4KiB")["u"], u)


def test_a_counted_loop_takes_several_passes_on_each_visit(tiled):
    text = """
    [buffers]
    u = { input = true, output = true }
    next = { like = "u" }
    [[tasks]]
    for = "t in range(25)"
    body = [
      { compute = "next[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + t) % 1000" },
      { swap = ["u", "next"] },
    ]
    """
    start = np.random.default_rng(0).integers(0, 1000, (300, 200)).astype("int32")
    u, other = start.copy(), np.zeros_like(start)
    for t in range(25):
        other[1:-1, 1:-1] = (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + t) % 1000
        u, other = other, u
    result = tiled(text, {"u": start}, "200KiB")
    np.testing.assert_array_equal(result["u"], u)
    assert 1 < result.sweeps <= 8


def test_variables_and_small_buffers_pass_from_stage_to_stage(tiled):
    text = """
    buffers = { a.input = true, b.output = true, ramp.output = true }
    [[tasks]]
    compute = "profile = max(a, axis=(1, 2)); ramp = cumsum(profile)"
    [[tasks]]
    let = { last = "ramp[-1]", corner = "a[1, 2, 3]" }
    [[tasks]]
    compute = "b = a + ramp[:, None, None]"
    [[tasks]]
    compute = "b = b * 2 + corner"
    when = "last > 0"
    [[tasks]]
    compute = "b = b * 3"
    when = "last < 0"
    """
    ramp = np.cumsum(A.max(axis=(1, 2)))
    result = tiled(text, {"a": A}, "60KiB")
    np.testing.assert_array_equal(result["ramp"], ramp)
    np.testing.assert_array_equal(result["b"], (A + ramp[:, None, None]) * 2 + A[1, 2, 3])


def test_lines_are_sorted_and_summed_on_tiles_of_the_other_axes(tiled):
    check(tiled, ["median(a, axis=0)", "cumsum(a, axis=1)", "roll(a, 3, axis=2)"], {"a": A}, "100KiB")


def test_random_numbers_and_vectors_are_the_same_as_in_a_whole_run(tiled):
    text = """
    [buffers]
    v = { dtype = "float3", shape = [50, 40], random = { seed = 3 } }
    n = { dtype = "uint16", shape = [50, 40], random = { seed = 4, high = 999 }, output = true }
    w = { like = "v", output = true }
    [[tasks]]
    compute = "w[1:] = v[:-1] * 2; w[..., 1] += n; z = complex64(v[..., 0]) * 1j; w[..., 2] = imag(z)"
    """
    tiled(text, {}, "20KiB").assert_same_as_whole()
