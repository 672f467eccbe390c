"""`bench` and `tune` on loops that are folded, or could be."""

import json
from dataclasses import replace

import pytest
from support import cli, write_spec

import pipeline
from pipeline.engine.job import resolve_on, tuning_path
from pipeline.frontend.resolve import Request
from pipeline.frontend.resolve.tuning.file import store_entry
from pipeline.planner import Options, make_plan
from pipeline.report.plans import plan_text
from pipeline.runtime.machine import OpenCLMachine
from pipeline.tuning import baselines, search, trials
from pipeline.tuning.baselines import TaskRow
from pipeline.tuning.candidates import Candidate, Setup
from pipeline.tuning.trials import Trials

pytestmark = pytest.mark.usefixtures("on_a_device_that_folds")

SPEC = """
    params.n = 8
    params.passes = 1500
    kernels.k.source = "kernel void bump(global int *a) { a[get_global_id(0)] += 1; }"
    buffers.a = { dtype = "int32", shape = "n", output = true }
    tasks = [{ name = "loop", for = "t in range(passes)", body = [{ kernel = "bump", global = "n" }] }]
"""


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, SPEC)


def store(spec, *overrides, **sets):
    store_entry(tuning_path(spec), Trials(Setup(spec, Request(params=sets))).entry(Candidate(overrides=overrides)))


def plan_for(spec, tuned=True, options=None, **sets):
    return make_plan(resolve_on(OpenCLMachine(), spec, Request(params=sets), tuned).complete(), options or Options())


def timed(times):
    """A worker that stays in this process, and whose candidates take a known time for each override."""

    class Timed(Trials):
        def __init__(self, setup, seconds):
            super().__init__(setup)

        start, close = Trials.survey, lambda self: None

        def call(self, method, candidate, seconds):
            return getattr(self, method)(candidate)

        def time(self, candidate):
            return max((times.get(override, 1) for override in candidate.overrides), default=1)

    return Timed


def test_bench_times_the_folded_run(spec):
    measured = json.loads(cli("bench", spec, "--json", "--repeats=2").stdout)
    (loop,) = (row for row in measured["tasks"] if row["kind"] == "kernel")
    assert (loop["name"], loop["folded"], loop["covers"], loop["bytes"]) == ("loop", True, ["loop/bump"], None)
    assert measured["launches"] < 1500 and measured["seconds"]["kernel"]["min"] >= loop["seconds"]["min"] > 0
    assert "loop is a folded loop of bump; --no-fold gives" in cli("bench", spec, "--repeats=1").stdout


def test_a_baseline_compares_like_with_like():
    def culprits(then, now):
        return baselines.compare(baselines.Baseline(None, "", set(), {}, {}, 1.0, then), 2.0, now, 0.1).culprits

    apart = [TaskRow("loop/a", "kernel", 1), TaskRow("loop/until", "read", 2), TaskRow("looped", "kernel", 1)]
    folded = [TaskRow("loop", "kernel", 5, True, ["loop/a"]), TaskRow("looped", "kernel", 1)]
    assert culprits(apart, folded) == ["loop (loop) takes 5.00 s, and took 3.00 s"]
    assert culprits(folded, apart) == ["loop was folded, and is not now"]
    fused = [TaskRow("a+b", "kernel", 4, False, ["a", "b"])]
    assert culprits([TaskRow("a", "kernel", 1), TaskRow("b", "kernel", 2)], fused) == [
        "a+b (kernel) takes 4.00 s, and took 3.00 s"
    ]


def test_tune_searches_sizes_unfolded_and_then_compares_with_the_folded_loop(spec):
    done = cli("tune", spec, "--json", "--time-limit", 600, "--set", "n=2", "--set", "passes=300")
    found = json.loads(done.stdout)
    sizes, plans = found["stages"]
    assert sizes["subject"] == "local of loop/bump" and len(sizes["seconds"]) == 2
    assert {"the planner's choice", "no-fold"} <= plans["seconds"].keys() and not plans["rejected"]


@pytest.mark.parametrize(("unfolded", "overrides"), [(0.5, ("no-fold",)), (0.97, ()), (2, ()), (1000, ())])
def test_only_a_clear_win_overrules_the_planner(spec, monkeypatch, unfolded, overrides):
    monkeypatch.setattr(search, "Worker", timed({"no-fold": unfolded}))
    found = search.tune(Setup(spec, Request(params={"n": "1", "passes": "100"})), 600)
    assert found.entry.overrides == overrides
    assert any("too long" in note for note in found.notes) == (unfolded == 1000)


def test_a_stored_choice_holds_for_its_own_problem_unless_tuning_is_off(spec):
    store(spec, "no-fold")

    assert json.loads(cli("run", spec, "--json").stdout)["launches"] == 1500
    assert json.loads(cli("run", spec, "--json", "--no-tuning").stdout)["launches"] < 1500
    assert "no loop is folded, since `pipeline tune` found that faster" in cli("plan", spec).stdout
    assert plan_for(spec, n="4").folds
    with pipeline.load(spec) as loaded:
        assert loaded.run()["a"].tolist() == [1500] * 8


@pytest.mark.usefixtures("off_the_gpu")
def test_tuning_can_fold_what_the_model_would_not_but_a_flag_wins(spec):
    sizes = (str(1 << power) for power in range(10, 24))
    n = next(size for size in sizes if not plan_for(spec, n=size).folds)
    assert ("more-fold",) in Trials(Setup(spec, Request(params={"n": n}))).other_plans(Candidate())
    store(spec, "more-fold", n=n)

    assert plan_for(spec, n=n).folds
    assert not plan_for(spec, options=replace(Options(), fold=False), n=n).folds
    with pipeline.load(spec, params={"n": int(n)}) as loaded:
        assert (loaded.run()["a"] == 1500).all()


def test_an_unknown_override_is_damage(spec):
    store(spec, "sideways")
    (warning,) = resolve_on(OpenCLMachine(), spec, Request()).warnings
    assert "an override is not one of" in warning.message


def test_kernels_that_tune_keeps_apart_get_their_sizes_searched(tmp_path, monkeypatch):
    text = """
        params.n = 4194304
        kernels.k.source = "kernel void bump(global int *a) { a[get_global_id(0)] += 1; }"
        buffers.a = { dtype = "int32", shape = "n", output = true }
        tasks = [{ name = "one", kernel = "bump", global = "n" }, { name = "two", kernel = "bump", global = "n" }]
    """
    spec = write_spec(tmp_path, text)
    assert "one kernel for bump" in plan_text(plan_for(spec, options=Options(repeated=True)))
    monkeypatch.setattr(trials, "_MOST_SIZES", 1)
    monkeypatch.setattr(search, "Worker", timed({"no-fuse": 0.5}))
    found = search.tune(Setup(spec), 600)
    assert [stage.subject for stage in found.stages] == ["folding and fusing", "local of one, two"]
    assert found.entry.overrides == ("no-fuse",)
