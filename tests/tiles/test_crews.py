"""Tiles on several devices, and in several processes."""

import json
from contextlib import contextmanager

import numpy as np
import pytest
from support import choice_of, working_devices, write_spec
from tiled_files import OUTPUTS, VOLUME, assert_written, spec_writing
from tiled_runs import LIMIT, assert_right, draws, make_project, run_here

from pipeline.tiles import members


@contextmanager
def scheduler(folder, processes):
    """The options that name it."""
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "local_directory": folder}
    with (
        pytest.importorskip("dask").config.set({"distributed.deploy.lost-worker-timeout": "1h"}),
        distributed.LocalCluster(
            n_workers=1 + processes, threads_per_worker=1, processes=processes, **options
        ) as running,
    ):
        yield ("--scheduler", running.scheduler_address)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its worker is a thread, which is quick to start."""
    with scheduler(tmp_path_factory.mktemp("dask"), processes=False) as options:
        yield options


def two_devices():
    """One device twice will do."""
    found = [choice_of(device) for device in working_devices() if not device.is_simulator]
    return "--device", found[0], "--device", found[-1]


def test_two_devices_share_the_tiles(tmp_path):
    spec = make_project(tmp_path, shape=(40, 96, 128))
    result = run_here(spec, *LIMIT, *two_devices())
    assert "left out" not in result["said"]
    assert len(result["items"]["by_device"]) == len(set(two_devices())) - 1
    assert sum(result["items"]["by_device"].values()) == result["items"]["total"] > 20
    assert draws(tmp_path) == 1
    assert_right(tmp_path)


def test_a_device_that_would_cut_differently_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(members, "outline_of", id)
    result = run_here(make_project(tmp_path), *LIMIT, *two_devices())
    assert "is left out" in result["said"]
    assert len(result["items"]["by_device"]) == 1
    assert_right(tmp_path)


def test_two_processes_write_every_format_at_once(tmp_path):
    pytest.importorskip("distributed")
    # A worker goes on only once the other has begun a tile too.
    meeting = """
        import os, time
        from pathlib import Path

        def meet(result):
            Path({home!r}, f"{{os.getpid()}}.pid").touch()
            deadline = time.monotonic() + 60
            while len(list(Path({home!r}).glob("*.pid"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.01)
    """
    text = (
        spec_writing(OUTPUTS)
        + """
        [[tasks]]
        python = "meet.py:meet"
        args = { result = "result" }
        writes = ["result"]
        halo = { result = 0 }
    """
    )
    np.save(tmp_path / "volume.npy", VOLUME)
    spec = write_spec(tmp_path, text, {"meet.py": meeting.format(home=str(tmp_path))})
    items = run_here(spec, "--memory-limit", "4MiB", "--workers", 2, "--trace", "trace.json")["items"]
    assert len(items["by_device"]) == 2
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert sum(event.get("cat") == "writing" for event in events) == items["total"]
    for name in OUTPUTS:
        assert_written(tmp_path / name)


def test_a_worker_that_is_killed_loses_nothing(tmp_path, off_the_gpu):
    spec = make_project(tmp_path)
    (tmp_path / "then").write_text("os.kill(os.getpid(), signal.SIGKILL)")
    with scheduler(tmp_path / "dask", processes=True) as cluster:
        run_here(spec, *LIMIT, *cluster, "--device", "cpu")
    assert not (tmp_path / "then").exists()
    assert draws(tmp_path) == 1
    assert_right(tmp_path)


def test_a_failure_on_a_worker_names_the_users_files_and_can_be_resumed_here(tmp_path, cluster):
    spec = make_project(tmp_path)
    (tmp_path / "then").write_text("raise ValueError('not now')")
    said = run_here(spec, *LIMIT, *cluster, status=1)["said"]
    assert "not now" in said
    assert f'File "{tmp_path}/spy.py"' in said
    assert run_here(spec, *LIMIT, "--resume")["items"]["kept"]
    assert draws(tmp_path) == 1
    assert_right(tmp_path)


def test_a_spec_that_fits_runs_on_the_scheduler_all_the_same(tmp_path, cluster):
    text = """
        buffers.x = { input = "x.npy" }
        buffers.y = { output = true, expect = { file = "x.npy" } }
        tasks = [{ compute = "y = x * 2" }]
    """
    np.save(tmp_path / "x.npy", np.arange(3))
    result = run_here(write_spec(tmp_path, text), *cluster)
    assert (result["tiles"], result["outputs"]) == (1, {"y": [0, 2, 4]})
    assert "(worker " in result["device"]
    assert (
        'no device matches "abacus"'
        in run_here(tmp_path / "spec.toml", *cluster, "--device", "abacus", status=2)["said"]
    )
