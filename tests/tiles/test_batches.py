"""Items, streams and tests whose data does not fit on the device."""

import h5py
import numpy as np
import pytest
from scipy import ndimage
from support import cli_in_process, write_spec
from tiled_runs import LIMIT, run_here

import pipeline
from pipeline.tiles.running import passing

BATCH = """
    batch = { id = "files", gain = [2, 3] }
    [buffers]
    frame = { input = "in/{id}.npy" }
    own = { like = "frame", output = "out/{id}_{gain}.npy" }
    member = { like = "frame", output = "out/{id}_{gain}.h5::copy" }
    top = { gather = true, output = "out/top.csv" }
    [[tasks]]
    use = "std:maximum"
    args = { src = "frame", dst = "spread" }
    [[tasks]]
    compute = "own = spread * gain; member = own; top = max(own)"
"""


def frames(count, *shape):
    return np.random.default_rng(0).integers(0, 10**6, (count, *shape), "int32")


def test_large_items_are_cut_and_small_ones_are_not(tmp_path):
    (tmp_path / "in").mkdir()
    given = {"a": frames(1, 5, 6)[0], "b": frames(1, 600, 500)[0], "c": frames(2, 5, 6)[1]}
    for name, frame in given.items():
        np.save(tmp_path / f"in/{name}.npy", frame)
    spec = write_spec(tmp_path, BATCH)
    result = run_here(spec, *LIMIT)
    assert result["tiles"] > 2
    assert result["device_bytes"] <= 1 << 20
    assert result["items"]["done"] == sum(result["items"]["by_device"].values()) == 6
    rows = ["id,gain,top"]
    for name, gain in ((name, gain) for name in given for gain in (2, 3)):
        expected = ndimage.maximum_filter(given[name], 3) * gain
        np.testing.assert_array_equal(np.load(tmp_path / f"out/{name}_{gain}.npy"), expected)
        with h5py.File(tmp_path / f"out/{name}_{gain}.h5") as file:
            np.testing.assert_array_equal(file["copy"], expected)
        rows.append(f'"{name}",{gain},{expected.max()}')
    assert (tmp_path / "out/top.csv").read_text().splitlines() == rows
    (tmp_path / "out/b_3.npy").unlink()
    assert run_here(spec, *LIMIT, "--resume")["items"]["done"] == 1
    assert not list(tmp_path.rglob("*.tmp"))


def test_large_slices_are_stacked_and_carried(tmp_path, monkeypatch):
    monkeypatch.setattr(passing, "SLAB_BYTES", 0)
    text = """
        batch.z = "slices"
        tasks = [{ compute = "trail = trail // 2 + frame; stack = trail + z; count += 1" }]
        [buffers]
        frame = { input = "frames.npy", slice = "z" }
        stack = { like = "frame", slice = "z", output = "stack.npy" }
        trail = { like = "frame", fill = 64, carry = true }
        count = { dtype = "int32", shape = [], carry = true, output = true, expect = { values = [3] } }
    """
    np.save(tmp_path / "frames.npy", given := frames(3, 600, 500))
    spec = write_spec(tmp_path, text)
    result = run_here(spec, *LIMIT)
    assert (result["tiles"] > 2, result["outputs"]["count"]) == (True, 3)
    trail = 64
    for z, found in enumerate(np.load(tmp_path / "stack.npy")):
        np.testing.assert_array_equal(found, (trail := trail // 2 + given[z]) + z)
    assert " tiles of " in cli_in_process(["plan", spec.name, *LIMIT], tmp_path).stdout
    (tmp_path / "stack.npy").unlink()
    assert "1 expectation met" in cli_in_process(["test", spec.name, *LIMIT], tmp_path).stdout
    assert not (tmp_path / "stack.npy").exists()


@pytest.mark.parametrize(("fault", "verdict"), [(0, "1 passed"), (1, "the worst is y[599, 7]")])
def test_expectations_are_compared_after_a_tiled_run(tmp_path, fault, verdict):
    text = """
        buffers = { x.input = "x.npy", y = { like = "x", output = "y.npy", expect.file = "right.npy" } }
        tasks = [{ compute = "y = x * 2" }]
    """
    np.save(tmp_path / "x.npy", x := frames(1, 600, 500)[0])
    right = x * 2
    right[599, 7] += fault
    np.save(tmp_path / "right.npy", right)
    done = cli_in_process(["test", write_spec(tmp_path, text).name, *LIMIT], tmp_path)
    assert (done.returncode, verdict in done.stdout) == (fault, True), done.stdout
    assert not (tmp_path / "y.npy").exists()


def test_a_stream_keeps_its_order_and_lets_the_caller_refill_an_array():
    small, large = np.zeros(5, "int32"), np.zeros(300_000, "int32")

    def items():
        for number, array in enumerate([small, large, large, small, small, large]):
            array[:] = number
            yield {"x": array}

    text = 'buffers = { x.input = true, y.output = true }\ntasks = [{ compute = "y = x * 2" }]'
    with pipeline.loads(text, memory_limit="1MiB") as loaded:
        found = [(len(out["y"]), *np.unique(out["y"])) for out in loaded.stream(items())]
    assert found == [(5, 0), (300_000, 2), (300_000, 4), (5, 6), (5, 8), (300_000, 10)]
