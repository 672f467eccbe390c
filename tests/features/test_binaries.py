"""Programs with no source: binaries from `pipeline build` or a driver, SPIR-V, SPIR and built-in kernels."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import SPECS, choice_of, cli, run_spec, write_spec

import pipeline
from pipeline.ir.binaries import binary_bytes, read_binary
from pipeline.runtime.device.facts import builtin_kernels

MODULES = Path(__file__).with_name("modules")
SCALE = """
buffers.x = { dtype = "float32", input = true }
buffers.y = { like = "x", output = true }
tasks = [{ kernel = "scale", args = { factor = 3 }, global = "x.size" }]
[kernels.scale]
"""
SIGNATURES = '\nsignatures = ["kernel void scale(global const float *x, global float *y, float factor);"]'
X = np.arange(5000, dtype=np.float32)


def scaled(folder, program, device=None):
    return run_spec(folder, SCALE + program, {"x": X}, device=device and choice_of(device))["y"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The binary of a spec whose input is absent, and whose source is then removed."""
    folder = tmp_path_factory.mktemp("built")
    shutil.copy(MODULES / "scale.cl", folder)
    done = cli("build", write_spec(folder, SCALE + 'file = "scale.cl"'), "--out-dir", "bin", cwd=folder)
    assert (done.returncode, done.stdout) == (0, "bin/scale.bin\n"), done.stderr
    (folder / "scale.cl").unlink()
    return folder / "bin/scale.bin"


def test_a_binary_runs_with_no_source(tmp_path, built):
    assert_array_equal(scaled(tmp_path, f'binary = "{built}"'), 3 * X)


def test_a_binary_keeps_its_signatures_for_check(tmp_path, built):
    spec = write_spec(tmp_path, SCALE.replace("float32", "int32") + f'binary = "{built}"')
    assert {problem.code for problem in pipeline.check(spec)} == {"argument-type"}
    parameters = read_binary(built).info.kernels["scale"].parameters
    assert [(each.may_read, each.may_write) for each in parameters[:2]] == [(True, False), (False, True)]


def test_a_binary_keeps_its_structs(tmp_path):
    assert cli("build", SPECS / "bfs.toml", "--out-dir", tmp_path).returncode == 0
    text = (SPECS / "bfs.toml").read_text().replace('file = "../kernels/bfs.cl"', 'binary = "bfs.bin"')
    assert run_spec(tmp_path, text)["hops"].tolist() == [0, 1, 1, 2, 2, 3, 4, -1]


def test_a_failed_build_writes_nothing(tmp_path):
    spec = write_spec(tmp_path, SCALE + f'file = "{MODULES}/scale.cl"\n[kernels.bad]\nsource = "kernel void"')
    assert cli("build", spec, "--out-dir", tmp_path / "bin").returncode == 2
    assert not (tmp_path / "bin").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.read_bytes()[:-1], "is damaged"),
        (lambda path: b"X" + path.read_bytes()[1:], "is damaged"),
        (lambda path: path.read_bytes().replace(b'"may_write": true', b'"may_write":false'), "is damaged"),
        (lambda path: b"", "is damaged"),
        (lambda path: binary_bytes(replace(read_binary(path), device="Voodoo 2")), "built for Voodoo 2, not for"),
        (lambda path: binary_bytes(replace(read_binary(path), driver="0.1")), r"another driver \(0.1\)"),
    ],
)
def test_a_damaged_or_foreign_binary_is_refused(tmp_path, built, spoil, message):
    (tmp_path / "spoilt.bin").write_bytes(spoil(built))
    with pytest.raises(pipeline.SpecError, match=message):
        scaled(tmp_path, 'binary = "spoilt.bin"')


def test_a_drivers_own_binary_runs_with_signatures(tmp_path, built):
    (tmp_path / "raw.bin").write_bytes(read_binary(built).code)
    assert_array_equal(scaled(tmp_path, 'binary = "raw.bin"' + SIGNATURES), 3 * X)
    with pytest.raises(pipeline.SpecError, match="takes 3 arguments, not 4"):
        extra = SCALE.replace("factor = 3", "factor = 3, more = 1") + 'binary = "raw.bin"'
        run_spec(tmp_path, extra + SIGNATURES.replace("factor", "factor, int more"), {"x": X})


