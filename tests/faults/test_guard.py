"""Crashes, hangs and signals."""

import os
import pty
import signal
import subprocess
import sys
import termios

import numpy as np
import pytest
from faults.watching import Command, finished, needs_linux, temporaries, wait_until, warm_up
from support import cli, write_spec

pytestmark = [needs_linux, pytest.mark.usefixtures("off_the_gpu")]

KERNELS = """
kernel void count_up(global int *a) { a[get_global_id(0)] += get_global_id(0); }

kernel void misbehave(volatile global int *a, int how)
{
    if (how == 1) a[(long)a[1] << 44] = 1;
    if (how == 2) { printf("spinning\\n"); while (a[0] == 0) {} }
    if (how == 3) for (long i = a[1]; ; i++) a[i] = -1;
}
"""
KERNEL_SPEC = """
params.how = 0
kernels.k.file = "k.cl"
buffers.a = { dtype = "int32", shape = 4, output = "a.npy", expect = { values = [0, 1, 2, 3] } }
tasks = [
  { name = "prepare", kernel = "count_up", global = 4 },
  { name = "culprit", kernel = "misbehave", global = 1 },
]
"""
STEPS = """
import ctypes, getpass, os, re, signal, subprocess, sys, time
from pathlib import Path

def started():
    Path("started").touch()

def sleep():
    print("so far so good")
    started()
    time.sleep(1000)

def hold_the_interpreter():
    started()
    ctypes.PyDLL(None).sleep(1000)

def start_stubborn_children():
    subprocess.run(["sh", "-c", "trap '' TERM INT; sleep 1000 &"], start_new_session=True)
    from pipeline.support.files import replacing
    with replacing(Path("deep/er/half.npy")):
        hold_the_interpreter()

def segfault():
    print("about to crash")
    ctypes.string_at(0)

def abort():
    os.abort()

def vanish():
    os._exit(0)

def be_killed():
    os.kill(os.getpid(), signal.SIGKILL)

def fork_a_crash():
    if not (child := os.fork()):
        ctypes.string_at(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))

def ask():
    print(input("name? ").upper())

def ask_secretly():
    getpass.getpass(stream=sys.stderr)

def wait_for_go():
    started()
    while not os.path.exists("go"):
        time.sleep(0.01)

def leave_file_open():
    global log
    log = open("log.txt", "w")
    log.write("kept")
"""


@pytest.fixture
def spec(tmp_path):
    np.save(tmp_path / "a.npy", [7])
    return write_spec(tmp_path, KERNEL_SPEC, {"k.cl": KERNELS})


def python_spec(folder, function, steps=STEPS):
    return write_spec(folder, f'tasks = [{{ name = "host", python = "steps.py:{function}" }}]', {"steps.py": steps})


def test_a_crash_names_the_task_in_flight_and_keeps_the_earlier_output(spec):
    run = finished(spec.parent, "run", spec, "--device", "cpu", "--set", "how=1", "--json")
    assert (run.status, run.stdout) == (1, "")
    assert run.stderr.splitlines() == [
        "error[crash]: the OpenCL runtime crashed (segmentation fault)",
        "  in flight:",
        '    task "culprit" (kernel misbehave, k.cl:3)',
        "  help: a kernel has probably gone out of bounds; `pipeline run --sanitize` finds the line",
    ]
    assert np.load(spec.parent / "a.npy").tolist() == [7]


def test_a_kernel_that_wrecks_the_heap_is_still_named(spec):
    run = finished(spec.parent, "run", spec, "--device", "cpu", "--set", "how=3")
    assert run.status == 1
    assert 'task "culprit" (kernel misbehave' in run.stderr
    assert "--sanitize" in run.stderr


@pytest.mark.parametrize("command", ["test", "bench"])
def test_every_command_that_launches_is_guarded(tmp_path, command):
    spec = write_spec(tmp_path, KERNEL_SPEC.replace("how = 0", "how = 1"), {"k.cl": KERNELS})
    run = finished(tmp_path, command, spec, "--device", "cpu")
    assert run.status == 1
    assert 'task "culprit" (kernel misbehave' in run.stderr


