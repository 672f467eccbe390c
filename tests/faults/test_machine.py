"""Bad days: full disks, lack of memory, rivals and kills. None may leave a damaged file under a final name."""

import os
import resource
import signal
import subprocess
import sys

import numpy as np
import pytest
from faults.watching import PATIENCE, Command, finished, needs_cpu, needs_linux, temporaries, wait_until
from support import write_spec

from pipeline import formats
from pipeline.diagnostics import Problem
from pipeline.runtime.device import remedies

pytestmark = needs_linux

SPEC = """
params = { n = 1000, start = 0 }
[buffers]
small = { dtype = "int32", shape = 4, output = "out/small.npy" }
large = { dtype = "int32", shape = "n", output = "out/large.npy" }
[[tasks]]
kernel = "count"
args = { a = "small" }
global = 4
[[tasks]]
kernel = "count"
args = { a = "large" }
global = "n"
[kernels.k]
source = "kernel void count(global int *a, int start) { a[get_global_id(0)] = start + get_global_id(0); }"
"""
MANY = 4_000_000


@pytest.fixture
def spec(tmp_path):
    """A spec, with the outputs of an earlier run."""
    (tmp_path / "out").mkdir()
    np.save(tmp_path / "out/small.npy", np.arange(4))
    np.save(tmp_path / "out/large.npy", np.arange(1000))
    return write_spec(tmp_path, SPEC)


def start_of(spec, name):
    """The `start` of the run that wrote an output, which must be whole."""
    values = np.load(spec.parent / f"out/{name}.npy")
    assert len(values) in (4, 1000, MANY)
    np.testing.assert_array_equal(values, values[0] + np.arange(len(values)))
    return values[0]


def test_a_full_disk_replaces_no_output(spec):
    arguments = ("--set", f"n={MANY}", "--set", "start=5")
    run = finished(spec.parent, "run", spec, *arguments, limits={resource.RLIMIT_FSIZE: 8 << 20})
    assert run.status == 1
    assert "error[output-write]: cannot write" in run.stderr
    assert "large.npy: File too large" in run.stderr
    assert "bug report" not in run.stderr
    assert (start_of(spec, "small"), start_of(spec, "large")) == (0, 0)


@pytest.mark.parametrize("extension", ["npy", "npz", "bin", "csv", "png", "jpg", "pgm", "tif", "h5"])
def test_every_format_notices_a_full_disk(tmp_path, extension):
    if extension == "h5":
        pytest.importorskip("h5py")
    picture, path = np.random.default_rng(0).integers(0, 256, (300, 300), np.uint8), tmp_path / f"a.{extension}"
    formats.save([(formats.DataPath(path), picture)])
    earlier, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    for room in (0, len(earlier) // 2, len(earlier) - 1):
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            with pytest.raises(Problem, match=r"cannot write .*a\."):
                formats.save([(formats.DataPath(path), picture)])
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert os.listdir(tmp_path) == [path.name]
        assert path.read_bytes() == earlier


def test_results_that_cannot_be_printed_fail_the_run(spec):
    with open("/dev/full", "w") as full:
        run = finished(spec.parent, "run", spec, "--json", stdout=full)
    assert run.status == 1
    assert "cannot write to standard output: No space left on device" in run.stderr


@pytest.mark.parametrize(
    "arguments",
    [["--out-dir", "file/deeper"], ["--out-dir", "/proc"], ["--output", "a=folder.npy"], ["--depfile", "file/a.d"]],
)
def test_an_unwritable_output_is_found_before_the_work_starts(tmp_path, arguments):
    text = """
    buffers.a = { values = [1], output = "a.npy" }
    tasks = [{ python = "steps.py:work" }]
    """
    spec = write_spec(tmp_path, text, {"steps.py": "def work(): print('worked')", "file": ""})
    (tmp_path / "folder.npy").mkdir()
    run = finished(tmp_path, "run", spec, *arguments)
    assert (run.status, run.stdout) == (2, "")
    assert "cannot write" in run.stderr


def test_an_output_may_be_an_input(tmp_path):
    text = """
    buffers.a = { input = "a.npy", output = "a.npy" }
    buffers.b = { input = "link.npy", output = "b.npy" }
    tasks = [{ compute = "a = a * 2" }]
    """
    np.save(tmp_path / "a.npy", np.arange(MANY, dtype=np.int32))
    (tmp_path / "a.npy").chmod(0o640)
    (tmp_path / "link.npy").symlink_to("a.npy")
    assert finished(tmp_path, "run", write_spec(tmp_path, text)).status == 0
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), 2 * np.arange(MANY))
    np.testing.assert_array_equal(np.load(tmp_path / "b.npy"), np.arange(MANY))
    assert (tmp_path / "a.npy").stat().st_mode & 0o777 == 0o640


