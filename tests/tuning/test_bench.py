"""`pipeline bench`. Baselines are edited, so that no test hangs on a real time."""

import copy
import json
import os

import numpy as np
import pytest
from support import cli, write_spec

from pipeline import SpecError
from pipeline.engine.job import resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tuning import baselines, measuring

N = 10007  # a prime, so that each launch is a body and a tail
SPEC = f"""
    params.passes = 3
    kernels.work.source = '''
    kernel void add(global const float *x, global float *y) {{ y[get_global_id(0)] += x[get_global_id(0)]; }}
    '''
    buffers.x = {{ input = "x.npy" }}
    buffers.y = {{ like = "x", output = "out/y.npy" }}
    tasks = [{{ name = "loop", for = "t in range(passes)", body = [{{ kernel = "add", global = {N} }}] }}]
"""


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    np.save(folder / "x.npy", np.ones(N, np.float32))
    return write_spec(folder, SPEC)


@pytest.fixture(scope="module")
def measured(spec):
    done = cli("bench", spec, "--json", "--repeats", 4, "--warm-up", 1)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def baseline(measured, tmp_path):
    def write(seconds=None, **changes):
        data = copy.deepcopy(measured) | changes
        if seconds is not None:
            data["seconds"]["run"]["median"] = seconds
            data["tasks"] = [task | {"seconds": {"median": 0}} for task in data["tasks"]]
        (tmp_path / "base.json").write_text(json.dumps(data))
        return tmp_path / "base.json"

    return write


def test_the_figures_follow_from_the_samples(measured, spec):
    samples, seconds = measured["samples"], measured["seconds"]

    assert (measured["version"], measured["warm_up"], len(samples), measured["launches"]) == (1, 1, 4, 6)
    assert seconds["run"] == pytest.approx({"median": np.median(samples), "min": min(samples), "max": max(samples)})
    assert min(seconds["build"], seconds["kernel"]["min"], seconds["transfer"]["min"]) > 0
    assert measured["copy_bytes_per_second"]["default"] > 0
    assert sorted(os.listdir(spec.parent)) == ["spec.toml", "x.npy"]


def test_each_task_has_its_commands_and_bytes(measured):
    rows = {(task["name"], task["kind"]): (task["commands"], task["bytes"]) for task in measured["tasks"]}

    assert rows == {
        ("x", "upload"): (1, 4 * N),
        ("y", "zero"): (1, 4 * N),
        ("loop/add", "kernel"): (6, 3 * 3 * 4 * N),
        ("y", "download"): (1, 4 * N),
    }
    kernel = next(task for task in measured["tasks"] if task["kind"] == "kernel")
    assert kernel["bytes_per_second"] == pytest.approx(kernel["bytes"] / kernel["seconds"]["median"])


def test_whole_runs_are_timed_with_profiling_off_and_transfer_every_time(spec, monkeypatch):
    runs = []

    class Watched(measuring.Job):
        def run(self, inputs):
            result = super().run(inputs)
            runs.append((self.executor.state.watcher is not None, result.to_device, result.outputs["y"][0]))
            return result

    monkeypatch.setattr(measuring, "Job", Watched)
    machine = OpenCLMachine()
    measuring.measure(resolve_on(machine, spec, Request()).complete(), machine, Options(), warm_up=2, repeats=3)

    assert runs == [(False, 1, 3)] * 5 + [(True, 1, 3)] * 4


@pytest.mark.parametrize(("fuse", "kernels"), [(True, 1), (False, 2)])
def test_off_switches_reach_the_plan(tmp_path, fuse, kernels):
    text = """
        buffers.a = { dtype = "float32", shape = 1000, random = { seed = 1 } }
        buffers.c = { output = true }
        tasks = [{ compute = "b = a + 1" }, { compute = "c = b * b" }]
    """
    done = cli("bench", write_spec(tmp_path, text), "--json", "--repeats=1", *[] if fuse else ["--no-fuse"])

    moved = [task["bytes"] for task in json.loads(done.stdout)["tasks"] if task["kind"] == "kernel"]
    assert moved == [8000] * kernels


def test_a_slowdown_fails_and_names_the_task(spec, baseline):
    done = cli("bench", spec, "--repeats=1", "--baseline", baseline(1e-9), "--json")

    assert done.returncode == 1 and json.loads(done.stdout)["baseline"]["slower"]
    assert "more than the baseline" in done.stderr and "took 0" in done.stderr


def test_a_faster_run_passes_and_other_settings_are_noted(spec, baseline):
    done = cli("bench", spec, "--repeats=1", "--baseline", baseline(1000), "--set", "passes=2", "--serial")

    assert done.returncode == 0 and "less than the baseline" in done.stderr
    assert "the param passes is 2, but was 3" in done.stderr and "overlap is off, but was on" in done.stderr
    assert all(word in done.stdout for word in ("loop/add", "median", "build", "transfers", "copy bandwidth"))


@pytest.mark.parametrize(
    ("now", "tolerance", "slower"), [(1.09, "10%", False), (1.11, "0.1", True), (1.01, "0", True), (2.9, "200%", False)]
)
def test_the_tolerance_is_a_share_of_the_baseline(baseline, now, tolerance, slower):
    earlier = baselines.read_baseline(baseline(1.0))

    assert baselines.compare(earlier, now, [], baselines.parse_tolerance(tolerance)).is_slower == slower


@pytest.mark.parametrize("text", ["", "ten", "-5%", "nan", "inf"])
def test_a_wrong_tolerance_is_refused(text):
    with pytest.raises(SpecError, match="--tolerance"):
        baselines.parse_tolerance(text)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"devices": {"default": {"name": "Another card"}}}, "measured on Another card, not on"),
        ({"spec": "other.toml"}, "of other.toml, not of spec.toml"),
        ({"outputs": ["z"]}, "of another spec.toml"),
        ({"version": 2}, "has version 2"),
        ({"tasks": 3}, "is not what"),
        ({"devices": []}, "is not what"),
        ({"seconds": 0}, "0 is not a time"),
        ({"seconds": float("nan")}, "nan is not a time"),
        ({"seconds": "fast"}, "is not a time"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused(baseline, measured, changes, words):
    with pytest.raises(SpecError, match=words) as refusal:
        baselines.check_comparable(baselines.read_baseline(baseline(**changes)), measured)

    assert refusal.value.diagnostics[0].file.endswith("base.json")


@pytest.mark.parametrize("content", [None, b"", b"{", b"[]", b"{}", b"\x00\x01"])
def test_a_damaged_baseline_is_refused(tmp_path, content):
    if content is not None:
        (tmp_path / "base.json").write_bytes(content)

    with pytest.raises(SpecError, match="baseline-file"):
        baselines.read_baseline(tmp_path / "base.json")


def test_a_wrong_baseline_has_status_2_and_nothing_is_timed(spec, baseline):
    done = cli("bench", spec, "--baseline", baseline(spec="other.toml"))

    assert (done.returncode, done.stdout) == (2, "") and "baseline-mismatch" in done.stderr