def test_a_crash_points_to_doctor_if_a_trial_launch_fails_too(spec, monkeypatch):
    monkeypatch.setenv("PIPELINE_CACHE_DIR", str(spec.parent / "cache"))  # the failed trial is remembered
    warm_up(spec, "--device", "cpu")
    broken = "import os, sys\nif 'trial_child' in str(sys.orig_argv): os.abort()"
    write_spec(spec.parent, broken, name="site/sitecustomize.py")
    env = {"PYTHONPATH": os.pathsep.join([str(spec.parent / "site"), *sys.path])}
    run = finished(spec.parent, "run", spec, "--device", "cpu", "--set", "how=1", env=env)
    assert run.status == 1
    assert "pipeline doctor" in run.stderr
    assert "--sanitize" not in run.stderr


@pytest.mark.parametrize("env", [{}, {"PIPELINE_NO_GUARD": "1"}], ids=["guarded", "unguarded"])
def test_timeout_names_the_hung_kernel(spec, env):
    warm_up(spec, "--device", "cpu")
    for seconds in (2, 10, 60):  # a busy machine may not get as far as the kernel
        run = finished(spec.parent, "run", spec, "--device", "cpu", "--set", "how=2", "--timeout", seconds, env=env)
        assert run.status == 1
        assert f"error[timeout]: the run had not ended after {seconds} s" in run.stderr
        if "  in flight:" in run.stderr and "prepare" not in run.stderr:
            break
    assert 'task "culprit" (kernel misbehave, k.cl:3)' in run.stderr


def test_timeout_ends_a_task_that_never_lets_another_thread_run(tmp_path):
    spec = python_spec(tmp_path, "start_stubborn_children")
    for seconds in (2, 10, 60):
        run = finished(tmp_path, "run", spec, "--timeout", seconds)
        if (tmp_path / "started").exists():
            break
    assert run.status == 1
    assert "what was in flight is not known" in run.stderr
    assert 'task "host" (python steps.py:start_stubborn_children)' in run.stderr


def test_a_run_within_its_timeout_is_as_any_other(spec):
    assert finished(spec.parent, "run", spec, "--device", "cpu", "--timeout", "inf").status == 0
    assert np.load(spec.parent / "a.npy").tolist() == [0, 1, 2, 3]


def test_ctrl_c_ends_a_hung_kernel(spec):
    text = KERNEL_SPEC.replace("tasks = [", 'tasks = [{ name = "mark", python = "steps.py:started" },')
    write_spec(spec.parent, text.replace("global = 1", 'global = 1, after = ["mark"]'), {"steps.py": STEPS})
    with Command(spec.parent, "run", spec, "--device", "cpu", "--set", "how=2") as run:
        run.wait_for((spec.parent / "started").exists)
        with pytest.raises(subprocess.TimeoutExpired):
            run.process.wait(0.5)
        run.signal_group(signal.SIGINT)
        assert (run.end().status, run.stderr) == (130, "interrupted\n")
    assert np.load(spec.parent / "a.npy").tolist() == [7]


@pytest.mark.parametrize(
    ("number", "whole_group", "status"),
    [
        (signal.SIGINT, False, 130),
        (signal.SIGINT, True, 130),
        (signal.SIGTERM, False, 143),
        (signal.SIGHUP, True, 129),
        (signal.SIGKILL, False, -9),
    ],
)
def test_a_signal_leaves_no_process_and_no_file(tmp_path, number, whole_group, status):
    with Command(tmp_path, "run", python_spec(tmp_path, "start_stubborn_children")) as run:
        run.wait_for((tmp_path / "started").exists)
        run.wait_for_processes(4)
        assert temporaries(tmp_path / "deep")
        (run.signal_group if whole_group else run.process.send_signal)(number)
        assert run.end().status == status