def test_a_home_and_caches_that_cannot_be_written(spec):
    nowhere = {name: str(spec / name) for name in ("HOME", "XDG_CACHE_HOME", "PIPELINE_CACHE_DIR", "POCL_CACHE_DIR")}
    run = finished(spec.parent, "run", spec, "--set", "start=5", env=nowhere)
    assert run.status == 0, run.stderr
    assert start_of(spec, "large") == 5


SQUEEZE = """
import resource

# This is imported once the runtime is loaded, and before the buffers are allocated.
with open("/proc/self/statm") as sizes:
    limit = int(sizes.read().split()[0]) * resource.getpagesize() + (400 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))

def nothing():
    pass
"""


@needs_cpu
def test_memory_that_runs_out(spec):
    write_spec(spec.parent, SPEC + '[[tasks]]\npython = "squeeze.py:nothing"', {"squeeze.py": SQUEEZE})
    run = finished(spec.parent, "run", spec, "--device", "cpu", "--set", f"n={1 << 28}", "--set", "start=5")
    assert run.status == 1
    assert "error[device-memory]: cannot allocate 1.0 GiB for large" in run.stderr
    assert (start_of(spec, "small"), start_of(spec, "large")) == (0, 0)


@needs_cpu
def test_an_early_end_under_a_limit_on_file_size_names_the_limit(spec):
    write_spec(
        spec.parent,
        SPEC + '[[tasks]]\npython = "stop.py:abort"',
        {"stop.py": "from os import _exit\ndef abort(): _exit(1)"},
    )
    run = finished(spec.parent, "run", spec, "--device", "cpu", limits={resource.RLIMIT_FSIZE: 1 << 30})
    assert run.status == 1
    assert "ulimit -f is set" in run.stderr
    assert "ulimit -f" in remedies.remedy({None: "LLVM ERROR: IO failure on output stream: File too large"})


OUT_OF_MEMORY = "error: memory ran out\n  help: free some memory, raise ulimit -v, or make the buffers smaller\n"
ULIMIT_NOTE = "  note: ulimit -v is set, so memory may have run out"
AMPLE = 1 << 40
NO_ROOM_FOR_NUMPY = """
import resource, typer, pipeline.frontend.spec.loading
from pipeline.cli import main

with open("/proc/self/statm") as sizes:
    limit = int(sizes.read().split()[0]) * resource.getpagesize() + (8 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
main()
"""
NO_IMPORT_AFTER_TYPER = """
import resource, sys
from pipeline.cli import main

class Exhausted:
    has_begun = False

    def find_spec(self, name, *_):
        self.has_begun |= name == "typer"
        if self.has_begun:
            raise {error}

if {limit}:
    resource.setrlimit(resource.RLIMIT_AS, ({limit}, {limit}))
del sys.modules["resource"]  # pipeline must import it for itself, and in time
sys.meta_path.insert(0, Exhausted())
main()
"""


def checked_by(script, spec):
    run = subprocess.run([sys.executable, "-c", script, "check", spec], capture_output=True, text=True, check=False)
    return run.returncode, run.stderr


def test_too_little_memory_to_start(spec):
    assert checked_by(NO_ROOM_FOR_NUMPY, spec) == (1, OUT_OF_MEMORY)


@pytest.mark.parametrize(("error", "limit"), [("MemoryError", None), ("SystemError('error return')", AMPLE)])
def test_memory_that_has_run_out_for_good_is_still_reported(spec, error, limit):
    assert checked_by(NO_IMPORT_AFTER_TYPER.format(error=error, limit=limit), spec) == (1, OUT_OF_MEMORY)


unlimited = pytest.mark.skipif(resource.getrlimit(resource.RLIMIT_AS)[0] != -1, reason="ulimit -v is set")


@unlimited
def test_with_no_limit_a_fault_of_the_interpreter_is_not_blamed_on_memory(spec):
    status, said = checked_by(NO_IMPORT_AFTER_TYPER.format(error="SystemError('error return')", limit=None), spec)
    assert (status, said.splitlines()[0]) == (1, "internal error: SystemError: error return")


