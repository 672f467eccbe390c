import json
import os
import random
import shutil
import signal
import subprocess
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest
from faults.watching import Command, finished, needs_linux
from support import write_spec
from tiled_runs import LIMIT, assert_right, draws, make_project, record_of, run_here

from pipeline.tiles.resuming import record
from pipeline.tiles.resuming.variables import from_json, to_json
from pipeline.tiles.running import visits

KILLS = int(os.environ.get("PIPELINE_RANDOM_GRAPHS", "1"))
# The command line, which kills itself as it is about to touch the outputs' folder for the n-th time.
MORTAL = """
import itertools, os, sys
from pipeline.cli import execute

last, touches = int(sys.argv[1]), itertools.count()
def count(event, arguments):
    if event in ("open", "os.rename", "os.remove", "os.rmdir", "os.link") and ".tiles" in str(arguments[0]):
        if next(touches) == last:
            os.kill(os.getpid(), 9)
sys.addaudithook(count)
status = execute(sys.argv[2:])
print(next(touches))
sys.exit(status)
"""
Usage = namedtuple("Usage", "free")


def mortal_run(spec, last):
    command = [sys.executable, "-c", MORTAL, str(last), "run", spec, *LIMIT, "--resume"]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def fail_between(spec, *options):
    """Leaves the first sweep done."""
    (spec.parent / "then").write_text("raise ValueError('not now')")
    return run_here(spec, *LIMIT, *options, status=1)


def fail_at_core(monkeypatch, spec, number):
    """The disk fills up as the last sweep writes."""
    written, write_core = [], visits.write_core

    def write(result, within, writer, box):
        written.extend([box] * ("result" in str(writer.path)))
        if len(written) > number:
            with record.write_errors(writer.path.file):
                raise OSError(28, os.strerror(28))
        write_core(result, within, writer, box)

    with monkeypatch.context() as patch:
        patch.setattr(visits, "write_core", write)
        return run_here(spec, *LIMIT, status=1)


@pytest.mark.parametrize("suffix", ["zarr", "npy"])
def test_a_run_that_is_killed_anywhere_goes_on(tmp_path, off_the_gpu, suffix):
    spec = make_project(tmp_path, suffix)
    touches, kept = int(mortal_run(spec, -1).stdout), []
    assert_right(tmp_path, suffix)
    pick = random.Random(suffix)
    for share in range(KILLS):
        earlier = np.load(tmp_path / "out/luck.npy")
        last = int((share + pick.uniform(0.5 if KILLS == 1 else 0, 0.9)) * touches / KILLS)
        assert mortal_run(spec, last).returncode == -signal.SIGKILL
        if (np.load(tmp_path / "out/luck.npy") == earlier).all():
            assert_right(tmp_path, suffix, is_tidy=False)
        before, result = draws(tmp_path), run_here(spec, *LIMIT, "--resume")
        assert_right(tmp_path, suffix)
        kept.append(result["items"]["kept"])
        assert draws(tmp_path) == before or not kept[-1]
    assert any(kept)


def test_a_full_disk_keeps_earlier_outputs_and_finished_tiles(tmp_path, monkeypatch):
    spec = make_project(tmp_path, shape=(40, 96, 128))
    total = run_here(spec, *LIMIT)["items"]["total"]
    said = fail_at_core(monkeypatch, spec, 3)["said"]
    assert "result.npy: No space left on device" in said
    assert "are kept in out/.luck.npy." in said
    assert "iB), and --resume goes on" in said
    assert_right(tmp_path, is_tidy=False)

    # Less than the whole output is free, but some of it is there already.
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: Usage(1000))
    assert "more in" in run_here(spec, *LIMIT, "--resume", status=1)["said"]
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: Usage((tmp_path / "volume.npy").stat().st_size + 70_000))
    items = run_here(spec, *LIMIT, "--resume")["items"]
    assert items["kept"] > total // 2
    assert sum(items["by_device"].values()) == total - items["kept"] > 0
    assert draws(tmp_path) == 2
    assert_right(tmp_path)


