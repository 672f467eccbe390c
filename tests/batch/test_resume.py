import json
import os

import numpy as np
import pytest
from batches import CARRY, GATHER, SPY, assert_cleaned, cleaned, make_batch, run_json, seen, trail_of
from support import cli


def test_only_what_is_missing_or_stale_runs_and_the_reason_is_given(tmp_path):
    spec, frames = make_batch(tmp_path, extra=SPY)
    assert "no record of an earlier run" in run_json(spec, "--resume")["stderr"]
    assert len(seen(tmp_path)) == 12
    assert run_json(spec, "--resume")["items"]["kept"] == 12
    assert seen(tmp_path) == []

    frames["3"] += 1
    np.save(tmp_path / "frames/3.npy", frames["3"])
    (tmp_path / "clean/5.npy").unlink()
    np.save(tmp_path / "clean/6.npy", [0])
    frames["13"] = frames["1"]
    np.save(tmp_path / "frames/13.npy", frames["13"])
    told = run_json(spec, "--resume")["stderr"]
    assert seen(tmp_path) == ["3", "5", "6", "13"]
    for reason in ("the input changed", "the output is missing", "the output was changed", "no result is on record"):
        assert f"1 item to run, because {reason}" in told
    assert_cleaned(tmp_path, frames)


def test_a_change_to_what_all_items_share_makes_them_all_stale(tmp_path):
    spec, frames = make_batch(tmp_path, [1, 2])
    run_json(spec)
    for file, reason in ((spec, "the spec"), (tmp_path / "k.cl", "k.cl")):
        file.write_text(file.read_text() + "\n")
        assert f"2 items to run, because {reason} changed" in run_json(spec, "--resume")["stderr"]
    os.utime(tmp_path / "dark.npy", (1, 1))
    assert "because the input dark changed" in run_json(spec, "--resume")["stderr"]
    assert "because the param gain changed" in run_json(spec, "--resume", "--set", "gain=5")["stderr"]
    assert_cleaned(tmp_path, frames, gain=5)


def assert_whole(folder, frames):
    assert_cleaned(folder, frames)
    np.testing.assert_array_equal(np.load(folder / "trail.npy"), trail_of(frames.values()))
    np.testing.assert_array_equal(np.load(folder / "stack.npy"), cleaned(np.stack(list(frames.values()))))


@pytest.mark.usefixtures("off_the_gpu")
def test_carry_and_stacks_come_out_of_a_kill_as_out_of_an_unbroken_run(tmp_path):
    spec, frames = make_batch(tmp_path, extra=CARRY + GATHER + SPY)
    (tmp_path / "die").write_text("11")
    (tmp_path / "pause").write_text("0.35")  # long enough for a checkpoint to fall due
    assert cli("run", spec).returncode != 0
    assert not (tmp_path / "trail.npy").exists()
    assert not (tmp_path / "stack.npy").exists()
    seen(tmp_path)
    (tmp_path / "pause").unlink()

    assert run_json(spec, "--resume")["items"]["kept"] > 0
    assert "1" not in seen(tmp_path)
    assert_whole(tmp_path, frames)

    (tmp_path / "trail.npy").unlink()
    assert run_json(spec, "--resume")["items"]["done"] == 0
    assert_whole(tmp_path, frames)

    frames["4"] += 1
    np.save(tmp_path / "frames/4.npy", frames["4"])
    assert "the carried buffers must be built again" in run_json(spec, "--resume")["stderr"]
    assert_whole(tmp_path, frames)


def test_one_stale_slice_of_a_finished_stack_is_written_again(tmp_path):
    spec, frames = make_batch(tmp_path, extra=GATHER + SPY)
    run_json(spec)
    seen(tmp_path)
    frames["8"] += 1
    np.save(tmp_path / "frames/8.npy", frames["8"])
    run_json(spec, "--resume")
    assert seen(tmp_path) == ["8"]
    np.testing.assert_array_equal(np.load(tmp_path / "stack.npy"), cleaned(np.stack(list(frames.values()))))


def test_a_record_that_is_cut_short_or_from_the_future(tmp_path):
    spec, frames = make_batch(tmp_path, [1, 2, 3])
    run_json(spec)
    record = tmp_path / "clean/.spec.resume.jsonl"
    assert json.loads(record.read_text().splitlines()[0])["version"] == 2
    record.write_bytes(record.read_bytes()[:-9])
    assert run_json(spec, "--resume")["items"]["done"] == 1
    assert_cleaned(tmp_path, frames)

    record.write_text('{"version": 3}\n')
    result = cli("run", spec, "--resume")
    assert result.returncode != 0
    assert "later release" in result.stderr
