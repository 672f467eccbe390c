"""A pipeline inside another program: its context, its arrays, its events and its threads."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pyopencl.array
import pytest
from numpy.testing import assert_array_equal
from support import SPECS, write_spec

import pipeline
from pipeline.runtime.memory import transfers

SPEC = '''
params.amount = 1
kernels.add.source = """
kernel void add(global const int *x, global int *y, int amount) { y[get_global_id(0)] += x[get_global_id(0)] + amount; }
"""
buffers.x = { dtype = "int32", input = true }
buffers.y = { dtype = "int32", input = true, output = true }
tasks = [{ kernel = "add", global = "x.size" }]
'''
X = np.arange(300000, dtype=np.int32)


@pytest.fixture
def spec(tmp_path):
    return write_spec(tmp_path, SPEC)


@pytest.fixture(scope="module")
def queue(device):
    context = cl.Context([device.handle])  # Intel's runtime wants it kept
    yield cl.CommandQueue(context)


def test_device_arrays_in_and_out_with_no_transfer(spec, queue, monkeypatch):
    for method in ("upload", "download", "writing", "reading"):
        monkeypatch.delattr(transfers.Transfers, method)
    x, y = cl.array.to_device(queue, X), cl.array.to_device(queue, 2 * X)
    with pipeline.load(spec, queue=queue) as loaded:
        first = loaded.run({"x": x, "y": y}, to_host=False)["y"]
        second = loaded.run({"x": first, "y": first}, to_host=False)["y"]
    assert first.context == queue.context
    assert_array_equal([each.get() for each in (x, y, first, second)], [X, 2 * X, 3 * X + 1, 6 * X + 3])


def test_a_slice_of_a_device_array_beside_a_host_array(spec, queue):
    with pipeline.load(spec, queue=queue) as loaded:
        assert_array_equal(
            loaded.run({"x": cl.array.to_device(queue, X)[3:103], "y": X[:100]})["y"], X[3:103] + X[:100] + 1
        )


def test_arrays_that_cannot_be_used(spec, queue, device):
    other = cl.Context([device.handle])
    stranger = cl.array.to_device(cl.CommandQueue(other), X)
    gaps, floats = cl.array.to_device(queue, np.tile(X, 2))[::2], cl.array.to_device(queue, X.astype(np.float32))
    with pipeline.load(spec, queue=queue) as loaded:
        for x, message in [(stranger, "another context"), (gaps, "contiguous"), (floats, "int32")]:
            with pytest.raises(pipeline.SpecError, match=message):
                loaded.run({"x": x, "y": X})


def test_events_are_respected_both_ways(spec, queue, device):
    """The input is filled on a second queue only when a gate opens, and the output is read on a third."""
    if device.is_simulator:
        pytest.skip("the simulator hangs behind a user event")
    filling, reading = cl.CommandQueue(queue.context), cl.CommandQueue(queue.context)
    x, y = cl.array.to_device(queue, 0 * X), cl.array.to_device(queue, X)
    with pipeline.load(spec, queue=queue) as loaded:
        loaded.run({"x": x, "y": y}, to_host=False)["y"].finish()
        gate = cl.UserEvent(queue.context)
        x.add_event(cl.enqueue_copy(filling, x.data, y.data, wait_for=[gate]))
        filling.flush()
        opener = threading.Timer(0.3, gate.set_status, [cl.command_execution_status.COMPLETE])
        opener.start()
        found = loaded.run({"x": x, "y": y}, to_host=False)["y"].get(reading)
        opener.join()
    assert_array_equal(found, 2 * X + 1)


def test_a_sub_device(spec, find_device):
    cpu = find_device(
        "can be partitioned",
        lambda device: device.type == "cpu" and not device.is_pocl and device.handle.partition_max_sub_devices > 1,
    )
    part = cpu.handle.create_sub_devices([cl.device_partition_property.EQUALLY, 1])[0]
    context = cl.Context([part])
    with pipeline.load(spec, queue=cl.CommandQueue(context)) as loaded:
        del context
        assert_array_equal(loaded.run({"x": X, "y": X})["y"], 2 * X + 1)


def test_close_lets_go_of_the_callers_context(spec, device):
    queue = cl.CommandQueue(context := cl.Context([device.handle]))
    if not device.is_pocl:
        pytest.skip("only PoCL counts a context's buffers, queues and programs among its references")
    with pipeline.load(spec, queue=queue) as loaded:  # after which the driver keeps one reference of its own
        loaded.run({"x": X, "y": X})
    before = context.reference_count
    loaded = pipeline.load(spec, queue=queue)
    gc.disable()
    try:
        loaded.run({"x": X, "y": X})
        assert context.reference_count > before
        loaded.close()
        assert context.reference_count == before
    finally:
        gc.enable()
    with pytest.raises(pipeline.PipelineError, match="closed"):
        loaded.run({"x": X, "y": X})


def held():
    """Resident bytes, threads, open files and objects of ours or pyopencl's."""
    gc.collect()
    # Other objects come and go with the threads and caches of whatever ran before in this process.
    objects = sum(str(type(each).__module__).startswith(("pipeline", "pyopencl")) for each in gc.get_objects())
    with open("/proc/self/statm") as status:
        resident = int(status.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
    return np.array([resident, threading.active_count(), len(os.listdir("/proc/self/fd")), objects])


@pytest.mark.parametrize("embedded", [False, True])
def test_rounds_of_load_run_and_close_leak_nothing(spec, queue, embedded):
    """PIPELINE_TEST_ROUNDS=1000 makes it the long test. Each round has over 2 MB of buffers."""
    rounds = int(os.environ.get("PIPELINE_TEST_ROUNDS", 20 if embedded else 100))

    def go(count):
        for _ in range(count):
            with pipeline.load(spec, queue=queue if embedded else None) as loaded:
                assert loaded.run({"x": X, "y": X})["y"][-1] == 2 * X[-1] + 1

    go(10)
    before = held()
    go(rounds)
    growth = held() - before
    assert (growth <= [16 << 20, 0, 0, 15]).all(), growth


def test_separate_pipelines_run_from_separate_threads(spec):
    def work(amount):
        with pipeline.load(spec, params={"amount": amount}) as loaded:
            return all((loaded.run({"x": X, "y": X * n})["y"] == X * (n + 1) + amount).all() for n in range(10))

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(work, range(8)))


def test_one_pipeline_takes_threads_in_turn(spec):
    with pipeline.load(spec) as loaded, ThreadPoolExecutor(4) as threads:
        sizes = [1024 * (1 + n % 2) for n in range(40)]
        results = threads.map(lambda n: loaded.run({"x": X[: sizes[n]], "y": X[: sizes[n]] * n})["y"], range(40))
        for n, found in enumerate(results):
            assert_array_equal(found, X[: sizes[n]] * (n + 1) + 1)


def test_a_queue_whose_context_was_dropped_is_explained(find_device):
    intel = find_device("is Intel's CPU runtime", lambda device: device.is_intel_cpu)
    queue = cl.CommandQueue(cl.Context([intel.handle]))
    with pytest.raises(pipeline.RunError, match="keep the context in a variable"):
        pipeline.load(SPECS / "saxpy.toml", queue=queue)
