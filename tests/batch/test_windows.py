"""The way that items reach a discrete GPU, which any device can take."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyopencl as cl
import pytest
from batches import assert_cleaned, make_batch
from numpy.testing import assert_array_equal

import pipeline
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory import held, windows


@pytest.fixture
def pinned(monkeypatch):
    """The size of each stretch of memory that is pinned."""
    sizes, pin = [], windows.pinned_bytes
    monkeypatch.setattr(windows, "pinned_bytes", lambda queue, nbytes: (sizes.append(nbytes), pin(queue, nbytes))[1])
    return sizes


@pytest.fixture
def context():
    machine = OpenCLMachine()
    machine.target(DEFAULT_DEVICE, DeviceFilter())
    return machine.context(DEFAULT_DEVICE)


def round_trip(opener, context, nbytes):
    data = np.random.default_rng(nbytes).integers(0, 256, nbytes, np.uint8)
    handle = cl.Buffer(context, cl.mem_flags.READ_WRITE, nbytes)
    with opener.writing(handle, nbytes) as window:
        window[:] = data
    with opener.queue() as queue:
        arrived = np.empty_like(data)
        cl.enqueue_copy(queue, arrived, handle)
        cl.enqueue_copy(queue, handle, ~data).wait()
    assert_array_equal(arrived, data)
    with opener.reading(handle, nbytes) as window:
        assert_array_equal(window, ~data)


def test_items_of_many_sizes_share_what_is_pinned(context, pinned):
    opener = windows.PinnedWindows(context, context.devices[0])
    for nbytes in (*range(100_000, 200_000, 999), 1, 7, 150_000):
        round_trip(opener, context, nbytes)
    assert len(pinned) <= 5
    assert max(pinned) <= 250_000


def test_threads_never_share_a_window(context, pinned):
    opener = windows.PinnedWindows(context, context.devices[0])
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda nbytes: round_trip(opener, context, nbytes), range(300_000, 300_100)))
    assert 1 <= len(pinned) <= 4


def test_a_very_large_item_is_not_held_twice(context, pinned, monkeypatch):
    monkeypatch.setattr(windows, "_LARGEST_PINNED", 1000)
    round_trip(windows.PinnedWindows(context, context.devices[0]), context, 1001)
    assert pinned == []


def test_a_batch_of_small_and_large_items(tmp_path, pinned, monkeypatch):
    monkeypatch.setattr(held, "Windows", windows.PinnedWindows)
    spec, frames = make_batch(tmp_path, range(60))
    for name in range(0, 60, 5):
        frames[str(name)] = np.random.default_rng(name).random((300 + name, 300), np.float32)
        np.save(tmp_path / f"frames/{name}.npy", frames[str(name)])
    with pipeline.load(spec) as loaded:
        loaded.run(save=True)
    assert_cleaned(tmp_path, frames)
    assert pinned
