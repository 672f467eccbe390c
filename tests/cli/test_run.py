"""`pipeline run` on an ordinary day."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from support import cli, write_spec

import pipeline

SPEC = """
params = { factor = 2, name = { text = "y" } }
kernels.k.file = "scale.cl"
tasks = [
  { kernel = "scale", global = "x.size" },
  { let = { check = "1 // int(y[0])" } },
]
[buffers]
x = { input = "data/x.npy", dtype = "float32" }
y = { like = "x", output = "out/{name}.npy" }
shown = { values = [1, 2], dtype = "int32", output = true }
"""
KERNEL = """
kernel void scale(global float *x, global float *y, float factor)
{
    y[get_global_id(0)] = factor * x[get_global_id(0)];
}
"""
X = np.array([1, 2, 3, 4], np.float32)


@pytest.fixture
def run(tmp_path):
    """Runs project/spec.toml from the folder above it."""
    write_spec(tmp_path / "project", SPEC, {"scale.cl": KERNEL})
    (tmp_path / "project/data").mkdir()
    np.save(tmp_path / "project/data/x.npy", X)
    return lambda *arguments: cli("run", "project/spec.toml", *arguments, cwd=tmp_path)


def test_results_go_to_standard_output_and_paths_start_at_the_spec(run, tmp_path):
    done = run()
    assert (done.returncode, done.stdout) == (0, "shown = [1, 2]\n")
    assert "wrote project/out/y.npy (float32 [4])\nran 1 launch" in done.stderr
    assert "\x1b" not in done.stderr
    np.testing.assert_array_equal(np.load(tmp_path / "project/out/y.npy"), 2 * X)


def test_paths_on_the_command_line_start_at_the_working_directory(run, tmp_path):
    (tmp_path / "a=b.csv").write_text("5\n6\n")
    done = run("--input", "x=a=b.csv", "--output", "y=here.npy", "--output", "shown=shown.csv", "--out-dir", "unused")
    assert (done.returncode, done.stdout) == (0, "")
    assert np.load(tmp_path / "here.npy").ravel().tolist() == [10, 12]
    assert (tmp_path / "shown.csv").read_text().split() == ["1", "2"]
    assert not (tmp_path / "project/out").exists()
    assert not (tmp_path / "unused").exists()


def test_set_and_out_dir_with_every_optimisation_off(run, tmp_path):
    switches = ("--serial", "--no-fuse", "--no-fold", "--no-reuse", "--no-prune", "--no-tuning")
    done = run("--set", "factor=1.5", "--set", "name=z", "--out-dir", "else where", *switches)
    assert done.returncode == 0
    np.testing.assert_array_equal(np.load(tmp_path / "else where/out/z.npy"), 1.5 * X)


def test_json_is_all_that_standard_output_holds(run):
    result = json.loads(run("--json").stdout)
    assert isinstance(result["device"], str)
    assert result["launches"] == 1
    assert result["transfers"] == {"to_device": 2, "to_host": 3}
    assert result["device_bytes"] >= 2 * X.nbytes
    assert result["seconds"]["build"] > 0
    assert result["seconds"]["run"] > 0
    assert result["outputs"] == {"y": "project/out/y.npy", "shown": [1, 2]}


def test_a_failed_run_has_status_1_and_leaves_earlier_outputs_whole(run, tmp_path):
    earlier = tmp_path / "project/out/y.npy"
    earlier.parent.mkdir()
    earlier.write_bytes(b"earlier")
    done = run("--set", "factor=0", "--json")
    assert (done.returncode, done.stdout) == (1, "")
    assert "project/spec.toml:5:" in done.stderr
    assert earlier.read_bytes() == b"earlier"
    assert os.listdir(earlier.parent) == ["y.npy"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "factr=3"], 'did you mean "factor"'),
        (["--set", "factor"], "--set NAME=VALUE"),
        (["--input", "x=missing.npy"], "missing.npy"),
        (["--output", "nothing=a.npy"], '"nothing"'),
        (["--device", "abacus"], 'no device matches "abacus"'),
        (["--timeout", "0"], "above 0"),
        (["--fast"], "--fast"),
        (["--keep-going"], "--keep-going is for batches"),
    ],
)
def test_a_wrong_command_line_has_status_2(run, tmp_path, arguments, words):
    done = run(*arguments)
    assert (done.returncode, done.stdout) == (2, "")
    assert words in done.stderr
    assert not (tmp_path / "project/out").exists()


def test_a_batch_takes_the_batch_options(tmp_path):
    text = """
    batch.n = [1, 2]
    buffers.a = { dtype = "int32", shape = 1, fill = "10 * n", output = "a{n}.npy" }
    """
    spec = write_spec(tmp_path, text)
    assert cli("run", spec, "--resume", "--keep-going").returncode == 0
    assert [np.load(tmp_path / f"a{n}.npy").item() for n in (1, 2)] == [10, 20]


def test_version():
    done = cli("--version")
    assert (done.returncode, done.stdout) == (0, f"pipeline {pipeline.__version__}\n")


def test_a_kernels_printf_is_not_lost(tmp_path):
    text = """
    kernels.k.source = 'kernel void hello() { printf("hello %d\\n", 42); }'
    tasks = [{ kernel = "hello", global = 1 }]
    """
    assert cli("run", write_spec(tmp_path, text), own_process=True).stdout == "hello 42\n"


@pytest.mark.usefixtures("off_the_gpu")
@pytest.mark.parametrize(("values", "total"), [("range(10 ** 12)", b"/1000000000000"), ("count()", b"/?")])
def test_a_long_run_on_a_terminal_shows_progress_and_gives_the_cursor_back(tmp_path, values, total):
    text = f"""
    buffers.a = {{ dtype = "int32", shape = 1, output = true }}
    tasks = [{{ name = "[endless]", for = "t in {values}", until = "t < 0", body = [{{ compute = "a = a ^ 1" }}] }}]
    """
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "pipeline", "run", write_spec(tmp_path, text), "--timeout", "120"]
    env, seen = {**os.environ, "TERM": "xterm", "COLUMNS": "100"}, b""
    with subprocess.Popen(command, stderr=terminal, stdout=subprocess.PIPE, env=env) as process:
        os.close(terminal)
        with suppress(OSError):  # the end of the text
            while chunk := os.read(screen, 4096):
                if total in (seen := seen + chunk):
                    process.terminate()
        assert process.stdout.read() == b""
    os.close(screen)
    assert process.returncode == 143
    assert b"[endless]" in seen
    assert seen.rindex(b"\x1b[?25h") > seen.rindex(b"\x1b[?25l")