def test_ctrl_c_ends_the_workers_of_a_batch(tmp_path):
    pytest.importorskip("distributed")
    text = """
    batch.n = [1, 2]
    buffers.a = { dtype = "int32", shape = 1, fill = "n", output = "a{n}.npy" }
    tasks = [{ python = "steps.py:hang", args = { a = "a" } }]
    """
    steps = f"import time\ndef hang(a): open({str(tmp_path / 'started')!r}, 'w').close(); time.sleep(1000)"
    with Command(tmp_path, "run", write_spec(tmp_path, text, {"steps.py": steps}), "--workers", 1) as run:
        run.wait_for((tmp_path / "started").exists)
        run.wait_for_processes(4)
        run.signal_group(signal.SIGINT)
        assert run.end().status == 130
    assert "--resume" in run.stderr


def test_what_a_python_task_printed_survives_ctrl_c(tmp_path):
    with Command(tmp_path, "run", python_spec(tmp_path, "sleep")) as run:
        run.wait_for((tmp_path / "started").exists)
        run.signal_group(signal.SIGINT)
        assert (run.end().status, run.stdout) == (130, "so far so good\n")


def test_nohup_is_respected(tmp_path):
    with Command(tmp_path, "run", python_spec(tmp_path, "wait_for_go"), ignoring=[signal.SIGHUP]) as run:
        run.wait_for((tmp_path / "started").exists)
        run.signal_group(signal.SIGHUP)
        (tmp_path / "go").touch()
        assert run.end().status == 0


def test_ctrl_c_in_the_very_first_run_leaves_nothing(spec):
    """With empty caches, a trial launch and the linker run as processes of their own."""
    env = {"PIPELINE_CACHE_DIR": str(spec.parent / "cache"), "POCL_CACHE_DIR": str(spec.parent / "pocl")}
    with Command(spec.parent, "run", spec, "--device", "cpu", "--set", "how=2", "--timeout", 20, env=env) as run:
        wait_until(lambda: len(run.processes()) > 3 or run.process.poll() is not None)
        if run.process.poll() is not None:
            pytest.skip("this runtime starts no process")
        run.process.send_signal(signal.SIGINT)
        assert run.end().status == 130
    assert list((spec.parent / "tmp").iterdir()) == []


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("segfault", ["a python task crashed (segmentation fault)", "steps.py:24: in segfault"]),
        ("abort", ["a python task crashed (aborted)"]),
        ("vanish", ["exited with status 0 before the run had ended"]),
        ("be_killed", ["error[killed]", "memory runs out"]),
    ],
)
def test_a_python_task_that_takes_the_process_down_is_named(tmp_path, function, words):
    run = finished(tmp_path, "run", python_spec(tmp_path, function))
    assert run.status == 1
    assert [text for text in [*words, f'task "host" (python steps.py:{function})'] if text not in run.stderr] == []


FAULTHANDLER_USES = ["faulthandler.enable()", "faulthandler.disable()", "faulthandler.enable(); faulthandler.disable()"]


@pytest.mark.parametrize("use", FAULTHANDLER_USES[:2])
def test_a_module_that_sets_faulthandler_on_import_changes_nothing(tmp_path, use):
    steps = f"import ctypes, faulthandler\n{use}\ndef crash(): ctypes.string_at(0)"
    run = finished(tmp_path, "run", python_spec(tmp_path, "crash", steps))
    assert run.status == 1
    assert run.stderr.startswith("error[crash]: a python task crashed (segmentation fault)")
    assert "steps.py:3: in crash" in run.stderr