@pytest.mark.parametrize("kept", [0, 40, 400])
def test_a_drivers_own_binary_that_is_damaged_cannot_crash_a_run(tmp_path, built, kept):
    (tmp_path / "raw.bin").write_bytes(read_binary(built).code[:kept] + b"\x7f" * 64)
    np.save(tmp_path / "x.npy", X)
    spec = write_spec(tmp_path, SCALE + 'binary = "raw.bin"' + SIGNATURES)
    done = cli("run", spec, "--input", f"x={tmp_path}/x.npy", "--device", "cpu")
    assert done.returncode == 2
    assert "make it again for this device" in done.stderr


def test_spirv(tmp_path, find_device):
    device = find_device("takes SPIR-V", lambda device: "SPIR-V" in device.ask("il_version", ""))
    assert_array_equal(scaled(tmp_path, f'spirv = "{MODULES}/scale.spv"{SIGNATURES}', device), 3 * X)


def test_signatures_are_asked_for_where_the_driver_has_none(tmp_path, find_device):
    device = find_device("is Intel's CPU runtime", lambda device: "Intel" in device.platform and device.type == "cpu")
    with pytest.raises(pipeline.SpecError, match=r'signatures = \["kernel void scale\('):
        scaled(tmp_path, f'spirv = "{MODULES}/scale.spv"', device)


@pytest.mark.parametrize("kept", [4, 600, -4])
def test_spirv_that_is_cut_short(tmp_path, kept):
    (tmp_path / "cut.spv").write_bytes((MODULES / "scale.spv").read_bytes()[:kept])
    with pytest.raises(pipeline.SpecError, match="cut short"):
        scaled(tmp_path, 'spirv = "cut.spv"' + SIGNATURES)


def test_spirv_on_a_device_that_takes_none(tmp_path, find_device):
    device = find_device("lacks SPIR-V", lambda device: not device.ask("il_version"))
    with pytest.raises(pipeline.SpecError, match="does not take SPIR-V"):
        scaled(tmp_path, f'spirv = "{MODULES}/scale.spv"{SIGNATURES}', device)


def test_a_file_that_is_not_spirv(tmp_path):
    with pytest.raises(pipeline.SpecError, match="not a SPIR-V module"):
        scaled(tmp_path, f'spirv = "{MODULES}/scale.bc"{SIGNATURES}')


def test_legacy_spir(tmp_path, find_device):
    device = find_device("takes SPIR", lambda device: "cl_khr_spir" in device.extensions)
    program = f'binary = "{MODULES}/scale.bc"\noptions = ["-x spir", "-spir-std=1.2"]{SIGNATURES}'
    assert_array_equal(scaled(tmp_path, program, device), 3 * X)


BUILTIN = """
kernels.own.builtin = ["pocl.add.i8"]
kernels.own.signatures = ["kernel void pocl_add_i8(global const char *a, global const char *b, global char *c);"]
buffers.a = { dtype = "int8", values = [1, 2, 3, 4] }
buffers.b = { dtype = "int8", values = [10, 20, 30, -40] }
buffers.c = { like = "a", output = true }
tasks = [{ kernel = "pocl_add_i8", global = 4 }]
"""


def test_a_built_in_kernel(tmp_path, find_device):
    device = find_device("has PoCL's built-in kernels", lambda device: "pocl.add.i8" in builtin_kernels(device))
    try:
        found = run_spec(tmp_path, BUILTIN, device=choice_of(device))["c"]
    except pipeline.SpecError as error:
        if "cannot supply them" not in str(error):
            raise
        pytest.skip("this package of PoCL lists built-in kernels that it cannot create")
    assert found.tolist() == [11, 22, 33, -36]


def test_a_built_in_kernel_that_the_device_lacks(tmp_path):
    with pytest.raises(pipeline.SpecError, match='has no built-in kernel "motion"'):
        run_spec(tmp_path, BUILTIN.replace("pocl.add.i8", "motion"))
