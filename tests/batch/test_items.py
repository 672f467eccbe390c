import contextlib
import json
import os
import pty
import re
import subprocess
import sys

import numpy as np
import pytest
import tifffile
from batches import CARRY, GATHER, assert_cleaned, cleaned, make_batch, run_json, trail_of
from scipy import ndimage
from support import SPECS, cli, write_spec

import pipeline
from pipeline.engine import stages
from pipeline.support import observers


def run(spec, **options):
    with pipeline.load(spec, **options) as loaded:
        return loaded.run(save=True)


def test_what_is_the_same_for_every_item_happens_once(tmp_path):
    spec, frames = make_batch(tmp_path)
    result = run_json(spec)
    assert_cleaned(tmp_path, frames)
    assert (result["plans"], result["launches"]) == (1, 12 + 1)
    assert result["transfers"] == {"to_device": 12 + 1, "to_host": 12}
    assert result["limited_by"] in ("reading", "computing", "writing")


def test_carry_follows_the_natural_order_and_slices_are_gathered_in_it(tmp_path):
    spec, frames = make_batch(tmp_path, ["a2", "a10", "a100", "b1"], CARRY + GATHER)
    run(spec)
    np.testing.assert_array_equal(np.load(tmp_path / "trail.npy"), trail_of(frames.values()))
    np.testing.assert_array_equal(np.load(tmp_path / "stack.npy"), cleaned(np.stack(list(frames.values()))))


def test_large_items_go_through_the_threads(tmp_path):
    spec, frames = make_batch(tmp_path, range(8), CARRY + GATHER, shape=(1100, 1000))
    run(spec)
    assert_cleaned(tmp_path, frames)
    np.testing.assert_array_equal(np.load(tmp_path / "trail.npy"), trail_of(frames.values()))


def test_each_shape_gets_one_plan(tmp_path):
    _, small = make_batch(tmp_path, [1, 3, 5])
    spec, large = make_batch(tmp_path, [2, 4], shape=(7, 9))
    assert run_json(spec)["plans"] == 2
    assert_cleaned(tmp_path, small | large)


def test_shapes_that_take_turns_share_the_inputs_that_have_no_key(tmp_path):
    random = np.random.default_rng(0)
    table, bias = random.integers(0, 99, (2, 50), np.int32)
    np.save(tmp_path / "table.npy", table)
    np.save(tmp_path / "bias.npy", bias)
    items = [random.integers(0, 50, 1 + number % 12, np.int32) for number in range(36)]
    for number, codes in enumerate(items):
        np.save(tmp_path / f"in{number}.npy", codes)
    text = """
        batch.id = "files"
        kernels.k.file = "k.cl"
        [buffers]
        table = { input = "table.npy" }
        bias = { input = "bias.npy" }
        codes = { input = "in{id}.npy" }
        found = { like = "codes", output = "out/{id}.npy" }
        [[tasks]]
        compute = "bias = bias * codes.size + table"
        [[tasks]]
        kernel = "look"
        global = "codes.size"
    """
    kernel = """
        kernel void look(global const int *codes, global const int *table, global const int *bias, global int *found) {
            size_t i = get_global_id(0);
            found[i] = table[codes[i]] + bias[codes[i]];
        }
    """
    result = run_json(write_spec(tmp_path, text, {"k.cl": kernel}))
    for number, codes in enumerate(items):
        expected = (2 * table + bias * codes.size)[codes]
        np.testing.assert_array_equal(np.load(tmp_path / f"out/{number}.npy"), expected)
    assert result["plans"] == 12
    # Each shape changes the bias in its own way, and so loads it for itself.
    assert result["transfers"]["to_device"] == 36 + 1 + 12


@pytest.mark.parametrize(("change", "plans"), [("", 12), ("table = table + 1;", 24)])
def test_only_the_memory_that_plans_hold_for_themselves_limits_their_number(tmp_path, monkeypatch, change, plans):
    np.save(tmp_path / "table.npy", np.arange(10_000, dtype=np.int32))
    for number in range(24):
        np.save(tmp_path / f"in{number}.npy", np.full(1 + number % 12, number, np.int32))
    text = f"""
        batch.id = "files"
        buffers.table.input = "table.npy"
        buffers.item.input = "in{{id}}.npy"
        buffers.sums.output = "out/{{id}}.npy"
        tasks = [{{ compute = "{change} sums = item + table[:item.size]" }}]
    """
    monkeypatch.setattr(stages, "_SPARE_BYTES", 100_000)
    made = []
    monkeypatch.setattr(observers, "observers", [lambda executor: made.append(executor.plan.graph)])
    run(write_spec(tmp_path, text))
    assert sum(graph.data["item"].path is None for graph in made) == plans
    assert np.load(tmp_path / "out/14.npy").tolist() == [14 + bool(change) + n for n in range(3)]


