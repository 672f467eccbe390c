"""`count()`, and the functions that give lists."""

import numpy as np
import pytest
from support import cli, run_spec, write_spec

import pipeline

ADD = 'kernels.k.source = "kernel void add(global float *x, float s) { x[0] += s; }"\n'
TOTAL = ADD + 'buffers.x = { dtype = "float32", shape = 1, output = true }\n'


def loop(head, keys=""):
    return TOTAL + f'tasks = [{{ for = "{head}", {keys} body = [{{ kernel = "add", global = 1 }}] }}]\n'


@pytest.mark.parametrize(("every", "passes"), [(1, 15), (4, 16)])
def test_count_runs_until_the_test_holds(tmp_path, every, passes):
    spec = loop("s in count()", f'until = "x[0] > 100", every = {every},')
    assert run_spec(tmp_path, spec)["x"][0] == sum(range(passes))


def test_plan_shows_count_as_it_was_written(tmp_path):
    done = cli("plan", write_spec(tmp_path, loop("s in count()", 'until = "x[0] > 100",')))
    assert "for s in count()" in done.stdout and str(2**62) not in done.stdout


def test_the_name_count_is_still_free(tmp_path):
    spec = """
        buffers.count = { dtype = "int32", shape = 1, output = true }
        tasks = [{ for = "t in count()", until = "count[0] > 5", body = [{ compute = "count += t" }] }]
    """
    assert run_spec(tmp_path, spec)["count"][0] == 6
    assert run_spec(tmp_path, "params.count = [3, 4]\n" + loop("s in count"))["x"][0] == 7


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        ("range(7, 0, -3)", np.arange(7, 0, -3)),
        ("range(2) + [9]", [0, 1, 9]),
        ("linspace(0.1, 1, 7)", np.linspace(0.1, 1, 7)),
        ("linspace(2, 5, 1)", [2]),
        ("geomspace(1, 1000, 5)", np.geomspace(1, 1000, 5)),
        ("geomspace(-8, -1, 4)[::-1]", np.geomspace(-8, -1, 4)[::-1]),
    ],
)
def test_lists_have_numpys_values(tmp_path, text, wanted):
    spec = f'params.items = "{text}"\nbuffers.x = {{ dtype = "float64", values = "items", output = true }}'
    np.testing.assert_array_equal(run_spec(tmp_path, spec)["x"], wanted)
    assert run_spec(tmp_path, loop(f"s in {text}"))["x"][0] == np.cumsum(np.float32(wanted))[-1]


def test_a_list_may_change_with_the_pass(tmp_path):
    inner = '{ for = "s in linspace(0, 1, t) + range(t)", body = [{ compute = "x += s" }] }'
    spec = TOTAL + f'tasks = [{{ for = "t in range(4)", body = [{inner}] }}]'
    assert run_spec(tmp_path, spec)["x"][0] == sum(np.linspace(0, 1, t).sum() + sum(range(t)) for t in range(4))


def test_a_batch_sweeps_an_expression(tmp_path):
    spec = """
        params.n = 3
        batch = { s = "linspace(1, 2, n)", t = "range(2)" }
        buffers.x = { dtype = "float32", shape = 1, output = "out/{s}_{t}.npy" }
        tasks = [{ compute = "x[0] = s + 10 * t" }]
    """
    with pipeline.load(write_spec(tmp_path, spec)) as loaded:
        loaded.run(save=True)
    written = {file.stem: np.load(file)[0] for file in (tmp_path / "out").glob("*.npy")}
    assert written == {f"{s}_{t}": s + 10 * t for s in (1.0, 1.5, 2.0) for t in (0, 1)}


@pytest.mark.parametrize(
    ("values", "code", "words"),
    [
        ("count()", "missing-key", "never ends without until"),
        ("count(1)", "expression-syntax", "takes no arguments"),
        ("count()[:3]", "unknown-function", "all that a loop runs over"),
        ("range(10**30)[:2]", "limit", "more than 1,000,000 items"),
        ("linspace(0, 1, 10**9)", "limit", "more than 1,000,000 items"),
        ("linspace(0, 1, 2.5)", "not-integer", "number of values"),
        ("linspace(0, inf, 3)", "expression-value", "finite"),
        ("geomspace(-1, 1, 3)", "expression-value", "both be above 0"),
    ],
)
def test_mistakes(tmp_path, values, code, words):
    (error,) = (
        found for found in pipeline.check(write_spec(tmp_path, loop(f"s in {values}"))) if found.severity == "error"
    )
    assert error.code == code and words in error.message
