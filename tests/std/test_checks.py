"""Data that a step cannot serve fails the run."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import SPECS, cli, run_spec, write_spec

import pipeline
from pipeline.frontend.resolve import Request, resolve
from pipeline.frontend.resolve.request import NominalMachine
from pipeline.ir import operations as op
from pipeline.planner import Options, make_plan

OTSU = """
    [buffers]
    a = { input = true }
    level = { output = true }

    [[tasks]]
    use = "std:otsu"
    args = { src = "a", dst = "level" }
"""
GOOD, BAD = np.float32([1, 2, 9]), np.float32([1, np.nan, 9])


def dots(count):
    return np.arange(2 * count) % 2 == 0


@pytest.mark.parametrize("step", ["otsu", "histogram"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(("value", "cause"), [(np.nan, "NaN"), (np.inf, "infinity"), (-np.inf, "infinity")])
def test_values_that_are_not_finite(library, step, dtype, value, cause):
    src = np.arange(70001, dtype=dtype)
    src[41234] = value
    with pytest.raises(pipeline.RunError, match=rf"spec.toml:5:7: .* std:{step}: src holds {cause}"):
        library(step, src)


def test_a_range_beyond_the_type(library):
    with pytest.raises(pipeline.RunError, match="too wide"):
        library("histogram", np.float32([-3e38, 3e38]))
    with pytest.raises(pipeline.SpecError, match="too wide"):
        library("histogram", GOOD, range=[0, 1e39])


def test_a_given_range_leaves_them_out(library):
    src = np.float32([1, np.nan, 2, np.inf, 9])
    assert_array_equal(library("histogram", src, range=[0, 10]), np.histogram(src, range=(0, 10))[0])


@pytest.mark.parametrize(
    ("dtype", "most"), [("bool", 1), ("int8", 127), ("uint8", 255), ("int16", 32767), ("uint16", 65535)]
)
def test_labels_must_fit(library, dtype, most):
    src = np.append(dots(most), [False] * 9)
    assert_array_equal(library("label", src, dtype=dtype), (np.cumsum(src) * src).astype(dtype), strict=True)
    with pytest.raises(pipeline.RunError, match=f"more components than the {most} "):
        library("label", dots(most + 1), dtype=dtype)


def test_the_count_of_labels_must_fit(tmp_path):
    text = """
        buffers = { a = { input = true }, n = { dtype = "uint8", shape = 1, output = true } }
        tasks = [{ use = "std:label", args = { src = "a", count = "n" } }]
    """
    assert run_spec(tmp_path, text, {"a": dots(255)})["n"] == [255]
    with pytest.raises(pipeline.RunError, match="count has a value outside 0 to 255"):
        run_spec(tmp_path, text, {"a": dots(256)})


def test_counts_must_fit(library):
    assert library("histogram", np.zeros(255, "uint8"), dtype="uint8", bins=1) == [255]
    with pytest.raises(pipeline.RunError, match="std:histogram: dst has a value outside 0 to 255"):
        library("histogram", np.zeros(256, "uint8"), dtype="uint8", bins=1)


@pytest.mark.parametrize("step", ["median", "minimum", "maximum", "sort", "transpose"])
@pytest.mark.parametrize(
    ("dtype", "fits", "wraps"), [("uint8", 255, 256), ("uint64", 0, -1), ("int32", -(2**31), 2**31)]
)
def test_converted_results_must_fit(library, step, dtype, fits, wraps):
    assert library(step, np.int64([fits]), dtype=dtype).tolist() == [fits]
    with pytest.raises(pipeline.RunError, match=f"std:{step}: dst has a value outside"):
        library(step, np.int64([wraps]), dtype=dtype)


def test_a_failed_run_writes_nothing(tmp_path):
    np.save(tmp_path / "a.npy", BAD)
    done = cli("run", write_spec(tmp_path, OTSU), "--input", "a=a.npy", "--output", "level=level.npy", cwd=tmp_path)
    assert done.returncode == 1
    assert "src holds NaN" in done.stderr
    assert not (tmp_path / "level.npy").exists()


def test_one_item_of_a_batch_fails_alone(tmp_path):
    for number, array in enumerate([GOOD, BAD, GOOD]):
        np.save(tmp_path / f"in{number}.npy", array)
    text = OTSU.replace("input = true", 'input = "in{n}.npy"').replace("output = true", 'output = "out{n}.npy"')
    done = cli("run", write_spec(tmp_path, 'batch.n = "files"\n' + text), "--keep-going", cwd=tmp_path)
    assert "src holds NaN" in done.stderr
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out0.npy", "out2.npy"]


def test_a_later_run_starts_afresh(tmp_path):
    with pipeline.load(write_spec(tmp_path, OTSU)) as loaded:
        first = loaded.run({"a": GOOD})["level"]
        with pytest.raises(pipeline.RunError, match="NaN"):
            loaded.run({"a": BAD})
        assert loaded.run({"a": GOOD})["level"] == first


def test_a_later_pass_hides_nothing(tmp_path):
    text = """
        params.skipped = -1
        buffers = { a = { input = true }, level = { dtype = "float32", shape = 1, output = true } }
        [[tasks]]
        for = "row in range(2)"
        body = [{ use = "std:otsu", when = "row != skipped", args = { src = "a[row]", dst = "level" } }]
    """
    inputs = {"a": np.stack([BAD, GOOD])}
    with pytest.raises(pipeline.RunError, match="NaN"):
        run_spec(tmp_path, text, inputs)
    assert run_spec(tmp_path, text, inputs, params={"skipped": 0})["level"] == [2.015625]


def test_the_cause_is_told_and_not_what_it_leads_to(tmp_path):
    loop = '[[tasks]]\nfor = "t in range(3)"\nuntil = "level[0] > 2"\nbody = [{ compute = "level = level * 1" }]'
    with pytest.raises(pipeline.RunError, match="src holds NaN"):
        run_spec(tmp_path, OTSU + loop, {"a": BAD})
    with pytest.raises(pipeline.RunError, match="did not converge"):
        run_spec(tmp_path, OTSU + loop, {"a": GOOD / 2})


def test_no_function_is_called_on_a_failed_result(tmp_path):
    text = OTSU + '[[tasks]]\npython = "steps.py:note"\nargs = { level = "level" }'
    files = {"steps.py": "def note(level):\n    open(__file__ + '.called', 'w').close()"}
    with pytest.raises(pipeline.RunError, match="src holds NaN"):
        run_spec(tmp_path, text, {"a": BAD}, files)
    assert not (tmp_path / "steps.py.called").exists()
    run_spec(tmp_path, text, {"a": GOOD}, files)
    assert (tmp_path / "steps.py.called").exists()


def test_a_spec_of_ones_own_can_check_its_results(tmp_path):
    text = """
        params._ensures = [["b < 5", { text = "b is too large" }]]
        buffers = { a = { input = true }, b = { output = true } }
        tasks = [{ compute = "b = a + 1" }]
    """
    assert run_spec(tmp_path, text, {"a": GOOD[:2]})["b"].tolist() == [2, 3]
    with pytest.raises(pipeline.RunError, match="b is too large"):
        run_spec(tmp_path, text, {"a": GOOD})


def test_the_main_job_reads_its_check_after_its_last_launch():
    graph = resolve(SPECS / "segment.toml", Request(machine=NominalMachine())).complete()
    kinds = [type(step.operation) for step in make_plan(graph, Options()).steps]
    assert kinds.count(op.Check) == 1
    assert not {op.Launch, op.Loop} & set(kinds[kinds.index(op.Check) :])


def test_a_type_that_is_not_served_is_refused_before_dst_has_a_shape(library):
    with pytest.raises(pipeline.SpecError, match=r'std:gaussian takes .* but "dst" holds float16'):
        library("gaussian", GOOD, dtype="float16")
