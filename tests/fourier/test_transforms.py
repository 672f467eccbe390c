"""The transforms against NumPy in double precision. Each length is a build, so the cases share as many as they can."""

import json
from math import prod

import numpy as np
import pytest
from compute.reference import pretend, results
from planner.invariants import verify_generated
from support import cli_in_process, working_devices, write_spec

import pipeline
from pipeline.frontend.resolve.compute.fourier import passes, programs
from pipeline.frontend.resolve.compute.fourier.sizing import Tiling, fast_length, has_small_primes
from pipeline.ir.target import Target

_NUMPY = vars(np) | vars(np.fft)


@pytest.fixture(autouse=True)
def verified_kernels(monkeypatch):
    monkeypatch.setattr(passes, "program_of", lambda *parts: verify_generated(programs.program_of(*parts)))


def noise(dtype, *shape):
    real, imag = np.random.default_rng(prod(shape)).normal(size=(2, *shape)) * 20
    return (real + 1j * imag if "complex" in dtype else real).astype(dtype)


def check_values(folder, values, arrays, **options):
    precise = {name: array.astype(np.result_type(array, float)) for name, array in arrays.items()}
    for value, found in zip(values, results(folder, values, arrays, **options), strict=True):
        expected = eval(value, _NUMPY, precise)
        assert (found.dtype, found.shape) == (eval(value, _NUMPY, dict(arrays)).dtype, expected.shape), value
        assert np.linalg.norm(found - expected) <= 5 * np.finfo(found.dtype).eps * np.linalg.norm(expected), value


def test_arguments_mean_what_they_do_in_numpy(tmp_path):
    arrays = {
        "z": noise("complex64", 6, 6),
        "x": noise("float32", 6, 12),
        "n": noise("int16", 6),
        "w": noise("complex64", 6),
    }
    values = [
        "fft(z)", "ifft(z, axis=0)", "fft(z, None, -2, 'ortho')", "fft2(z, norm='forward')", "ifft2(z)", "fftn(z)",
        "ifftn(z, axes=[0], norm='forward')", "rfft(x)", "rfftn(x, norm='ortho')", "irfftn(rfft2(x))",
        "fft(x + 0j, n=6)", "fft(z[::-1, ::-1])", "fft(z[1:3] + 1)", "fft(z[:, :0], n=6)", "fft(z[:0])",
        "fft(z[:, :1])", "fftn(z[:4, :5], s=(6, 6), axes=(0, 1))", "ifft(z * w)", "ifft(conj(w) * z)", "fft(n)",
        "fftn(z, s=[-1], axes=[0])",
    ]  # fmt: skip
    check_values(tmp_path, values, arrays)


def test_frequencies_and_shifts(tmp_path):
    values = ["fftfreq(6)", "fftfreq(7, d=0.1)", "rfftfreq(7)", "rfftfreq(6, 2)", "fftfreq(1)"]
    values += ["fftshift(z)", "ifftshift(z)", "fftshift(z, axes=-1)", "ifftshift(real(z) + 1, [0])"]
    check_values(tmp_path, values, {"z": noise("complex64", 5, 6)})


def test_the_kernels_for_a_cpu(tmp_path, monkeypatch):
    """With so little local memory, 35 points take two passes."""
    pretend(monkeypatch, is_cpu=True, cuts_loops_short=False, local_mem_size=4096)
    arrays = {"z": noise("complex64", 11, 37), "x": noise("float32", 21, 3), "d": noise("complex128", 2, 13)}
    values = ["ifft(z[:, :35])", "irfft(z, n=37)", "rfft(x, 24, 0)", "irfft(d, axis=0, n=8)", "rfft(x[:, 0])"]
    check_values(tmp_path, values, arrays)


def simulator():
    found = [device.name for device in working_devices() if device.is_simulator]
    return found[0] if found else None


@pytest.mark.parametrize("seed", range(3))
def test_the_kernels_for_a_gpu_on_random_shapes(tmp_path, monkeypatch, seed):
    """A simulator builds them quickly. Small groups make short lines take several passes."""
    pretend(monkeypatch, is_cpu=False, local_mem_size=48 << 10, max_work_group_size=(256, 8, 1)[seed])
    random, arrays, values = np.random.default_rng(seed), {}, []
    for number, name in enumerate(["fft", "ifft", "rfft", "irfft", "rfft", "irfft"]):
        length = int(random.choice([2, 7, 24, 37, 62, 90, 128, 143, 200, 256]))
        shape = [int(size) for size in random.choice([1, 2, 5], random.integers(3))]
        shape.insert(axis := int(random.integers(len(shape) + 1)), length)
        dtype = (("complex64", "complex128"), ("float32", "float64"))[name == "rfft"][int(random.random() < 0.3)]
        arrays[f"a{number}"] = noise(dtype, *shape)
        values.append(f"{name}(a{number}, {random.choice([None, length, length + 3])}, {axis - len(shape)})")
    check_values(tmp_path, values, arrays, device=simulator())


