"""A plain `run` needs no module, call or constant that Windows lacks."""

import json
import os

import numpy as np
import pytest
from batches import CARRY, GATHER, assert_cleaned, cleaned, make_batch, run_json, trail_of
from support import cli, write_spec

from pipeline import formats
from pipeline.formats import DataPath

# Python imports this at the start of every process, so the run's children are bound by it too.
HIDER = """
    import mmap, os, select, signal, sys, time

    LACKING = {
        os: '''
            pread preadv pwrite pwritev readv writev sendfile copy_file_range splice fdatasync sync posix_fadvise
            posix_fallocate lockf pipe2 mkfifo memfd_create getuid geteuid getgid getegid getgroups chown fchown
            fchmod statvfs fstatvfs pathconf fpathconf sysconf confstr uname getloadavg sched_getaffinity nice
            fork forkpty register_at_fork posix_spawn posix_spawnp killpg setsid setpgid getpgid getpgrp wait wait3
            wait4 waitid getxattr setxattr listxattr O_NOFOLLOW O_NONBLOCK O_CLOEXEC O_DIRECTORY O_SYNC O_TMPFILE
        ''',
        signal: '''
            SIGKILL SIGHUP SIGQUIT SIGCHLD SIGPIPE SIGALRM SIGBUS SIGUSR1 SIGUSR2 SIGSTOP SIGCONT SIGXFSZ SIGWINCH
            alarm pause setitimer sigwait pthread_sigmask pthread_kill siginterrupt
        ''',
        mmap: "MAP_SHARED MAP_PRIVATE MAP_ANONYMOUS PROT_READ PROT_WRITE MADV_SEQUENTIAL MADV_HUGEPAGE",
        select: "epoll",
        time: "clock_gettime clock_gettime_ns",
    }
    # These see that the system is not Windows, and take its calls as they are imported.
    import numpy, platformdirs, random, shutil, subprocess, threading

    for module, names in LACKING.items():
        for name in names.split():
            vars(module).pop(name, None)
    sys.modules.update(dict.fromkeys(["fcntl", "resource", "termios", "tty", "pty", "pwd", "grp", "syslog"]))
    with open(os.path.join(os.path.dirname(__file__), "hidden"), "w"):
        pass
"""
STEPS = """
    buffers.x = { input = "x.npy" }
    buffers.y = { like = "x" }
    buffers.z = { like = "x" }
    tasks = [
        { use = "std:maximum", args = { src = "x", dst = "y", size = 1 } },
        { compute = "z = 2 * y" },
        { python = "step.py:add", args = { z = "z" }, writes = ["z"] },
    ]
"""


@pytest.fixture(scope="module")
def as_on_windows(tmp_path_factory):
    """The environment of a first run, which has the runtime to try and nothing in its cache."""
    folder = tmp_path_factory.mktemp("site")
    write_spec(folder, HIDER, name="sitecustomize.py")
    path = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    yield {"PYTHONPATH": path, "PIPELINE_CACHE_DIR": str(folder / "cache")}
    assert (folder / "hidden").exists()


def test_a_run_reads_and_writes_its_files(tmp_path, as_on_windows):
    x = np.arange(2048 * 2048, dtype=np.float32).reshape(2048, 2048)  # large enough to be read by several threads
    np.save(tmp_path / "x.npy", x)
    spec = write_spec(tmp_path, STEPS, {"step.py": "def add(z): z += 1"})
    outputs = {"x=x.h5::x": x, "y=y.tif": x, "z=z.npy": 2 * x + 1}
    options = [part for output in outputs for part in ("--output", output)]
    result = cli("run", spec, *options, "--depfile", "spec.d", cwd=tmp_path, env=as_on_windows)
    assert result.returncode == 0, result.stderr
    for output, expected in outputs.items():
        np.testing.assert_array_equal(formats.read(DataPath.parse(output[2:], tmp_path)), expected)


@pytest.mark.parametrize("stack", ["stack.npy", "stack.tif", "stack.h5::frames"])
def test_a_batch_gathers_carries_and_resumes(tmp_path, as_on_windows, stack):
    spec, frames = make_batch(tmp_path, range(3), CARRY + GATHER.replace("stack.npy", stack))
    assert [run_json(spec, "--resume", env=as_on_windows)["items"]["kept"] for _ in range(2)] == [0, 3]
    assert_cleaned(tmp_path, frames)
    np.testing.assert_array_equal(formats.read(DataPath.parse(stack, tmp_path)), list(map(cleaned, frames.values())))
    np.testing.assert_allclose(np.load(tmp_path / "trail.npy"), trail_of(frames.values()))


def test_a_table_is_read_within_a_time_limit(tmp_path, as_on_windows):
    text = """
        buffers.x = { input = "x.csv", dtype = "float32" }
        buffers.y = { like = "x", output = true }
        tasks = [{ compute = "y = x + 1" }]
    """
    result = cli("run", write_spec(tmp_path, text, {"x.csv": "1\n2\n"}), "--json", "--timeout", 250, env=as_on_windows)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["outputs"]["y"] == [2, 3]


def test_a_failure_is_told_as_anywhere_else(tmp_path, as_on_windows):
    np.save(tmp_path / "x.npy", np.float32([[1]]))
    result = cli(
        "run",
        write_spec(tmp_path, STEPS, {"step.py": "def add(z): 1 / 0"}),
        "--output",
        "z=z.npy",
        cwd=tmp_path,
        env=as_on_windows,
    )
    assert (result.returncode, "ZeroDivisionError" in result.stderr) == (1, True), result.stderr
