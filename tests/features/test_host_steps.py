"""`python` tasks, and the examples that show them and structs."""

import json
import queue
import re
import sys
import tomllib
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster.vq import kmeans2
from scipy.sparse.csgraph import shortest_path
from support import SPECS, cli, run_spec, write_spec

import pipeline
from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine


@pytest.fixture
def steps(monkeypatch):
    """A module, "steps", on which a test puts its functions."""
    module = SimpleNamespace()
    monkeypatch.setitem(sys.modules, "steps", module)
    return module


def test_views_and_values_arrive_as_keywords(tmp_path, steps):
    seen = []

    def note(row, odd, points, first, t, sizes, no):
        seen.append((odd.tolist(), points.shape, first, t, sizes, no.shape))
        row[:] = 10 * t + odd

    steps.note = note
    text = """
    buffers.m = { dtype = "int32", shape = [3, 2], output = true }
    buffers.a = { dtype = "int32", values = [1, 2, 3, 4] }
    buffers.points = { dtype = "float3", shape = 5 }
    [[tasks]]
    for = "t in range(3)"
    [[tasks.body]]
    python = "steps:note"
    args = { row = "m[t]", odd = "a[::2]", points = "points", first = "a[0]", t = "t", sizes = "m.shape", no = "a[:0]" }
    writes = ["row"]
    [[tasks.body]]
    compute = "a = a + 1"
    """
    assert run_spec(tmp_path, text)["m"].tolist() == [[1, 3], [12, 14], [23, 25]]
    assert seen == [([1 + t, 3 + t], (5, 3), 1 + t, t, [3, 2], (0,)) for t in range(3)]


def test_structs_arrive_as_structured_arrays(tmp_path, steps):
    steps.order = lambda items: items.sort(order="key")
    text = """
    kernels.types.source = "typedef struct { char tag; float key; } Item;"
    buffers.items = { dtype = "Item", values = [{ tag = 1, key = 9 }, { tag = 2, key = -1 }], output = true }
    tasks = [{ python = "steps:order", args = { items = "items" }, writes = ["items"] }]
    """
    assert run_spec(tmp_path, text)["items"].tolist() == [(2, -1), (1, 9)]


def test_independent_work_goes_on_during_a_step(tmp_path, steps):
    """The step ends only once the device has finished the task that follows it."""
    launched = queue.Queue()

    def enqueued(step, event):
        if step.operation.origin.name == "later":
            launched.put(event)

    def wait(a):
        launched.get(timeout=60).wait()
        a[0] = 1

    steps.wait = wait
    text = """
    buffers.a = { dtype = "int32", shape = 1, output = true }
    buffers.b = { dtype = "int32", values = [4], output = true }
    tasks = [{ python = "steps:wait", args = { a = "a" }, writes = ["a"] }, { name = "later", compute = "b = b + 1" }]
    """
    machine = OpenCLMachine()
    graph = resolve_on(machine, write_spec(tmp_path, text), Request()).complete()
    found = Job(graph, machine, Options(), SimpleNamespace(enqueued=enqueued, worked=lambda *_: None)).run({}).outputs
    assert (found["a"], found["b"]) == (1, 5)


TIDY = """
buffers.a = { dtype = "int32", values = [3, 1, 2], output = "a.npy" }
tasks = [{ name = "tidy", python = "my steps/tidy.py:tidy", args = { a = "a" }, writes = ["a"] }]
"""


def test_an_exception_names_the_task_and_shows_the_users_traceback(tmp_path):
    files = {"my steps/tidy.py": "from nearby import ratio\ndef tidy(a):\n    ratio(0)\n"}
    files["my steps/nearby.py"] = "def ratio(n):\n    return 1 / n\n"
    done = cli("run", write_spec(tmp_path, TIDY, files))
    assert done.returncode == 1
    for part in ('task "tidy"', 'tidy.py", line 3, in tidy', "return 1 / n", "ZeroDivisionError"):
        assert part in done.stderr
    assert done.stderr.count('File "') == 2
    assert not (tmp_path / "a.npy").exists()


def test_a_changed_file_is_run_again(tmp_path):
    for body, expected in [("a.sort()", [1, 2, 3]), ("a *= 2", [6, 2, 4])]:
        assert run_spec(tmp_path, TIDY, files={"my steps/tidy.py": f"def tidy(a): {body}"})["a"].tolist() == expected


@pytest.mark.parametrize(
    ("text", "source", "message"),
    [
        (TIDY.replace(', writes = ["a"]', ""), "def tidy(a): a.sort()", "list what the function changes in writes"),
        (TIDY, "def tidy(a): raise SystemExit(0)", "SystemExit"),
        (TIDY, "def tidy(a): yield a", "would run none of its body"),
        (TIDY, "import not_installed\ndef tidy(a): pass", "No module named 'not_installed'"),
    ],
)
def test_a_step_that_cannot_work_says_why(tmp_path, text, source, message):
    with pytest.raises(pipeline.PipelineError, match=message):
        run_spec(tmp_path, text, files={"my steps/tidy.py": source})