@unlimited
@pytest.mark.usefixtures("off_the_gpu")
@pytest.mark.parametrize("limits", [{}, {resource.RLIMIT_AS: AMPLE}], ids=["unlimited", "limited"])
def test_a_library_that_exits_for_lack_of_memory_is_explained_by_the_limit(tmp_path, limits):
    """As OpenBLAS does."""
    files = {"stop.py": "from os import _exit\ndef give_up(): _exit(1)"}
    spec = write_spec(tmp_path, 'tasks = [{ python = "stop.py:give_up" }]', files)
    run = finished(tmp_path, "run", spec, "--device", "cpu", limits=limits)
    assert run.status == 1
    assert (ULIMIT_NOTE in run.stderr.splitlines()) == bool(limits)


def test_two_runs_at_once_on_the_same_outputs_and_empty_caches(spec):
    caches = {name: str(spec.parent / name) for name in ("PIPELINE_CACHE_DIR", "POCL_CACHE_DIR")}
    with (
        Command(spec.parent, "run", spec, "--set", f"n={MANY}", "--set", "start=5", env=caches) as first,
        Command(spec.parent, "run", spec, "--set", f"n={MANY}", "--set", "start=6", env=caches) as second,
    ):
        second.process.wait()
        assert (first.end().status, second.end().status) == (0, 0), first.stderr + second.stderr
    assert {start_of(spec, "small"), start_of(spec, "large")} <= {5, 6}

    for entry in (spec.parent / "PIPELINE_CACHE_DIR").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-3])
    assert finished(spec.parent, "run", spec, "--set", "start=7", env=caches).status == 0
    assert start_of(spec, "large") == 7


def test_closed_pipes_lose_nothing_but_their_text(spec):
    reader, writer = os.pipe()
    os.close(reader)
    write_spec(spec.parent, SPEC + "[buffers.unused]\nvalues = [1]  # so that a warning comes first")
    run = finished(spec.parent, "run", spec, "--json", "--set", "start=5", stdout=writer, stderr=writer)
    assert (run.status, start_of(spec, "large")) == (0, 5)
    run = finished(spec.parent, "check", "--strict", spec, stdout=writer, stderr=subprocess.PIPE)
    assert run.status != 0
    assert "pipe" not in run.stderr
    os.close(writer)


# It kills the keeper too, so that nothing can tidy up.
KILLER = """
import os, signal, sys

named = []

def watch(event, arguments):
    if event == {event!r} and "out/.pipeline-" in str(arguments[0]):
        named.append(str(arguments[0]))
        if len(set(named)) == {nth}:
            os.killpg(0, signal.SIGKILL)

def arm():
    sys.addaudithook(watch)
"""


@pytest.mark.usefixtures("off_the_gpu")
@pytest.mark.parametrize(
    ("event", "nth", "starts", "left"),
    [("open", 2, (0, 0), 1), ("os.rename", 1, (0, 0), 2), ("os.rename", 2, (5, 0), 1)],
    ids=["while writing", "before the first rename", "between the renames"],
)
def test_a_kill_damages_nothing_and_the_next_run_tidies_up(spec, event, nth, starts, left):
    files = {"killer.py": KILLER.format(event=event, nth=nth)}
    doomed = write_spec(spec.parent, SPEC + '[[tasks]]\npython = "killer.py:arm"', files, "doomed.toml")
    with Command(spec.parent, "run", doomed, "--set", "start=5") as run:
        assert run.process.wait(PATIENCE) == -signal.SIGKILL
        wait_until(lambda: not run.processes())
    assert (start_of(spec, "small"), start_of(spec, "large")) == starts
    assert len(temporaries(spec.parent / "out")) == left

    assert finished(spec.parent, "run", spec, "--set", "start=9").status == 0
    assert sorted(os.listdir(spec.parent / "out")) == ["large.npy", "small.npy"]
    assert (start_of(spec, "small"), start_of(spec, "large")) == (9, 9)


def test_outputs_are_on_disk_before_they_get_their_names(tmp_path, monkeypatch):
    calls = []
    fsync, replace = os.fsync, os.replace
    monkeypatch.setattr(os, "fsync", lambda file: (calls.append(("sync", os.fstat(file).st_ino)), fsync(file)))
    monkeypatch.setattr(
        os, "replace", lambda old, new: (calls.append(("name", os.stat(old).st_ino)), replace(old, new))
    )
    paths = [tmp_path / "a.npy", tmp_path / "b.csv"]
    formats.save([(formats.DataPath(path), np.arange(3)) for path in paths])
    before_any_name = calls[: [kind for kind, _ in calls].index("name")]
    assert {inode for _, inode in before_any_name} == {path.stat().st_ino for path in paths}
