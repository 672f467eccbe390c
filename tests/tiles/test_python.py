"""Tiled runs from Python: lazy inputs and outputs, interrupts and progress."""

import _thread
import io
import os
import re
import sys
import threading
import tracemalloc
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
import zarr
from support import write_spec
from tiled_runs import LIMIT

import pipeline
from pipeline.cli import execute
from pipeline.support import progress

SPEC = """
    buffers = { x.input = true, y = { like = "x", output = "y.npy" } }
    tasks = [{ compute = "y = x * 2" }]
"""
X = np.arange(64 * 128 * 256, dtype="int32").reshape(64, 128, 256)


@pytest.fixture(scope="module")
def double(tmp_path_factory):
    with pipeline.loads(SPEC, base=tmp_path_factory.mktemp("double"), memory_limit="2MiB") as loaded:
        loaded.run({"x": X}, save=True)  # so that all is imported and built
        yield loaded


class Watched:
    """An array that can only be sliced, and that calls `on_read` with the number of each read."""

    dtype, shape = X.dtype, X.shape

    def __init__(self, on_read):
        self._on_read, self._reads = on_read, iter(range(10**6))

    def __getitem__(self, box):
        self._on_read(next(self._reads))
        return X[box]


def _lazy(kind, folder):
    if kind == "h5py":
        return h5py.File(folder / "x.h5", "w").create_dataset("x", data=X, chunks=(2, 128, 256))
    if kind == "zarr":
        return zarr.create_array(folder / "x.zarr", data=X, chunks=(2, 128, 256))
    if kind == "dask":
        blocks = pytest.importorskip("dask.array").from_array(X, chunks=(2, 128, 256), name=False) + 0
        blocks[0, 0].compute()  # it imports much
        return blocks
    np.save(folder / "x.npy", X.astype(">i4"))  # so the map cannot be used as it is
    return np.load(folder / "x.npy", mmap_mode="r")


@pytest.mark.parametrize("kind", ["h5py", "zarr", "dask", "memmap"])
def test_a_lazy_input_is_never_read_whole(double, tmp_path, kind):
    given = _lazy(kind, tmp_path)
    tracemalloc.start()
    try:
        result = double.run({"x": given}, save=True)["y"]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < X.nbytes / 2
    np.testing.assert_array_equal(result, X * 2)


def test_a_saved_output_is_indexed_as_numpy_would(double):
    saved, whole, s = double.run({"x": X}, save=True)["y"], X * 2, np.s_
    assert (saved.shape, saved.dtype, saved.ndim, len(saved)) == (X.shape, X.dtype, 3, 64)
    assert re.fullmatch(r"<int32 \[64, 128, 256\] in .*y.npy>", repr(saved))
    plain = [0, -1, np.int64(5), s[3, 4, 5], s[::-3], s[9:2:-2, 0, 250:], s[5:5], s[70:], s[0:0:-1], s[:1], ()]
    fancy = [s[..., 3], s[2, None, 1:3], s[[3, 1]], s[1:3, [0, 2], 5], s[2, :, [1, 2]], s[2, X[0] % 7 == 0], True]
    for index in plain + fancy:
        np.testing.assert_array_equal(saved[index], whole[index], err_msg=repr(index), strict=True)
    for index in (64, s[0, -129], s[0, 0, 0, 0]):
        with pytest.raises(IndexError):
            saved[index]
    np.testing.assert_array_equal([saved == 4, saved != saved, 1 + saved > X], [whole == 4, X != X, 1 + whole > X])
    with pytest.raises(TypeError, match="cannot be changed"):
        saved += 1
    assert np.asarray(saved, "float64").dtype == "float64"
    np.testing.assert_array_equal(double.run({"x": saved})["y"], X * 4)


def test_a_saved_output_reads_only_what_is_asked_for(double):
    saved = double.run({"x": X}, save=True)["y"]
    tracemalloc.start()
    for index in (np.s_[3], np.s_[np.int64(3)], np.s_[..., 3], np.s_[:9:4]):
        saved[index]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes * 0.7


def test_a_saved_output_whose_file_is_replaced_says_so(double):
    earlier = double.run({"x": X}, save=True)["y"]
    later = double.run({"x": X + 1}, save=True)["y"]
    with pytest.raises(pipeline.RunError, match="has changed since the run"):
        earlier[0]
    assert later[0, 0, 0] == 2


@pytest.mark.parametrize("read", [0, 7])
def test_an_interrupt_leaves_the_pipeline_usable_and_the_earlier_output_whole(double, read):
    earlier = double.run({"x": X + 1}, save=True)["y"]
    with pytest.raises(KeyboardInterrupt):
        double.run({"x": Watched(lambda number: number == read and _thread.interrupt_main())}, save=True)
    np.testing.assert_array_equal(earlier, X * 2 + 2)
    assert os.listdir(re.search("in (.*)y.npy", repr(earlier))[1]) == ["y.npy"]
    np.testing.assert_array_equal(double.run({"x": X})["y"], X * 2)


def test_a_notebook_shows_tiles_and_time_left(double, monkeypatch):
    shown, has_forecast = [], threading.Event()

    def show(bundle, raw):
        shown.append(bundle["text/plain"])
        if "left" in shown[-1]:
            has_forecast.set()

    display = SimpleNamespace(DisplayHandle=lambda: SimpleNamespace(display=show, update=show))
    ipython = SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=None), display=display)
    monkeypatch.setitem(sys.modules, "IPython", ipython)
    monkeypatch.setattr(progress, "_PATIENCE_SECONDS", 0)
    double.run({"x": Watched(lambda number: number < 12 or has_forecast.wait(60))})
    assert re.fullmatch(r"tiles: \d+ of \d+, \d+:\d\d:\d\d left", next(text for text in shown if "left" in text))
    assert shown[-1] == ""


def test_a_terminal_shows_tiles_and_time_left(tmp_path, monkeypatch):
    class Terminal(io.TextIOWrapper):
        def isatty(self):
            return True

    np.save(tmp_path / "x.npy", X[:16])
    spec = write_spec(tmp_path, SPEC.replace("x.input = true", 'x.input = "x.npy"'))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen := Terminal(io.BytesIO(), "utf-8", write_through=True))
    assert execute(["run", str(spec), *LIMIT]) == 0
    text = re.sub(r"\x1b\[[\d;?]*\w", "", screen.buffer.getvalue().decode())
    assert re.search(r"(\d+)/\1 tiles, [\d.]+ a second, [\d:]+ left", text)
