"""A path on the command line or from Python means what the same text means in the spec."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from support import cli, write_spec

import pipeline
from pipeline.frontend.resolve import Request, resolve

DOUBLE = """
    params.sigma = 1.5
    buffers.x = { input = "x.npy" }
    buffers.y = { like = "x", output = "y.npy" }
    tasks = [{ compute = "y = x * sigma" }]
"""
SWEEP = DOUBLE.replace("params.sigma = 1.5", "batch.sigma = [1, 2]")


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", np.float32([2, 4]))


def resolved(text=DOUBLE, **request):
    return resolve(write_spec(Path(), text), Request(**request))


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("y_{sigma}.npy", "y_1.5.npy"),
        ("{sigma / 2:.3f}/y.npy", "0.750/y.npy"),
        ("y_{x.size}.npy", "y_2.npy"),
        ("y.npz::at {sigma}", "y.npz::at 1.5"),
        ("y_{{sigma}}.npy", "y_{sigma}.npy"),
    ],
)
def test_an_output_is_filled_as_in_the_spec(text, meant):
    for outcome in (resolved(outputs={"y": text}), resolved(DOUBLE.replace("y.npy", text))):
        assert (str(outcome.complete().outputs["y"].path), outcome.warnings) == (meant, [])


@pytest.mark.parametrize("text", ["y{1}.npy", "y{}.npy", "y{.npy", "y}.npy", "{3F25-04E0}/y.npy", "{a b}/y.npy"])
def test_braces_that_are_no_holes_stay(text):
    outcome = resolved(outputs={"y": text})
    assert (str(outcome.complete().outputs["y"].path), outcome.warnings) == (text, [])


def test_a_name_that_the_spec_lacks_is_told_of():
    outcome = resolved(outputs={"y": "y_{sigam}.npy"})
    assert str(outcome.complete().outputs["y"].path) == "y_{sigam}.npy"
    assert [warning.help for warning in outcome.warnings] == ['did you mean "sigma"?']
    for text, code in (("{sigma}_{sigam}.npy", "unknown-name"), ("y_{sigma.npy", "text-syntax")):
        assert [error.code for error in resolved(outputs={"y": text}).errors] == [code]


@pytest.mark.parametrize("name", ["{draft}", "{{name}}", "{"])
@pytest.mark.parametrize(("text", "meant"), [(DOUBLE, "1.5"), (SWEEP, "1")])
def test_a_folder_that_exists_keeps_its_name(name, text, meant):
    Path(name).mkdir()
    outcome = resolved(text, outputs={"y": name + "/y_{sigma}.npy"})
    assert (outcome.complete().outputs["y"].path.file, outcome.warnings) == (Path(name, f"y_{meant}.npy"), [])


def test_every_path_of_a_run_is_filled():
    np.save("x_3.npy", np.float32([5]))
    paths = ["--input", "x=x_{sigma}.npy", "--output", "x=copy_{sigma}.npy", "--out-dir", "run_{sigma}"]
    paths += ["--depfile", "{sigma}.d", "--trace", "{sigma}.json", "--report", "{sigma}.html"]
    result = cli("run", write_spec(Path(), DOUBLE), "--set", "sigma=3", *paths)
    assert result.returncode == 0, result.stderr
    assert (np.load("copy_3.npy").tolist(), np.load("run_3/y.npy").tolist()) == ([5], [15])
    assert sorted(path.name for path in Path().glob("3.*")) == ["3.d", "3.html", "3.json"]


def test_the_out_dir_of_a_batch_may_name_a_key():
    result = cli("run", write_spec(Path(), SWEEP), "--out-dir", "run_{sigma}")
    assert result.returncode == 0, result.stderr
    assert [np.load(f"run_{sigma}/y.npy").tolist() for sigma in (1, 2)] == [[2, 4], [4, 8]]


def test_inputs_from_python_are_filled_unless_they_exist_as_written():
    np.save("x_2.npy", np.float32([5]))
    np.save("odd_{sigma}.npy", np.float32([7]))
    np.save("odd_2.npy", np.float32([0]))
    with h5py.File("x.h5", "w") as file:
        file["2"], file["{odd}"] = np.float32([9]), np.float32([11])
    paths = ["x_{sigma}.npy", Path("odd_{sigma}.npy"), "x.h5::{sigma}", "x.h5::{odd}"]
    with pipeline.load(write_spec(Path(), DOUBLE), params={"sigma": 2}) as loaded:
        assert [loaded.run({"x": path})["y"][0] for path in paths] == [10, 14, 18, 22]
        assert [result["y"][0] for result in loaded.stream({"x": path} for path in paths)] == [10, 14, 18, 22]
        with pytest.raises(pipeline.SpecError, match=r"x_4\.npy does not exist"):
            loaded.run({"x": "x_{2 * sigma}.npy"})