def test_a_disk_that_is_too_small_is_refused_before_any_work(tmp_path, monkeypatch):
    spec = make_project(tmp_path, shape=(40, 96, 128))
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: Usage(1 << 20))
    said = run_here(spec, *LIMIT, status=1)["said"]
    assert f"more in {tmp_path / 'out'}, but only 1.0 MiB is free" in said
    assert "--resume" not in said
    assert not (tmp_path / "out").exists()
    assert not (tmp_path / "draws").exists()


def _remove_a_part(folder):
    next(folder.glob("out/.*.tiles/*/stages/**/*.npy")).unlink()


@pytest.mark.parametrize(
    ("change", "options", "reason"),
    [
        (lambda folder: make_project(folder, seed=1), LIMIT, "the input volume changed"),
        (lambda folder: (folder / "spy.py").write_text((folder / "spy.py").read_text() + "#"), LIMIT, "spy.py changed"),
        (lambda folder: None, (*LIMIT, "--set", "gain=1+1"), "the param gain changed"),
        (lambda folder: None, ("--memory-limit", "0.7MiB"), "the cut into tiles changed"),
        (_remove_a_part, LIMIT, "some of the earlier run's files are gone"),
        (lambda folder: record_of(folder).write_text('{"version": 1}'), LIMIT, "the record is damaged"),
    ],
)
def test_after_a_change_it_starts_again(tmp_path, change, options, reason):
    spec = make_project(tmp_path)
    fail_between(spec)
    change(tmp_path)
    result = run_here(spec, *options, "--resume")
    assert f"starting again, because {reason}" in result["said"]
    assert result["items"]["kept"] == 0
    assert_right(tmp_path)


@pytest.mark.parametrize("options", [LIMIT, ()])
def test_a_run_without_resume_removes_what_was_kept(tmp_path, monkeypatch, options):
    spec = make_project(tmp_path)
    with monkeypatch.context() as patch:
        patch.setenv("PIPELINE_TILES_DIR", str(tmp_path / "scratch"))
        assert "scratch/.spec." in fail_between(spec)["said"]
    run_here(spec, *options)
    assert draws(tmp_path) == 2
    assert_right(tmp_path)
    assert not os.listdir(tmp_path / "scratch")


def test_after_a_restart_only_what_was_flushed_counts(tmp_path, monkeypatch):
    spec = make_project(tmp_path)
    fail_at_core(monkeypatch, spec, 1)
    assert "flushed" not in record_of(tmp_path).read_text()
    monkeypatch.setattr(record, "this_boot", lambda: "second")
    assert "may not have reached the disk" in run_here(spec, *LIMIT, "--resume")["said"]

    monkeypatch.setattr(record, "FLUSH_SECONDS", 0)
    monkeypatch.setattr(record, "_WORK_PER_FLUSH", 0)
    fail_at_core(monkeypatch, spec, 1)
    # The power goes before the last tile's flush, and takes that tile's values with it.
    *lines, last, mark = record_of(tmp_path).read_text().splitlines(keepends=True)
    assert "flushed" in mark
    record_of(tmp_path).write_text("".join([*lines, last]))
    partial = np.load(next(tmp_path.glob("out/.result*.tiles/*/*/partial")), mmap_mode="r+")
    partial[np.flatnonzero(partial.any(axis=(1, 2)))[-1]] = 0
    monkeypatch.setattr(record, "this_boot", lambda: "third")
    assert run_here(spec, *LIMIT, "--resume")["items"]["kept"] == sum('"tile"' in line for line in lines)
    assert_right(tmp_path)


