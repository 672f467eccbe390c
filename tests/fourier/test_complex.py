"""Complex buffers and statements, against NumPy."""

import json

import numpy as np
import pytest
import tifffile
from compute.reference import pretend, results
from support import cli_in_process, run_spec, write_spec

import pipeline

_NUMPY = vars(np).copy()
_UNDEFINED = ["z < 1", "x > 1j", "max(z)", "std(z)", "z // 2", "sin(z)", "round(z)", "clip(z, 0, 1)", "float32(z)"]


def numbers(shape, dtype, seed=0):
    real, imag = np.random.default_rng(seed).normal(size=(2, *shape))
    return (real + 1j * imag).astype(dtype)


def errors_of(folder, spec):
    return [found for found in pipeline.check(write_spec(folder, spec)) if found.severity == "error"]


@pytest.mark.parametrize(("dtype", "is_cpu"), [("complex64", False), ("complex128", True)])
def test_statements_give_numpys_types_and_values(tmp_path, monkeypatch, dtype, is_cpu):
    pretend(monkeypatch, is_cpu=is_cpu)
    arrays = {
        "z": numbers((3, 7), dtype),
        "w": numbers((7,), dtype, 1),
        "x": np.linspace(-2, 2, 7, dtype="float32"),
        "n": np.arange(7, dtype="int32"),
    }
    values = [
        "z + w", "z - x", "-z * w", "z / w", "2 / z", "z * (1 - 2j)", "x * 1j", "n * 1j", "z + n", "z ** 2", "z ** -3",
        "z ** 0.5", "z ** w", "2 ** z", "z == z[0]", "z != w", "where(x > 0, z, 1j)", "where(z, x, 5)", "real(z)",
        "z.imag", "imag(x)", "conj(z)", "z.conj()", "angle(z)", "angle(x, deg=True)", "abs(z)", "exp(z)",
        "exp(2j * pi * x)", "sqrt(z)", "log(z)", "complex64(n)", "complex128(z)", "z[::-1, ::2] * 2",
        "z * [1, 1j, -1, -1j, 0, 1, 2]", "sum(z * w)", "mean(z)", "any(z)", "isnan(z)", "z.sum(axis=0)",
        "mean(z, -1, keepdims=True)", "cumsum(z, axis=1)",
        "z * z[:, :1]",
    ]  # fmt: skip
    values = values if dtype == "complex64" else values[::4]
    for value, found in zip(values, results(tmp_path, values, arrays), strict=True):
        expected = np.atleast_1d(eval(value, _NUMPY, dict(arrays)))
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), value
        tolerance = 2e-6 if "float32" in (found.real.dtype, arrays["z"].real.dtype) else 1e-14
        np.testing.assert_allclose(found, expected, rtol=tolerance, atol=tolerance, err_msg=value)


def test_zeros_cuts_and_extremes(tmp_path):
    edges = [0, complex(-4, 0), complex(-4, -0.0), 3e37 + 3e37j, 1e-30 - 1e-30j, complex(np.nan, 1), 1j, 100]
    arrays = {"z": np.array(edges, "complex64")}
    values = ["sqrt(z)", "abs(z)", "angle(z)", "z / z", "(1 + 1j) / z", "z ** 0", "z ** 1.5 == 0", "isnan(z)"]
    with np.errstate(all="ignore"):
        for value, found in zip(values, results(tmp_path, values, arrays), strict=True):
            expected = eval(value, _NUMPY, dict(arrays))
            for part in (np.real, np.imag):
                np.testing.assert_allclose(part(found), part(expected), rtol=1e-6, atol=1e-37, err_msg=value)


@pytest.mark.parametrize("is_cpu", [True, False])
def test_a_loop_updates_in_place_with_a_number_of_its_index(tmp_path, monkeypatch, is_cpu):
    pretend(monkeypatch, is_cpu=is_cpu)
    spec = """
        buffers.z = { input = true, output = true }
        [[tasks]]
        for = "t in range(40)"
        body = [{ compute = "z[1:] *= 1 + 0.01j * t\\nz[0] *= exp(1j * t)\\nz[1:] = conj(z[1:])" }]
    """
    expected = numbers((9,), "complex64")
    found = run_spec(tmp_path, spec, {"z": expected.copy()})["z"]
    for t in range(40):
        expected[1:] = np.conj(expected[1:] * (1 + 0.01j * t))
        expected[0] *= np.exp(1j * t)
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_kernels_take_vectors_and_pyopencls_structs(tmp_path):
    spec = """
        kernels.k.source = '''
        #include <pyopencl-complex.h>
        kernel void swap(global float2 *z) { z[get_global_id(0)] = z[get_global_id(0)].yx; }
        kernel void square(global cfloat_t *z) { int i = get_global_id(0); z[i] = cfloat_mul(z[i], z[i]); }
        kernel void halve(global double2 *w) { w[get_global_id(0)] /= 2; }
        '''
        buffers = { z = { input = true, output = true }, w = { output = true } }
        tasks = [
          { kernel = "swap", global = "z.size" }, { compute = "z += 1j" }, { kernel = "square", global = "z.size" },
          { compute = "w = complex128(z)" }, { kernel = "halve", global = "z.size" },
        ]
    """
    z = numbers((5000,), "complex64")
    found = run_spec(tmp_path, spec, {"z": z})
    np.testing.assert_allclose(found["w"], (z.imag + 1j * z.real + 1j) ** 2 / 2, rtol=1e-5)