def test_a_join_a_sweep_and_a_state_for_each_value(tmp_path):
    for name in (1, 2, 3):
        np.save(tmp_path / f"frame_{name}.npy", np.arange(4, dtype=np.float32) * name)
        np.savetxt(tmp_path / f"mask_{name}.csv", np.arange(4) < name, fmt="%d")
    spec = write_spec(
        tmp_path,
        """
        params.twice = "2 * sigma"
        [batch]
        id = "files"
        sigma = [1.0, 2.5]
        [buffers]
        frame = { input = "frame_{id}.npy" }
        mask = { input = "mask_{id}.csv", dtype = "float32" }
        fresh = { like = "frame", output = "out/{id}_{sigma}.npy" }
        total = { like = "frame", carry = true, output = "total_{sigma}.npy" }
        items = { dtype = "int32", shape = 1, carry = true, output = true }
        [[tasks]]
        compute = '''
        fresh = fresh + frame * mask * twice
        total = total + fresh
        items = items + 1
        '''
        """,
    )
    result = run_json(spec)
    assert (result["plans"], result["outputs"]["items"]) == (1, [6])
    for sigma in (1.0, 2.5):
        expected = [np.arange(4) * name * (np.arange(4) < name) * 2 * sigma for name in (1, 2, 3)]
        np.testing.assert_array_equal([np.load(tmp_path / f"out/{name}_{sigma}.npy") for name in (1, 2, 3)], expected)
        np.testing.assert_array_equal(np.load(tmp_path / f"total_{sigma}.npy"), sum(expected))


def test_a_sweep_over_a_shape_is_planned_for_each_value(tmp_path):
    spec = write_spec(
        tmp_path,
        """
        batch = { n = [2, 5], step = [1, 3] }
        buffers.ramp = { dtype = "int32", shape = "n", fill = "i * step", output = "ramp_{n:02}_{step}.npy" }
        """,
    )
    assert run_json(spec)["plans"] == 2
    assert np.load(tmp_path / "ramp_05_3.npy").tolist() == [0, 3, 6, 9, 12]
    run(spec, params={"n": [3], "step": 2})
    assert np.load(tmp_path / "ramp_03_2.npy").tolist() == [0, 2, 4]


@pytest.mark.parametrize("name", ["stack.npy", "stack.tif", "stack.h5::/entry/data"])
def test_stacks_are_read_and_written_slice_by_slice(tmp_path, name):
    from pipeline.formats import DataPath, read, save

    if ".h5" in name:
        pytest.importorskip("h5py")
    stack = np.random.default_rng(0).integers(0, 999, (5, 6, 7), np.uint16)
    save([(DataPath.parse(name, tmp_path), stack)])
    text = f"""
        batch.z = "slices"
        [buffers]
        plane = {{ input = "{name}", slice = "z", dtype = "float32" }}
        result = {{ like = "plane", output = "out/{name}", slice = "z" }}
        [[tasks]]
        compute = "result = plane + z"
    """
    run(write_spec(tmp_path, text))
    np.testing.assert_array_equal(read(DataPath.parse(f"out/{name}", tmp_path)), stack + np.arange(5)[:, None, None])
    assert not list((tmp_path / "out").glob("*.partial"))


def test_input_redirects_a_batch(tmp_path):
    spec, _ = make_batch(tmp_path / "home", [1])
    _, others = make_batch(tmp_path / "other", ["x", "y"])
    run_json(spec, "--input", "frame=other/frames/{id}.npy", "--out-dir", "results", cwd=tmp_path)
    assert_cleaned(tmp_path / "results", others)


def test_a_file_name_is_only_ever_a_name(tmp_path):
    spec, frames = make_batch(tmp_path, ["{gain}", "a b", "$(x)", "1+1", "a::b", "back\\slash", "é*[0]", "}{"])
    (tmp_path / "frames" / "._a b.npy").write_bytes(b"a Mac's twin")
    run(spec)
    assert_cleaned(tmp_path, frames)