def test_an_input_that_is_also_the_output_is_not_done_twice(tmp_path, monkeypatch):
    spec = write_spec(tmp_path, 'buffers.x = { input = "x.npy", output = "x.npy" }\ntasks = [{ compute = "x += 1" }]')
    np.save(tmp_path / "x.npy", np.zeros(1 << 19, "int32"))

    def interrupt(*_):
        raise KeyboardInterrupt

    for step, value in [("prepare_to_publish", 0), ("finish", 2)]:
        with monkeypatch.context() as patch:
            patch.setattr(record.TileRecord, step, interrupt)
            run_here(spec, *LIMIT, status=130)
        assert (np.load(tmp_path / "x.npy") == value).all()
        if not value:
            assert run_here(spec, *LIMIT, "--resume")["items"]["done"] == 0
    for options in (LIMIT, ()):
        assert "input-replaced" in run_here(spec, *options, "--resume", status=2)["said"]
    assert (np.load(tmp_path / "x.npy") == 2).all()


def test_a_record_of_version_1_is_read(tmp_path, monkeypatch):
    """The fixture is a real record. Only what depends on the time and the release is replaced."""
    spec = make_project(tmp_path)
    fail_between(spec)
    own = json.loads(record_of(tmp_path).read_text().splitlines()[0])
    header, *entries = (Path(__file__).parent / "record_1.jsonl").read_text().splitlines()
    assert json.loads(header).keys() == own.keys()
    record_of(tmp_path).write_text("\n".join([json.dumps(own | {"version": 2}), *entries]))
    assert "written by a later release" in run_here(spec, *LIMIT, "--resume", status=1)["said"]
    record_of(tmp_path).write_text("\n".join([json.dumps(own | {"version": 1}), *entries[:2], entries[2][:5]]))
    offset = json.loads(entries[1])["variables"]["offset"]
    assert "resuming: 0 of" in run_here(spec, *LIMIT, "--resume")["said"]
    luck = np.load(tmp_path / "out/luck.npy")
    assert np.load(tmp_path / "out/result.npy").min() == offset + luck[1]


def test_variables_keep_their_types_and_bits():
    values = [
        True,
        1 << 70,
        -0.0,
        float("nan"),
        1j,
        "a",
        np.float32(0.1),
        (1, [np.uint64(3), 2.5]),
        np.eye(2, dtype="f2"),
    ]
    assert repr(from_json(json.loads(json.dumps(to_json(values))))) == repr(values)


def test_a_spec_that_fits_just_runs(tmp_path):
    spec = make_project(tmp_path, shape=(4, 4, 4))
    said = run_here(spec, "--resume", "--workers", 2)["said"]
    assert "there are no tiles for --resume or --workers" in said
    assert_right(tmp_path)


@needs_linux
def test_ctrl_c_says_what_is_kept_and_a_second_run_waits_its_turn(tmp_path, off_the_gpu):
    spec = make_project(tmp_path)
    (tmp_path / "then").write_text("time.sleep(100)")
    with Command(tmp_path, "run", spec, *LIMIT) as first:
        first.wait_for(lambda: not (tmp_path / "then").exists())
        with Command(tmp_path, "run", spec, *LIMIT, "--resume", "--json") as second:
            assert "waiting for it to end" in second.process.stderr.readline()
            first.signal_group(signal.SIGINT)
            assert json.loads(second.end().stdout)["items"]["kept"]
        assert "--resume goes on" in first.end().stderr
    assert draws(tmp_path) == 1
    assert_right(tmp_path)


@needs_linux
def test_a_run_goes_on_after_its_timeout(tmp_path, off_the_gpu):
    spec = make_project(tmp_path)
    # The limit is shortened from within, so that it ends at a known point however slow the machine is.
    (tmp_path / "then").write_text("import pipeline.cli.guard.responder as r; r.set_timeout(0.1); time.sleep(100)")
    ended = finished(tmp_path, "run", spec, *LIMIT, "--timeout", 100)
    assert ended.status == 1
    assert "are kept in out/.luck.npy." in ended.stderr
    assert run_here(spec, *LIMIT, "--resume")["items"]["kept"]
    assert_right(tmp_path)