def test_a_loop_over_frames_waits_for_nothing_and_copies_nothing(tmp_path):
    spec = """
        buffers = { z = { input = "z.npy" }, total = { like = "z", shape = [6, 6], output = "total.npy" } }
        tasks = [{ for = "t in range(3)", body = [{ compute = "total = fft2(total + fft(z[t]), norm='ortho')" }] }]
    """
    np.save(tmp_path / "z.npy", z := noise("complex64", 3, 6, 6))
    done = cli_in_process(["run", str(write_spec(tmp_path, spec)), "--json", "--no-fold"], tmp_path)
    expected = 0
    for frame in z:
        expected = np.fft.fft2(expected + np.fft.fft(frame), norm="ortho")
    np.testing.assert_allclose(np.load(tmp_path / "total.npy"), expected, atol=1e-3)
    assert json.loads(done.stdout)["launches"] == 3 * 4


def test_a_nan_spoils_only_its_own_line(tmp_path):
    x = noise("float32", 6, 12)
    x[2, 5] = np.nan
    (found,) = results(tmp_path, ["rfft(x)"], {"x": x})
    assert np.isnan(found).any(axis=1).tolist() == [row == 2 for row in range(6)]


def test_integers_take_single_precision_where_there_is_no_double(tmp_path, monkeypatch):
    pretend(monkeypatch, has_double=False)
    with pytest.warns(UserWarning, match="no double"):
        (found,) = results(tmp_path, ["rfft(n)"], {"n": (n := noise("int16", 6, 12))})
    assert found.dtype == "complex64"
    np.testing.assert_allclose(found, np.fft.rfft(n), atol=1e-4)


@pytest.mark.parametrize("itemsize", [8, 16])
@pytest.mark.parametrize(("local", "items"), [(48 << 10, 1024), (32 << 10, 256), (2 << 10, 24)])
def test_every_tile_fits_its_device(itemsize, local, items):
    tiling = Tiling(Target(local_mem_size=local, max_work_group_size=items), itemsize)
    for whole in filter(has_small_primes, [*range(1, 1100), *range(1100, 9000, 4), 2**31, 31**4]):
        for is_strided in (False, True):
            lengths = tiling.passes(whole, is_strided)
            assert prod(lengths) == whole
            for length in lengths:
                tile = tiling.tile(length, is_strided or len(lengths) > 1, is_strided)
                assert prod(tiling.radices(length)) == length and tile.lines * tile.items <= items
                assert tile.lines * tile.pitch * itemsize <= local


def test_a_fast_length_is_the_next_one():
    smooth = [length for length in range(1, 600) if has_small_primes(length, 5)]
    assert all(fast_length(least) == min(one for one in smooth if one >= least) for least in range(1, 500))


@pytest.mark.parametrize(
    ("value", "code"),
    [
        ("rfft(z)", "compute-type"),
        ("fft(z, n=0)", "value-range"),
        ("fft(z, n=-1)", "value-range"),
        ("fft(z[:, :0])", "value-range"),
        ("irfft(z[:, :1])", "value-range"),
        ("fft(z, norm='unit')", "value-range"),
        ("fft(z, axis=2)", "index-range"),
        ("fft2(z[0])", "index-range"),
        ("fftn(z, axes=[0, 0])", "index-range"),
        ("fftn(z, [4, 4], [0])", "argument-count"),
        ("fft(z[:, :t])", "not-constant"),
        ("fft(z, t)", "not-constant"),
    ],
)
def test_a_wrong_call_is_explained(tmp_path, value, code):
    spec = f"""
        buffers.z = {{ dtype = "complex64", shape = [2, 3], fill = 1 }}
        tasks = [{{ for = "t in [2, 3]", body = [{{ compute = "b = {value}" }}] }}]
    """
    assert [found.code for found in pipeline.check(write_spec(tmp_path, spec)) if found.severity == "error"] == [code]


def test_check_needs_no_input_and_makes_no_table(tmp_path):
    spec = """
        buffers = { a = { input = true }, b = { dtype = "complex64", shape = 1000000007, fill = 1 }, c.output = true }
        tasks = [{ compute = "c = sum(fft(b)) + sum(rfft2(a))" }]
    """
    assert not [found for found in pipeline.check(write_spec(tmp_path, spec)) if found.severity == "error"]