def test_devices_share_the_items_and_write_the_same_bytes(tmp_path):
    spec, frames = make_batch(tmp_path, range(40))
    two = {"POCL_DEVICES": "pthread pthread"}
    cli("doctor", env=two)
    listed = [device for device in run_devices(two) if not device["fault"] and device["type"] != "simulator"]
    if len(listed) < 2:
        pytest.skip("needs two devices, or PoCL, which can show one processor as two")
    choices = [word for device in listed[:2] for word in ("--device", device["id"])]
    result = run_json(spec, *choices, env=two)
    assert len(result["items"]["by_device"]) == 2
    assert all(result["items"]["by_device"].values())
    assert_cleaned(tmp_path, frames)

    spec, frames = make_batch(tmp_path / "carried", range(5), CARRY)
    result = run_json(spec, "--device", "all", env=two)
    assert "in order, on one device" in result["stderr"]
    np.testing.assert_array_equal(np.load(tmp_path / "carried" / "trail.npy"), trail_of(frames.values()))


def run_devices(environment):
    return json.loads(cli("devices", "--json", env=environment).stdout)


def test_the_depfile_has_a_rule_for_each_item(tmp_path):
    spec, _ = make_batch(tmp_path, [1, 2])
    run_json(spec.name, "--depfile", "rules.d", cwd=tmp_path)
    rules = (tmp_path / "rules.d").read_text().replace("\\\n", "").splitlines()
    second = next(rule for rule in rules if rule.startswith("clean/2.npy:")).split()[1:]
    assert sorted(second) == ["dark.npy", "frames/2.npy", "k.cl", "spec.toml"]


def test_the_flat_field_example_agrees_with_scipy(tmp_path):
    run_json(SPECS / "flatfield.toml", "--out-dir", tmp_path)
    dark, flat = (tifffile.imread(SPECS / "data" / name).astype(float) for name in ("dark.tif", "flat.tif"))
    expected = []
    for number in range(1, 13):
        corrected = (tifffile.imread(SPECS / f"data/frames/{number}.tif") - dark) / (flat - dark)
        median = ndimage.median_filter(corrected, 3, mode="nearest")
        expected.append(np.where(abs(corrected - median) > 0.2, median, corrected))
        assert expected[-1].max() < 1.2 < corrected.max()
        np.testing.assert_allclose(tifffile.imread(tmp_path / f"out/clean/{number}.tif"), expected[-1], rtol=1e-5)
    np.testing.assert_allclose(tifffile.imread(tmp_path / "out/mean.tif"), np.mean(expected, axis=0), rtol=1e-5)


def test_items_are_gathered_into_a_table_and_into_members_of_one_file(tmp_path):
    h5py = pytest.importorskip("h5py")
    for name in (1, 2, 3):
        np.save(tmp_path / f"{name}.npy", [name, 10 * name])
    text = """
        batch.id = "files"
        [buffers]
        x = { input = "{id}.npy", slice = "id", output = "out/table.csv", columns = ["low", "high"] }
        a = { slice = "id", output = "out/both.h5::/a" }
        b = { slice = "id", output = "out/both.h5::/b" }
        [[tasks]]
        compute = "a = x + 1\\nb = x * 2"
    """
    spec = write_spec(tmp_path, text)
    run_json(spec)
    assert run_json(spec, "--resume")["items"]["done"] == 0
    np.save(tmp_path / "2.npy", [7, 8])
    run_json(spec, "--resume")
    assert (tmp_path / "out/table.csv").read_text().split() == ["low,high", "1,10", "7,8", "3,30"]
    with h5py.File(tmp_path / "out/both.h5") as file:
        assert (file["a"][:, 1].tolist(), file["b"][:, 1].tolist()) == ([11, 9, 31], [20, 16, 60])


def test_a_terminal_shows_items_rate_and_time_left(tmp_path):
    spec, _ = make_batch(tmp_path)
    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "pipeline", "run", spec]
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm", "COLUMNS": "120"}):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # Linux ends a terminal's output with an error
            while chunk := os.read(ours, 4096):
                shown += chunk
    os.close(ours)
    text = re.sub(r"\x1b\[[\d;?]*\w", "", shown.decode())
    assert re.search(r"12/12 items, [\d.]+ a second, [\d:]+ left", text)
    assert "limits the rate" in text
