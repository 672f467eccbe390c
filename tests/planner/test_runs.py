"""What the passes promise, as seen on a device from one run to the next."""

import numpy as np
from graphs.generator import write

from pipeline.engine.job import Job, resolve_on
from pipeline.frontend.resolve import Request
from pipeline.planner import Options
from pipeline.runtime.machine import OpenCLMachine

N = 128


def launch(kernel, **args):
    return {"kernel": kernel, "args": args, "global": "n"}


def three_runs(folder, buffers, tasks):
    buffers = {name: {"dtype": "uint32", "shape": "n", **keys} for name, keys in buffers.items()}
    spec = {"params": {"n": N}, "kernels": {"all": {"file": "all.cl"}}, "buffers": buffers, "tasks": tasks}
    machine = OpenCLMachine()
    job = Job(resolve_on(machine, write(folder, spec), Request()).complete(), machine, Options(repeated=True))
    try:
        return job.plan, [job.run({}) for _ in range(3)]
    finally:
        job.close()


def test_constants_are_uploaded_once_even_if_tasks_change_them(tmp_path):
    table = {"values": list(range(N))}
    tasks = [launch("bump", dst="changed", idle="kept", k=1), launch("blend", a="kept", b="changed", dst="r", k=0)]
    _, runs = three_runs(tmp_path, {"kept": table, "changed": table, "r": {"output": True}}, tasks)
    assert [run.to_device for run in runs] == [2, 0, 0]
    for run in runs:
        np.testing.assert_array_equal(run.outputs["r"], np.arange(N) * 8 + 1)


def test_a_buffer_starts_as_zeros_in_memory_that_another_has_used(tmp_path):
    tasks = [
        launch("bump", dst="first", idle="first", k=7),
        launch("flip", src="first", dst="second"),
        launch("odd", src="second", dst="r"),  # every element is 8, so it writes nothing
    ]
    plan, runs = three_runs(tmp_path, {"first": {}, "second": {}, "r": {"output": True}}, tasks)
    assert plan.slot_of["r"] == plan.slot_of["first"]
    for run in runs:
        np.testing.assert_array_equal(run.outputs["r"], np.zeros(N))


def test_what_only_a_loops_test_needs_runs_only_when_it_is_tested(tmp_path):
    body = [{"compute": "before = r\nr = r + 2\nsteps = steps + 1\nseen = max(r + before)"}]
    buffers = {"r": {"output": True}, "steps": {"shape": 1, "output": True}, "seen": {"shape": 1, "output": True}}
    for passes, wanted, tests in [(100, 10, 2), (7, 7, 2)]:
        loop = {"for": f"t in range({passes})", "until": "seen[0] > 25", "every": 5, "body": body}
        _, runs = three_runs(tmp_path, buffers, [loop])
        for run in runs:
            assert [run.outputs[name][0] for name in buffers] == [2 * wanted, wanted, 4 * wanted - 2]
            assert run.launches <= 2 * wanted + 2 * tests
