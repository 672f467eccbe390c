from types import SimpleNamespace

import numpy as np
import pytest
from support import write_spec

import pipeline
from pipeline.engine.plans import PlanCache
from pipeline.support import observers


@pytest.fixture
def log():
    return []


@pytest.fixture
def builder(log):
    def build(name):
        log.append(f"build {name}")
        return SimpleNamespace(name=name, close=lambda: log.append(f"close {name}"))

    return lambda name: lambda: build(name)


def test_the_least_recently_used_job_is_closed_before_the_next_is_built(log, builder):
    plans = PlanCache(lambda entries: len(entries) >= 2)
    plans.make("a", builder("a"))
    plans.make("b", builder("b"))
    assert plans.find("a").name == "a"
    plans.make("c", builder("c"))
    assert log == ["build a", "build b", "close b", "build c"]
    assert plans.find("b") is None
    plans.clear()
    assert sorted(log[4:]) == ["close a", "close c"]


def test_a_key_that_is_made_again_costs_no_other_its_place(log, builder):
    plans = PlanCache(lambda entries: len(entries) >= 2)
    for key, name in ("aa", "bb", "bc"):
        plans.make(key, builder(name))
    assert log == ["build a", "build b", "close b", "build c"]
    assert (plans.find("a").name, plans.find("b").name) == ("a", "c")


def test_a_failed_build_leaves_no_closed_job_behind(log, builder):
    plans = PlanCache(lambda entries: True)
    plans.make("a", builder("a"))
    with pytest.raises(ZeroDivisionError):
        plans.make("a", lambda: 1 / 0)
    assert plans.find("a") is None
    plans.clear()
    assert log == ["build a", "close a"]


def test_a_pipeline_keeps_the_plans_of_the_last_four_shapes(tmp_path, monkeypatch):
    text = """
        buffers.a.input = true
        buffers.b.output = true
        tasks = [{ compute = "b = a + 1" }]
    """
    planned = []
    monkeypatch.setattr(observers, "observers", [lambda executor: planned.append(executor.plan.graph.buffers["a"])])
    with pipeline.load(write_spec(tmp_path, text)) as loaded:
        for size in (1, 2, 3, 4, 1, 5, 3, 4, 1, 2):
            assert loaded.run({"a": np.arange(size, dtype=np.int32)})["b"].tolist() == list(range(1, size + 1))
    assert [buffer.shape for buffer in planned] == [(1,), (2,), (3,), (4,), (5,), (2,)]
