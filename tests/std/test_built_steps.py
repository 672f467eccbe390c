"""Steps whose tasks a Python function builds."""

import json
import shutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage
from support import ROOT, cli, run_spec, write_spec

import pipeline
from pipeline.frontend.resolve import Request, resolve
from pipeline.ir import operations as op

IMAGE = np.random.default_rng(1).random((9, 11), np.float32)
BUFFERS = 'buffers = { a = { input = true }, b = { like = "a", output = true } }\n'


def test_task_names_are_those_that_tuning_files_hold(tmp_path):
    text = """
        buffers = { a = { dtype = "float32", shape = [4, 5], fill = 1 }, b = { output = true } }
        tasks = [{ name = "soft", use = "std:gaussian", args = { src = "a", dst = "b" } }]
    """
    graph = resolve(write_spec(tmp_path, text), Request()).complete()
    assert [one.origin.name for one in graph.operations if isinstance(one, op.Launch)] == [
        "soft/weights",
        "soft/blur/first/correlate_columns",
        "soft/blur/second/correlate_rows",
    ]
    assert {"gaussian.py", "separable.py", "rules.py"} <= {file.name for file in graph.files}


def test_a_copy_of_the_spec_runs_alone_and_when_used(tmp_path):
    (facts,) = json.loads(cli("std", "median", "--json").stdout)
    spec = Path(facts["file"])
    for file in (spec, *spec.parent.glob("*.cl")):
        shutil.copy(file, tmp_path)
    wanted = ndimage.median_filter(IMAGE, 5)
    with pipeline.load(tmp_path / spec.name, params={"size": 5}) as alone:
        assert_array_equal(alone.run({"src": IMAGE})["dst"], wanted)
    text = BUFFERS + 'tasks = [{ use = "median.toml", args = { src = "a", dst = "b", size = 5 } }]'
    assert_array_equal(run_spec(tmp_path, text, {"a": IMAGE})["b"], wanted)


@pytest.mark.parametrize(("sizes", "last"), [("[2, 3]", 3), ("[[1, 2], [4, 3]]", (4, 3))])
def test_only_the_run_tells_a_number_from_a_list(tmp_path, sizes, last):
    step = '{ use = "std:maximum", args = { src = "a", dst = "b", size = "s" } }'
    text = BUFFERS + f'tasks = [{{ for = "s in {sizes}", body = [{step}] }}]'
    assert_array_equal(run_spec(tmp_path, text, {"a": IMAGE})["b"], ndimage.maximum_filter(IMAGE, last))


@pytest.mark.parametrize(
    ("step", "argument", "words"),
    [
        ("median", 'mode = "bad"', "std:median: mode must be"),
        ("gaussian", "sigma = [1, -1]", "must not be negative"),
        ("gaussian", "sigma = [[1], [2]]", "sigma must be a number, or a list of numbers"),
        ("minimum", 'size = { text = "wide" }', "size must be a number, or a list of numbers"),
    ],
)
def test_a_mistake_is_found_without_the_input(tmp_path, step, argument, words):
    text = BUFFERS + f'tasks = [{{ use = "std:{step}", args = {{ src = "a", dst = "b", {argument} }} }}]'
    (error,) = pipeline.check(write_spec(tmp_path, text))
    assert (error.code, error.line) == ("requirement", 2)
    assert words in error.message


@pytest.mark.parametrize(
    ("module", "code"), [("algorithms", "unknown-file"), ("rules", "unknown-file"), ("median", "unknown-name")]
)
def test_a_module_that_a_spec_has_no_use_for(tmp_path, module, code):
    errors = pipeline.check(write_spec(tmp_path, f'tasks = [{{ use = "std:{module}.py" }}]'))
    assert {error.code for error in errors} == {code}


@pytest.mark.parametrize("step", ["label", "median", "sort"])
def test_a_step_without_its_input_hides_no_warning_and_adds_none(tmp_path, step):
    text = f"""
        params.idle = 1
        buffers = {{ a = {{ input = true }}, c = {{ output = true }} }}
        tasks = [{{ use = "std:{step}", args = {{ src = "a", dst = "b" }} }}, {{ compute = "c = b + 1" }}]
    """
    assert [found.code for found in pipeline.check(write_spec(tmp_path, text))] == ["unused-param"]


@pytest.mark.parametrize(("ranges", "last"), [("[[0, 1], []]", None), ("[[], [0, 0.5]]", (0, 0.5))])
def test_only_the_run_tells_whether_a_histogram_has_a_range(tmp_path, ranges, last):
    step = '{ use = "std:histogram", args = { src = "a", dst = "b", range = "r" } }'
    text = f"""
        buffers = {{ a = {{ input = true }}, b = {{ output = true }} }}
        tasks = [{{ for = "r in {ranges}", body = [{step}] }}]
    """
    assert_array_equal(run_spec(tmp_path, text, {"a": IMAGE})["b"], np.histogram(IMAGE, range=last)[0])


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_no_step_stumbles_on_an_input_whose_shape_comes_with_the_run(dtype):
    """A step may refuse the type, or ask for a param. It must not miss a name of its own."""
    steps = {file.stem: tomllib.loads(file.read_text()) for file in (ROOT / "pipeline/std").glob("*/*.toml")}
    for name, step in steps.items():
        inputs = [buffer for buffer, keys in step["buffers"].items() if keys.get("input")]
        args = {**dict.fromkeys(inputs, "a"), "dst": "b"}
        buffers = {"a": {"input": True, "dtype": dtype}, "b": {"output": True}}
        found = pipeline.check({"buffers": buffers, "tasks": [{"use": f"std:{name}", "args": args}]})
        assert "unknown-name" not in [each.code for each in found], name
    assert "otsu" in steps
