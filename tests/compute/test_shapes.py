"""Broadcasting, slices, elements, views, vectors, and how buffers start."""

import numpy as np
import pytest
from compute.reference import check_expressions, check_statements
from support import run_spec

import pipeline


def numbers(*shape, dtype="int32"):
    return np.random.default_rng(shape).integers(0, 100, shape).astype(dtype)


@pytest.mark.usefixtures("kernel_shape")
def test_broadcasting_and_slices(tmp_path):
    inputs = {"cube": numbers(3, 5, 20), "plane": numbers(5, 20), "row": numbers(20), "column": numbers(5, 1)}
    expressions = [
        *("cube + plane", "cube * row", "cube - column", "cube[::-1] + cube[0, 0, 0]", "cube[1] + plane[None][0]"),
        *("row + column", "plane * column[:, 0][:, None]", "plane[::-1, ::-1] + row", "plane + cube[-1, ..., 3:4]"),
        *("plane[1:-1, 2:] + plane[:-2, 1:-1] + plane[2:, :-2]", "row[17:2:-3] + plane[:, 7]", "row[-100:100]"),
    ]
    check_expressions(tmp_path, expressions, inputs)


@pytest.mark.usefixtures("kernel_shape")
def test_sizes_around_the_vector_width_and_the_group(tmp_path):
    sizes = [0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 33, 1023, 1024, 1025, 4097]
    inputs = {"a": numbers(5000), **{f"b{size}": numbers(size + 2) for size in sizes}}
    check_statements(tmp_path, [f"b{size}[1:-1] = a[:{size}] + 2" for size in sizes], inputs)


def test_overlapping_assignments_read_before_they_write(tmp_path):
    inputs = {name: numbers(3000) + number for number, name in enumerate("abcd")} | {"m": numbers(9, 9)}
    statements = ["a[1:] = a[:-1]", "a[:-1] = a[1:] + a[:-1]", "b = b[::-1]", "c = c - c[0]", "d[::2] = d[1::2]"]
    statements += ["m = m + m[4]", "m[:, 0] = m[0]", "c[5] = c[6]", "d[0] = sum(d)", "b = b - min(b)"]
    check_statements(tmp_path, statements, inputs)


@pytest.mark.usefixtures("kernel_shape")
def test_late_bounds(tmp_path):
    inputs = {name: numbers(40) + number for number, name in enumerate("abcdef")} | {"m": numbers(6, 40)}
    statements = [
        *("a[:t] = b[-t:]", "b[t:] = b[:-t]", "c[t:t] = 9", "c[t] = t", "c[-t] = a[t + 1]", "m[t] = m[t - 1] + a"),
        *("d[:t] = a[one : one + 1]", "e[t::-1] = a[: t + 1]", "f[a[0] % 7] = sum(b[:t])", "m[:t, :t] = a[:t]"),
    ]
    check_statements(tmp_path, statements, inputs, late={"t": 5, "one": 1})


@pytest.mark.parametrize(
    ("statement", "code"),
    [("a[:t] = a[:3]", "broadcast"), ("a[t * 2] = 1", "index-range"), ("a = min(a[t:t])", "empty-reduction")],
)
def test_late_mistakes_fail_the_run(tmp_path, statement, code):
    spec = f"""
        [buffers]
        a = {{ dtype = "int32", shape = 8, fill = 5, output = true }}
        [[tasks]]
        let = {{ t = "a[0]" }}
        [[tasks]]
        compute = "{statement}"
    """
    with pytest.raises(pipeline.RunError, match=code):
        run_spec(tmp_path, spec)


def test_views_of_another_type(tmp_path):
    inputs = {"f": numbers(4, 6, dtype="float32"), "g": numbers(4, 6, dtype="float32"), "u": numbers(4, 24, dtype="u1")}
    statements = ["g.view('uint32')[:] = f.view('uint32') ^ 2147483648", "u = g.view('uint8') + f.view('uint8')"]
    statements += ["f.view('int32')[:] = f.view('int32') + 1", "g[1].view('uint64')[1:] = u[2].view('uint64')[:2]"]
    check_statements(tmp_path, statements, inputs)


def test_a_value_is_cast_to_its_target(tmp_path):
    inputs = {name: numbers(21, dtype=name[1:]) for name in ("xint64", "xuint8", "xfloat16", "xbool", "xfloat64")}
    statements = ["xuint8 = xint64 * -3", "xfloat16 = xfloat64 / 7", "xbool = xfloat64 - 50", "xfloat64 = xfloat16"]
    check_statements(tmp_path, statements, inputs)


def test_empty_arrays(tmp_path):
    inputs = {"none": numbers(0), "flat": numbers(3, 0, dtype="float32"), "a": numbers(3, 1)}
    expressions = ["none + 1", "flat * a", "a[2:1]", "sum(none)", "sum(flat)", "any(none)", "all(flat)"]
    check_expressions(tmp_path, expressions, inputs)


