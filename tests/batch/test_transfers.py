"""Transfers of regions, also in the way of a discrete GPU, which any device can take."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pyopencl as cl
import pytest
from batches import assert_cleaned, make_batch
from numpy.testing import assert_array_equal

import pipeline
from pipeline.diagnostics import Problem
from pipeline.formats import DataPath
from pipeline.ir.graph import Buffer
from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine
from pipeline.runtime.memory import chunks, pools, transfers
from pipeline.runtime.memory.feeds import ArrayFeed, FileFeed
from pipeline.runtime.memory.regions import Region
from pipeline.runtime.memory.transfers import Transfers
from pipeline.support.dtypes import Numeric


@pytest.fixture
def pinned(monkeypatch):
    """The size of each stretch of memory that is pinned."""
    sizes, pin = [], pools.pinned_bytes
    monkeypatch.setattr(pools, "pinned_bytes", lambda queue, nbytes: (sizes.append(nbytes), pin(queue, nbytes))[1])
    return sizes


@pytest.fixture
def context():
    machine = OpenCLMachine()
    machine.target(DEFAULT_DEVICE, DeviceFilter())
    return machine.context(DEFAULT_DEVICE)


def discrete(context):
    return Transfers(context, context.devices[0], shares_host_memory=False)


def round_trip(opener, context, nbytes):
    data = np.random.default_rng(nbytes).integers(0, 256, nbytes, np.uint8)
    handle = cl.Buffer(context, cl.mem_flags.READ_WRITE, nbytes)
    with opener.writing(Region(handle, 0, nbytes)) as window:
        window[:] = data
    with opener.queue() as queue:
        arrived = np.empty_like(data)
        cl.enqueue_copy(queue, arrived, handle)
        cl.enqueue_copy(queue, handle, ~data).wait()
    assert_array_equal(arrived, data)
    with opener.reading(Region(handle, 0, nbytes)) as window:
        assert_array_equal(window, ~data)


def test_items_of_many_sizes_share_what_is_pinned(context, pinned):
    opener = discrete(context)
    for nbytes in (*range(100_000, 200_000, 999), 1, 7, 150_000):
        round_trip(opener, context, nbytes)
    assert len(pinned) <= 5
    assert max(pinned) <= 250_000


def test_threads_never_share_a_window(context, pinned):
    opener = discrete(context)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda nbytes: round_trip(opener, context, nbytes), range(300_000, 300_100)))
    assert 1 <= len(pinned) <= 4


def test_a_very_large_item_is_not_held_twice(context, pinned, monkeypatch):
    monkeypatch.setattr(transfers, "_LARGEST_PINNED", 1000)
    round_trip(discrete(context), context, 1001)
    assert pinned == []


def test_a_batch_of_small_and_large_items(tmp_path, pinned, monkeypatch):
    real = OpenCLMachine.target
    monkeypatch.setattr(OpenCLMachine, "target", lambda *asked: replace(real(*asked), shares_host_memory=False))
    spec, frames = make_batch(tmp_path, range(60))
    for name in range(0, 60, 5):
        frames[str(name)] = np.random.default_rng(name).random((300 + name, 300), np.float32)
        np.save(tmp_path / f"frames/{name}.npy", frames[str(name)])
    with pipeline.load(spec) as loaded:
        loaded.run(save=True)
    assert_cleaned(tmp_path, frames)
    assert pinned


@pytest.fixture
def small_chunks(monkeypatch):
    for module in (chunks, transfers):
        monkeypatch.setattr(module, "CHUNK_BYTES", 64)


def buffer_of(shape, lanes=1):
    return Buffer("a", Numeric("int32", lanes), tuple(map(int, shape)), place=None)


def box_in(rng, shape, sizes):
    starts = [int(rng.integers(whole - size + 1)) for whole, size in zip(shape, sizes, strict=True)]
    return tuple(slice(start, start + int(size)) for start, size in zip(starts, sizes, strict=True))


@pytest.mark.parametrize("shares_host_memory", [True, False], ids=["mapped", "pinned"])
@pytest.mark.parametrize("source", ["array", "file", "converted file"])
def test_a_box_reaches_a_box_and_nothing_else(tmp_path, context, small_chunks, shares_host_memory, source):
    rng, mover = np.random.default_rng(1), Transfers(context, context.devices[0], shares_host_memory)
    for number in range(60):
        sizes = rng.integers(1, 6, number % 6)
        sizes[-1:] *= rng.choice([0, 1, 1, 1, 1, 7, 7])
        host_shape, device_shape = (tuple(sizes + rng.choice([0, 0, 1, 3], sizes.size)) for _ in range(2))
        host_box, device_box = box_in(rng, host_shape, sizes), box_in(rng, device_shape, sizes)
        host, expected = (rng.integers(1, 999, shape, np.int32) for shape in (host_shape, device_shape))
        if not (host.size and expected.size):
            continue
        handle = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=expected)
        region, path = Region.of_box(handle, buffer_of(device_shape), device_box), tmp_path / f"{number}.npy"
        part, buffer = np.asarray(host[host_box]), buffer_of(tuple(sizes))
        np.save(path, part.astype(">i8") if source == "converted file" else part)
        feed = ArrayFeed(buffer, part) if source == "array" else FileFeed(buffer, DataPath(path))

        mover.upload(feed, region)
        expected[device_box], arrived = host[host_box], np.empty_like(expected)
        with mover.queue() as queue:
            cl.enqueue_copy(queue, arrived, handle)
        assert_array_equal(arrived, expected)

        back, wanted = np.zeros_like(host), np.zeros_like(host)
        mover.download(region, back[(*host_box, ...)])
        wanted[host_box] = host[host_box]
        assert_array_equal(back, wanted)


def test_a_box_of_padded_vectors(context):
    whole, box = buffer_of((4, 5), lanes=3), (slice(1, 3), slice(2, 5))
    host, out = np.arange(60, dtype=np.int32).reshape(4, 5, 3), np.empty((2, 3, 4), np.int32)
    region = Region.of_box(cl.Buffer(context, cl.mem_flags.READ_WRITE, whole.nbytes), whole, box)
    discrete(context).upload(ArrayFeed(buffer_of((2, 3), lanes=3), host[box]), region)
    discrete(context).download(region, out)
    assert_array_equal(out[..., :3], host[box])


def test_a_file_that_shrinks_while_it_is_read_is_an_error(tmp_path):
    host, path = np.arange(100, dtype=np.int32), tmp_path / "a.npy"
    np.save(path, host)
    feed, half = FileFeed(buffer_of(host.shape), DataPath(path)).in_parts(), np.empty(200, np.uint8)
    path.write_bytes(path.read_bytes()[:-100])
    feed.read_part(40, half)
    assert_array_equal(half.view(np.int32), host[10:60])
    with pytest.raises(Problem, match="cut short"):
        feed.read_part(200, half)


@pytest.mark.parametrize("box", [(slice(0, 5),), (slice(-1, 2),), (slice(0, 4, 2),), ()])
def test_what_is_no_box_is_refused(box):
    with pytest.raises(ValueError, match="is no box"):
        Region.of_box(None, buffer_of((4,)), box)


def test_chunks_and_windows_share_what_is_pinned(context, pinned, small_chunks, monkeypatch):
    monkeypatch.setattr(transfers, "COPY_THREADS", 1)
    mover, host = discrete(context), np.arange(1000, dtype=np.int32)
    region = Region(cl.Buffer(context, cl.mem_flags.READ_WRITE, host.nbytes), 0, host.nbytes)
    with pytest.raises(Problem, match=r"0\.5"):
        mover.upload(ArrayFeed(buffer_of(host.shape), np.where(host == 900, 0.5, host)), region)
    mover.upload(ArrayFeed(buffer_of(host.shape), host), region)
    with mover.reading(region) as window:
        assert_array_equal(window.view(np.int32), host)
    assert len(pinned) == 1
