"""What the passes promise, as seen on a device from one run to the next."""

import numpy as np
from graphs.generator import write

from pipeline.job import Job, resolve_on
from pipeline.planner import Options
from pipeline.resolve import Request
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