@pytest.mark.usefixtures("kernel_shape")
def test_vector_buffers_have_their_host_shape(tmp_path):
    spec = """
        [buffers]
        p = { input = true, dtype = "float3" }
        q = { input = true, dtype = "float4", output = true }
        moved = { like = "p", output = true }
        copy = { output = true }
        lanes = { output = true }
        total = { output = true }
        [[tasks]]
        compute = '''
        moved[1:] = p[:-1] * [1, 2, 3] + q[1:, :3]
        copy = p
        lanes = p[:, 2] + q[..., 3]
        total = sum(p + 1)
        q[2] = q[3, 0]
        '''
    """
    p, q = numbers(11, 3, dtype="float32"), numbers(11, 4, dtype="float32")
    found = run_spec(tmp_path, spec, {"p": p, "q": q})
    np.testing.assert_array_equal(found["moved"], np.vstack([[0, 0, 0], p[:-1] * [1, 2, 3] + q[1:, :3]]))
    np.testing.assert_array_equal(found["copy"], p, strict=True)
    np.testing.assert_array_equal(found["lanes"], p[:, 2] + q[:, 3], strict=True)
    assert found["total"].tolist() == [(p + 1).sum()]
    q[2] = q[3, 0]
    np.testing.assert_array_equal(found["q"], q)


def test_fill_values_and_random(tmp_path):
    spec = """
        [buffers]
        grid = { dtype = "int32", shape = [3, 4, 19], fill = "i * 10000 + j * 100 + k", output = true }
        disc = { dtype = "float32", shape = [9, 9], fill = "where(hypot(i - 4, j - 4) < 3, 100, 0.5)", output = true }
        points = { dtype = "float3", shape = 5, fill = "i", output = true }
        minus = { dtype = "half", shape = 3, fill = -0.0, output = true }
        flags = { dtype = "bool", shape = 5, fill = "i % 2 == 0", output = true }
        nested = { dtype = "int16", values = [[1, -2], [3, 4]], output = true }
        flat = { dtype = "float64", shape = [2, 2], values = [0.1, 2, 3, 4], output = true }
        uniform = { dtype = "float32", shape = [2, 5], random = { seed = 1, low = -1, high = 3 }, output = true }
        whole = { dtype = "uint8", shape = 9, random = { seed = 2, low = 3, high = 256 }, output = true }
        normal = { dtype = "float64", shape = 7, random = { seed = 3, mean = 5, std = 2 }, output = true }
        zeros = { dtype = "uint64", shape = 3, output = true }
    """
    rng = np.random.default_rng
    i, j, k = np.indices((3, 4, 19))
    wanted = {
        "grid": (i * 10000 + j * 100 + k).astype("int32"),
        "disc": np.where(np.hypot(*(np.indices((9, 9)) - 4)) < 3, 100, 0.5).astype("float32"),
        "points": np.indices((5, 3))[0].astype("float32"),
        "minus": np.full(3, -0.0, "float16"),
        "flags": np.arange(5) % 2 == 0,
        "nested": np.array([[1, -2], [3, 4]], "int16"),
        "flat": np.array([[0.1, 2], [3, 4]]),
        "uniform": rng(1).uniform(-1, 3, (2, 5)).astype("float32"),
        "whole": rng(2).integers(3, 256, 9).astype("uint8"),
        "normal": rng(3).normal(5, 2, 7),
        "zeros": np.zeros(3, "uint64"),
    }
    found = run_spec(tmp_path, spec)
    for name, array in wanted.items():
        np.testing.assert_array_equal(found[name], array, name, strict=True)
    assert np.signbit(found["minus"]).all()


def test_fusing_changes_no_bit(tmp_path):
    """Each former boundary keeps its cast: to half, to a narrow integer, and to bool."""
    spec = """
        [buffers]
        a = { input = true }
        h = { dtype = "half", shape = "a.shape" }
        n = { dtype = "int8", shape = "a.shape" }
        b = { dtype = "bool", shape = "a.shape" }
        r = { output = true }
        [[tasks]]
        compute = '''
        h = a * 1.1
        n = int32(a * 100)
        b = n & 4
        t = a * h
        r = t + n + b
        '''
    """
    a = np.random.default_rng(0).normal(0, 9, 1001).astype("float32")
    n = (a * 100).astype("int32").astype("int8")
    wanted = a * (a * 1.1).astype("float16") + n + (n & 4).astype(bool)
    for fuse in (True, False):
        np.testing.assert_array_equal(run_spec(tmp_path, spec, {"a": a}, fuse=fuse)["r"], wanted, strict=True)
