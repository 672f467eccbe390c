"""`run(params=...)` and `run(outputs=...)`."""

import gc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import write_spec

import pipeline
from pipeline.api import jobs

PICTURE = np.random.default_rng(0).random((40, 53), np.float32)


@pytest.fixture
def plans(monkeypatch):
    made, job = [], jobs.Job
    monkeypatch.setattr(jobs, "Job", lambda *arguments: made.append(job(*arguments)) or made[-1])
    return made


def test_a_slider_needs_one_plan_and_gives_the_bits_of_a_fixed_value(plans):
    sigmas = (0.5, 1.5, 7.25, 0.0, 30.0)
    with pipeline.load("std:gaussian", params={"sigma": 1}) as blur:
        found = [blur.run({"src": PICTURE}, params={"sigma": sigma})["dst"] for sigma in sigmas]
        assert len(plans) == 1
        assert_allclose(blur.run({"src": PICTURE})["dst"], ndimage.gaussian_filter(PICTURE, 1), atol=1e-6)
        with pytest.raises(pipeline.SpecError, match="sigma"):
            blur.run({"src": PICTURE}, params={"sigma": -1.0})
    for sigma, result in zip(sigmas, found, strict=True):
        assert_allclose(result, ndimage.gaussian_filter(PICTURE, sigma), atol=1e-6)
    with pipeline.load("std:gaussian", params={"sigma": 1.5}) as blur:
        assert_array_equal(blur.run({"src": PICTURE})["dst"], found[1])


def test_only_what_a_shape_depends_on_needs_a_new_plan(plans):
    text = """
        params = { n = 2, gain = 1.0, pair = [0, 0], twice = "2 * gain", on = true }
        buffers.y = { dtype = "float64", shape = "n", fill = "i * twice + pair[1]", output = true }
        tasks = [{ compute = "y = -y", when = "not on" }]"""
    with pipeline.loads(text) as loaded:
        for n, gain, pair, on in [(3, 1.5, [1, 2], True), (3, 2.5, (3, 4), False), (4, 0.5, np.array([5, 6]), True)]:
            found = loaded.run(params={"n": n, "gain": gain, "pair": pair, "on": on})["y"]
            assert_array_equal(found, (np.arange(n) * 2 * gain + pair[1]) * (1 if on else -1))
        assert len(plans) == 2
        assert loaded.run(params={"gain": "n + 1"})["y"].tolist() == [0, 6]
        with pytest.raises(pipeline.SpecError, match='did you mean "gain"'):
            loaded.run(params={"gian": 2})


def test_an_integer_and_a_float_give_their_own_types():
    spec = {"params": {"k": 1}, "buffers": {"x": {"input": True}, "y": {"output": True}}}
    x = np.int32([1, 2])
    with pipeline.load(spec | {"tasks": [{"compute": "y = x * k"}]}) as loaded:
        for k in (2, 2.0, 3, 2.5):
            assert_array_equal(loaded.run({"x": x}, params={"k": k})["y"], x * k, strict=True)
        with pytest.raises(pipeline.SpecError):
            loaded.run({"x": x}, params={"k": 2**40})


@pytest.mark.parametrize(
    "tasks",
    [
        '{ kernel = "put", args = { at = "int(k)" }, global = 1 }',
        '{ kernel = "put", args = { at = 0 }, global = "int(k) + 1" }',
        '{ let = { at = "int(k)" } }, { kernel = "put", global = 1 }',
        '{ for = "at in range(int(k) + 1)", body = [{ kernel = "put", global = 1 }] }',
    ],
)
def test_a_value_that_would_send_a_kernel_out_of_bounds_is_refused(off_the_gpu, plans, tasks):
    text = f"""
        params.k = 0
        kernels.k.source = "kernel void put(global int *x, int at) {{ x[at + get_global_id(0)] = 1; }}"
        buffers.x = {{ dtype = "int32", shape = 4, output = true }}
        tasks = [{tasks}]"""
    with pipeline.loads(text) as loaded:
        assert [loaded.run(params={"k": float(k)})["x"][k] for k in (2, 3)] == [1, 1]
        with pytest.raises(pipeline.SpecError, match="out-of-bounds"):
            loaded.run(params={"k": 4.0})
    assert len(plans) == 1