@pytest.mark.parametrize("use", FAULTHANDLER_USES)
def test_a_crash_still_ends_the_run_once_a_task_has_set_faulthandler(tmp_path, use):
    steps = f"import ctypes, faulthandler\ndef crash(): {use}; ctypes.string_at(0)"
    run = finished(tmp_path, "run", python_spec(tmp_path, "crash", steps))
    assert run.status == 1
    assert "error[crash]: the run crashed (segmentation fault)" in run.stderr
    assert 'task "host" (python steps.py:crash)' in run.stderr
    assert ('steps.py", line 2 in crash' in run.stderr) == use.endswith("enable()")


def test_a_crash_at_exit_does_not_spoil_a_finished_run(tmp_path):
    steps = "import ctypes\ndef arm(): libc = ctypes.CDLL(None); libc.__cxa_atexit(libc.abort, None, None)"
    run = finished(tmp_path, "run", python_spec(tmp_path, "arm", steps))
    assert run.status == 0
    assert "crash" not in run.stderr


def test_the_crash_of_a_tasks_own_child_is_not_the_runs(tmp_path):
    run = finished(tmp_path, "run", python_spec(tmp_path, "fork_a_crash"))
    assert (run.status, run.stdout) == (0, "-11\n")


def test_python_tasks_read_standard_input(tmp_path):
    with Command(tmp_path, "run", python_spec(tmp_path, "ask"), stdin=subprocess.PIPE) as run:
        assert (run.end("ada\n").status, run.stdout) == (0, "name? ADA\n")


def test_python_tasks_get_an_ordinary_exit(tmp_path):
    assert finished(tmp_path, "run", python_spec(tmp_path, "leave_file_open")).status == 0
    assert (tmp_path / "log.txt").read_text() == "kept"


def test_a_python_task_has_the_terminal_and_ctrl_c_gives_it_back_as_it_was(tmp_path):
    spec = python_spec(tmp_path, "ask_secretly")
    keyboard, terminal = pty.openpty()

    def echoes():
        return bool(termios.tcgetattr(terminal)[3] & termios.ECHO)

    login = "import os, sys; os.login_tty(0); os.execv(sys.executable, [sys.executable, *sys.argv[1:]])"
    login = f"import signal; signal.signal(signal.SIGINT, signal.SIG_DFL); {login}"
    with subprocess.Popen([sys.executable, "-c", login, "-m", "pipeline", "run", spec], stdin=terminal) as process:
        wait_until(lambda: not echoes() or process.poll() is not None)
        os.write(keyboard, b"\x03")
    assert process.returncode == 130
    assert echoes()
    os.close(keyboard)
    os.close(terminal)


def sabotaged(folder, code, *arguments, **env):
    write_spec(folder, code, name="site/sitecustomize.py")
    return cli(*arguments, cwd=folder, env={"PYTHONPATH": os.pathsep.join([str(folder / "site"), *sys.path]), **env})


def test_it_runs_where_there_is_no_fork(spec):
    assert sabotaged(spec.parent, "import os; del os.fork", "run", spec, "--device", "cpu").returncode == 0
    assert np.load(spec.parent / "a.npy").tolist() == [0, 1, 2, 3]


def test_a_fault_of_our_own_is_short_unless_debugging(spec):
    code = "import pipeline.cli.common as common; common.request_from = lambda *arguments: 1 / 0"
    short = sabotaged(spec.parent, code, "run", spec)
    assert short.returncode == 1
    assert short.stderr.startswith(
        "internal error: ZeroDivisionError: division by zero\n  in pipeline.cli.commands.run"
    )
    assert "please report" in short.stderr
    assert "Traceback" not in short.stderr
    assert "Traceback" in sabotaged(spec.parent, code, "run", spec, PIPELINE_DEBUG="1").stderr


@pytest.mark.parametrize("module", ["pyopencl", "pyopencl._cl"])
def test_a_broken_pyopencl_is_explained(spec, module):
    run = sabotaged(spec.parent, f"import sys; sys.modules['{module}'] = None", "run", spec)
    assert run.returncode == 1
    assert run.stderr.startswith("error: pyopencl cannot be imported")
    assert "pip install" in run.stderr
