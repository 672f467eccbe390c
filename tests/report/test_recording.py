"""`run --trace` and `run --report`, from the command line."""

import itertools
import os
from collections import Counter, defaultdict

import numpy as np
import pytest
from support import cli, write_spec

from pipeline.ir.target import DEFAULT_DEVICE, DeviceFilter
from pipeline.runtime.machine import OpenCLMachine

SMALL = 'buffers.a = { dtype = "int32", shape = 4, output = "a.npy" }\n'


def spans_of(trace):
    return [event for event in trace["traceEvents"] if event["ph"] == "X"]


def test_recording_changes_no_result(mixed_run):
    wanted = np.random.default_rng(1).uniform(size=300007).astype(np.float32) * 4
    for by in (4, 5, 6):
        wanted[1:101] += by
    np.testing.assert_array_equal(np.load(mixed_run.folder / "e.npy"), wanted)


def test_the_trace_has_every_launch_under_its_tasks_name(mixed_run):
    spans = spans_of(mixed_run.trace)
    assert sum(span["cat"] in ("kernel", "compute") for span in spans) == mixed_run.result["launches"]
    counts = Counter(span["name"] for span in spans)
    assert {"left", "right", "mix", "download e"} <= counts.keys()
    assert [counts[name] for name in ("upload a", "grow/measure", "grow/measure (combine)", "grow/until")] == [
        1,
        3,
        3,
        3,
    ]


def test_each_lane_and_host_thread_is_a_track_without_overlaps(mixed_run):
    events = mixed_run.trace["traceEvents"]
    names = {(event["pid"], event["tid"]): event["args"]["name"] for event in events if event["name"] == "thread_name"}
    tracks, where = defaultdict(list), {}
    for span in spans_of(mixed_run.trace):
        assert span["ts"] >= 0 and span["dur"] >= 0
        tracks[span["pid"], span["tid"]].append(span)
        where[span["name"]] = names[span["pid"], span["tid"]]
    assert where["left"].startswith("lane") and where["right"].startswith("lane")
    overlaps = OpenCLMachine().target(DEFAULT_DEVICE, DeviceFilter()).concurrent_launches
    assert (where["left"] != where["right"]) == overlaps
    assert where["rest"].startswith("host thread")
    for spans in tracks.values():
        assert all(one["ts"] + one["dur"] <= other["ts"] + 1e-4 for one, other in itertools.pairwise(spans))


def test_device_and_host_share_one_clock(mixed_run):
    spans, slack = {span["name"]: span for span in spans_of(mixed_run.trace)}, 2000
    for earlier, later in itertools.pairwise(("upload a", "left", "mix", "grow/measure", "rest")):
        assert spans[earlier]["ts"] + spans[earlier]["dur"] <= spans[later]["ts"] + slack
    assert spans["rest"]["dur"] >= 20_000
    assert spans["rest"]["ts"] + spans["rest"]["dur"] <= mixed_run.result["seconds"]["run"] * 1e6


def test_names_stay_whole_in_the_trace(hostile_run, hostile):
    assert set(hostile.names) <= {span["name"] for span in spans_of(hostile_run.trace)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--trace", "."], "it is a folder"),
        (["--report", "spec.toml/report.html"], "is a file, not a folder"),
        (["--report", "spec.toml"], "a file of the spec"),
        (["--trace", "a.npy"], "an output of the spec"),
        (["--trace", "both", "--report", "./both"], "also given to --trace"),
    ],
)
def test_a_bad_path_is_refused_before_the_run(tmp_path, arguments, cause):
    done = cli("run", write_spec(tmp_path, SMALL), *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert cause in done.stderr and "help:" in done.stderr
    assert os.listdir(tmp_path) == ["spec.toml"] and (tmp_path / "spec.toml").read_text() == SMALL


def test_a_failed_run_leaves_the_earlier_report(tmp_path):
    spec = write_spec(tmp_path, SMALL + 'tasks = [{ for = "t in range(2)", until = "a[0] > 0", body = [] }]')
    (tmp_path / "report.html").write_text("earlier")
    assert cli("run", spec, "--report", tmp_path / "report.html").returncode == 1
    assert (tmp_path / "report.html").read_text() == "earlier"


def test_a_run_in_which_nothing_happens_has_a_report(tmp_path):
    done = cli(
        "run", write_spec(tmp_path, 'description = "Nothing"'), "--report", "r.html", "--trace", "t.json", cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert "Nothing ran." in (tmp_path / "r.html").read_text()
    assert "traceEvents" in (tmp_path / "t.json").read_text()