def test_a_failure_stops_later_steps_and_spares_later_runs(tmp_path, steps):
    calls = []
    steps.fail_once = lambda a: calls.append("first") or 1 / (len(calls) - 1)
    steps.follow = lambda a: calls.append("second")
    text = """
    buffers.a = { dtype = "int32", values = [1], output = true }
    tasks = [
      { python = "steps:fail_once", args = { a = "a" }, writes = ["a"] },
      { compute = "a = a + 1" },
      { python = "steps:follow", args = { a = "a" } },
    ]
    """
    with pipeline.load(write_spec(tmp_path, text)) as loaded:
        with pytest.raises(pipeline.RunError) as failure:
            loaded.run()
        assert isinstance(failure.value.__cause__, ZeroDivisionError)
        assert loaded.run()["a"] == [2]
    assert calls == ["first", "first", "second"]


@pytest.mark.parametrize(
    ("source", "codes"),
    [
        ("def tidy(a, b=1, *, c=2): pass", []),
        ("def tidy(**anything): pass", []),
        ("from elsewhere import *", []),
        ("from elsewhere import other as tidy", []),
        ("@changes_the_signature\ndef tidy(b): pass", []),
        ("def tidy(b): pass\ntidy = partial(tidy, b=1)", []),
        ("def tidy_up(a): pass", ["python-import"]),
        ("def tidy(a) pass", ["python-import"]),
        ("def tidy(array): pass", ["unknown-parameter"]),
        ("def tidy(a, *, b): pass", ["argument-count"]),
    ],
)
def test_check_reads_the_function_and_runs_nothing(tmp_path, source, codes):
    spec = write_spec(tmp_path, TIDY, {"my steps/tidy.py": f"raise RuntimeError\n{source}\n"})
    assert [problem.code for problem in pipeline.check(spec)] == codes


def test_a_scan_on_the_device_moves_nothing(tmp_path):
    pytest.importorskip("mako")
    source = """
    from pyopencl.scan import InclusiveScanKernel

    def scan(x):
        InclusiveScanKernel(x.context, x.dtype, "a + b", neutral="0")(x)
    """
    text = """
    buffers.x = { dtype = "int32", shape = 3000, fill = "i % 7", output = "x.npy" }
    tasks = [
      { python = "scan.py:scan", args = { x = "x[1024:]" }, writes = ["x"], on_device = true },
      { compute = "x = -x" },
    ]
    """
    done = cli("run", write_spec(tmp_path, text, {"scan.py": source}), "--json")
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["transfers"] == {"to_device": 0, "to_host": 1}
    x = np.arange(3000) % 7
    assert_array_equal(np.load(tmp_path / "x.npy"), -np.concatenate([x[:1024], x[1024:].cumsum()]))


def test_kmeans_agrees_with_scipy():
    # Clouds that overlap take many passes to settle.
    with pipeline.load(SPECS / "kmeans.toml", params={"spread": 3, "per_cloud": 300}) as kmeans:
        found = kmeans.run()
    scatter = np.random.default_rng(1).normal(0, 3, (300, 4, 2)).astype(np.float32)
    points = (np.float32([[0, 0], [8, 1], [2, 7], [9, 9]]) + scatter).reshape(-1, 2).astype(float)
    centres, labels = kmeans2(points, np.array([[3.0, 3], [4, 3], [3, 4], [4, 4]]), iter=100, minit="matrix")
    assert_array_equal(found["labels"].ravel(), labels)
    assert_allclose(found["centres"], centres, atol=1e-5)


def hops_by_scipy(graph, start):
    return np.nan_to_num(shortest_path(graph, unweighted=True, indices=start), posinf=-1)


@pytest.mark.parametrize("start", [0, 5, 7])
def test_bfs_agrees_with_scipy(start):
    buffers = tomllib.loads((SPECS / "bfs.toml").read_text())["buffers"]
    edges, firsts = buffers["edges"]["values"], [node["first"] for node in buffers["nodes"]["values"]]
    graph = sparse.csr_array((np.ones(len(edges)), edges, [*firsts, len(edges)]), (len(firsts),) * 2)
    with pipeline.load(SPECS / "bfs.toml", params={"start": start}) as bfs:
        assert_array_equal(bfs.run()["hops"], hops_by_scipy(graph, start))


def test_bfs_agrees_with_scipy_on_a_large_graph(tmp_path):
    ends = np.random.default_rng(0).integers(0, 5000, (2, 10000))
    graph = sparse.csr_array((np.ones(10000), tuple(ends)), (5000, 5000))
    nodes = np.rec.fromarrays([graph.indptr[:-1], np.diff(graph.indptr)], names="first,count")
    text = re.sub(r"(?s)values = \[.*?\]", "input = true", (SPECS / "bfs.toml").read_text(), count=2)
    text = re.sub("expect.*", "", text).replace("../kernels", str(SPECS.parent / "kernels"))
    found = run_spec(tmp_path, text, {"nodes": nodes, "edges": graph.indices}, params={"start": int(ends[0, 0])})
    assert found["hops"].max() > 10
    assert_array_equal(found["hops"], hops_by_scipy(graph, ends[0, 0]))
