"""Large graphs of the kinds that invite quadratic work. Function calls are counted, since times are noisy."""

import cProfile
import pstats

import pytest
from planner.planning import graph_of
from planner.verifier import verify

from pipeline.ir.plan import all_steps
from pipeline.planner import Options, make_plan


def flip(src, dst, **keys):
    return {"kernel": "flip", "args": {"src": src, "dst": dst}, "global": "n", **keys}


def loop(body, **keys):
    return {"for": "t in range(5)", "body": body, **keys}


def readers(numbers):
    return [flip("b0", f"b{number + 1}", name=f"t{number}") for number in numbers]


GRAPHS = {
    "a chain": lambda n: [flip(f"b{i}", f"b{i + 1}") for i in range(n)],
    "a chain of statements": lambda n: [{"compute": f"b{i + 1} = b{i} + 1"} for i in range(n)],
    "a join": lambda n: [*readers(range(n)), flip("b1", "b0", after=[f"t{i}" for i in range(n)])],
    "many after many": lambda n: [
        loop(readers(range(n // 2)), name="first"),
        loop(readers(range(n // 2, n)), after=["first"]),
    ],
    "rows written, then all read": lambda n: [
        *(flip("b0", f"rows[{i}]") for i in range(n // 2)),
        *(flip("rows", f"b{i + 1}") for i in range(n // 2)),
    ],
    "all read, then rows written": lambda n: [
        *(flip("rows", f"b{i + 1}") for i in range(n // 2)),
        *(flip("b0", f"rows[{i}]") for i in range(n // 2)),
    ],
    "a delay line": lambda n: [loop([{"compute": f"b{i} = b{i - 1}"} for i in range(n, 0, -1)])],
}


def work(folder, tasks, count):
    buffers = {f"b{number}": {"dtype": "uint32", "shape": "n"} for number in range(count + 1)}
    buffers[f"b{count}"]["output"] = True
    buffers["rows"] = {"dtype": "uint32", "shape": [count, "n"]}
    spec = {"params": {"n": 128}, "kernels": {"all": {"file": "all.cl"}}, "buffers": buffers, "tasks": tasks(count)}
    graph = graph_of(folder, spec)
    with cProfile.Profile() as profile:
        plan = make_plan(graph, Options())
    return plan, pstats.Stats(profile).total_calls


@pytest.mark.parametrize("kind", GRAPHS)
def test_planning_grows_in_step_with_the_spec(tmp_path, monkeypatch, kind):
    monkeypatch.setattr("pipeline.planner.analysis.hazards._CROWD", 16)
    monkeypatch.setattr("pipeline.planner.schedule.memory._CANDIDATES", 16)
    (small, few), (large, many) = (work(tmp_path, GRAPHS[kind], count) for count in (100, 400))
    verify(small, histories=0)
    assert many <= 4.8 * few
    assert sum(len(step.waits) for step in all_steps(large.steps)) <= 3 * 400