CHAIN = """
    kernels.k.source = "kernel void add(global int *b) { b[get_global_id(0)] += 10; }"
    params._ensures = [["all(d > 0)", { text = "d is not positive" }]]
    [buffers]
    a = { dtype = "int32", values = [1, 2, 3] }
    d = { like = "a", output = "d.npy", rows = "a[1]" }
    e = { like = "a" }
    [[tasks]]
    compute = "b = a * 2"
    [[tasks]]
    name = "logged"
    python = "steps.py:log"
    [[tasks]]
    kernel = "add"
    global = 3
    [[tasks]]
    let = { first = "b[0]" }
    [[tasks]]
    for = "t in range(2)"
    body = [{ compute = "e += first" }]
    [[tasks]]
    compute = "d = b + e"
    after = ["logged"]
"""


@pytest.mark.parametrize(
    ("outputs", "expected", "logs"),
    [
        (["a"], {"a": [1, 2, 3]}, False),
        ("b", {"b": [12, 14, 16]}, False),
        (("e", "a"), {"e": [24, 24, 24], "a": [1, 2, 3]}, False),
        (["d", "b"], {"d": [36, 38], "b": [12, 14, 16]}, True),
        (None, {"d": [36, 38]}, True),
    ],
)
def test_outputs_gives_any_buffer_and_runs_only_what_it_needs(tmp_path, capsys, outputs, expected, logs):
    with pipeline.load(write_spec(tmp_path, CHAIN, {"steps.py": "def log():\n    print('ran')\n"})) as loaded:
        found = loaded.run(outputs=outputs, save=True)
        with pytest.raises(pipeline.SpecError, match='no buffer "nothing"'):
            loaded.run(outputs=["nothing"])
    assert {name: array.tolist() for name, array in found.items()} == expected
    assert ("ran" in capsys.readouterr().out) == logs
    assert (tmp_path / "d.npy").exists() == ("d" in expected)


def test_a_pipeline_and_its_plan_show_themselves():
    spec = {"description": "<b>$1$", "params": {"k": 2}, "buffers": {"x": {"input": True}, "y": {"output": True}}}
    with pipeline.load(spec | {"tasks": [{"name": "scale", "compute": "y = k * x"}]}) as loaded:
        assert [line.split()[:2] for line in repr(loaded).splitlines()[2:]] == [
            ["param", "k"],
            ["input", "x"],
            ["output", "y"],
        ]
        assert "&lt;b&gt;" in loaded._repr_html_()
        with pytest.raises(pipeline.SpecError, match='"x"'):
            loaded.plan()
        assert "scale" in str(loaded.plan({"x": PICTURE}))
        loaded.run({"x": PICTURE})
        assert str(loaded.plan()) == str(loaded.plan({"x": PICTURE}))
        assert loaded.plan()._repr_svg_().startswith("<svg")


def test_loading_and_closing_leaves_nothing_behind():
    spec = {"buffers": {"x": {"input": True}, "y": {"output": True}}, "tasks": [{"compute": "y = 2 * x"}]}

    def handles_after(rounds):
        for _ in range(rounds):
            with pipeline.load(spec) as loaded:
                loaded.run({"x": PICTURE})
        gc.collect()
        return sum(str(type(each).__module__).startswith(("pipeline.runtime", "pyopencl")) for each in gc.get_objects())

    assert handles_after(2) >= handles_after(10)


def test_a_table_keeps_its_row_count_when_other_tasks_are_left_out(tmp_path):
    (tmp_path / "head.toml").write_text(
        'params.n = 0\nbuffers.dst = { dtype = "int32", values = [1, 2, 3], rows = "n", output = true }'
    )
    text = """
        params.swaps = true
        buffers = { a.output = true, b.output = true, c = { dtype = "int32", shape = 1, output = true } }
        tasks = [
          { use = "head.toml", args = { dst = "a", n = 1 }, when = "swaps" },
          { use = "head.toml", args = { dst = "b", n = 2 } },
          { swap = ["a", "b"], when = "swaps" },
          { compute = "c += 1" },
        ]"""
    with pipeline.loads(text, base=tmp_path) as loaded:
        found = [loaded.run(params={"swaps": swaps}, outputs=["a"])["a"].tolist() for swaps in (True, False)]
    assert found == [[1, 2], []]


def test_a_condition_on_a_result_is_tested_if_that_result_is_made():
    text = """
        params._ensures = [["b > 0", { text = "b is not positive" }]]
        buffers = { a.values = [1], b.output = true, c.output = true }
        tasks = [{ compute = "b = -a" }, { compute = "c = 2 * a" }]"""
    with pipeline.loads(text) as loaded:
        assert loaded.run(outputs=["c"])["c"] == [2]
        with pytest.raises(pipeline.RunError, match="b is not positive"):
            loaded.run(outputs=["b"])