def test_files_first_contents_expectations_and_debugging(tmp_path):
    z = numbers((2, 3), "complex128")
    np.save(tmp_path / "z.npy", z)
    spec = """
        [buffers]
        z = { input = "z.npy", dtype = "complex64" }
        ramp = { dtype = "complex64", shape = 3, fill = "1 + 1j * i", expect = { equals = "[1, 1 + 1j, 1 + 2j]" } }
        listed = { like = "ramp", values = [1, 2, 3] }
        two = { like = "ramp", dtype = "{ramp.dtype}", fill = 2 }
        noise = { dtype = "complex128", shape = 500, random = { seed = 1, std = 2 }, output = "noise.npy" }
        out = { output = "out.npy", expect = { equals = "z * ramp + listed * 2 + OFF" } }
        tif = { output = "out.tif" }
        [[tasks]]
        compute = "out = z * ramp + listed * two\\ntif = out"
    """
    write_spec(tmp_path, spec.replace("OFF", "0"))
    for command in ("run", "test", "plan"):
        done = cli_in_process([command, "spec.toml"], tmp_path)
        assert done.returncode == 0, done.stdout + done.stderr
    np.testing.assert_allclose(np.load(tmp_path / "out.npy"), z * [1, 1 + 1j, 1 + 2j] + [2, 4, 6], rtol=1e-6)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), np.load(tmp_path / "out.npy"))
    assert 1.8 < np.load(tmp_path / "noise.npy").imag.std() < 2.2
    debugged = cli_in_process(["debug", "spec.toml", "--json", "--dump", "dump"], tmp_path)
    assert "out" in [step["buffer"] for step in json.loads(debugged.stdout)["steps"]]
    write_spec(tmp_path, spec.replace("OFF", "0.001j"))
    assert "6 of 6 elements" in "".join(map(str, vars(cli_in_process(["test", "spec.toml"], tmp_path)).values()))


def test_an_input_loses_no_imaginary_part(tmp_path):
    with pytest.raises(pipeline.PipelineError, match="cannot be converted to float32"):
        run_spec(tmp_path, "buffers.a = { input = true, output = true, dtype = 'float32' }", {"a": np.ones(2) * 1j})


def test_a_device_without_double_works_in_complex64(tmp_path, monkeypatch):
    pretend(monkeypatch, has_double=False)
    with pytest.warns(UserWarning, match="no double"):
        (found,) = results(tmp_path, ["exp(1j * n)"], {"n": np.arange(5, dtype="int32")})
    assert found.dtype == "complex64"
    np.testing.assert_allclose(found, np.exp(1j * np.arange(5)), rtol=1e-6)


@pytest.mark.parametrize(
    ("rest", "code"),
    [
        *((f"tasks = [{{ compute = 'b = {value}' }}]", "compute-type") for value in _UNDEFINED),
        ("tasks = [{ compute = 'x = z' }]", "compute-cast"),
        ("tasks = [{ compute = 'x = 1j' }]", "compute-cast"),
        ("tasks = [{ let = { a = 'z[0]' } }]", "array-on-host"),
        ("tasks = [{ use = 'std:gaussian', args = { src = 'z', dst = 'b' } }]", "argument-type"),
        ("buffers.b = { like = 'z', output = 'b.csv' }", "output-format"),
        ("buffers.b = { like = 'z', output = 'b.png' }", "output-format"),
        (
            "kernels.k.source = 'kernel void f(global int2 *z) {}'\ntasks = [{ kernel = 'f', global = 1 }]",
            "argument-type",
        ),
    ],
)
def test_what_has_no_complex_meaning_is_refused(tmp_path, rest, code):
    buffers = "buffers.z = { dtype = 'complex64', values = [1] }\nbuffers.x = { dtype = 'float', values = [1] }\n"
    (found,) = errors_of(tmp_path, buffers + rest)
    assert found.code == code and "complex" in found.message
